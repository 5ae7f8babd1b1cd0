"""The options that all commands share."""

from dataclasses import dataclass

from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.table import StaticTable, Table


@dataclass
class Settings:
    catalog: str | None
    properties: dict[str, str]
    output: str | None

    def table(self, name: str) -> Table:
        if name.endswith(".avro"):
            raise ValueError("that is no table's metadata file; `floeberg show` reads Avro files")
        if name.endswith(".json") or "/" in name or "\\" in name:
            return StaticTable.from_metadata(name, self.storage_properties())
        if "." not in name:
            raise ValueError(f"a table is namespace.name or a metadata file's location, not {name}")
        return self.load_catalog().load_table(name)

    def load_catalog(self) -> Catalog:
        return load_catalog(self.catalog, **self.properties)

    def storage_properties(self) -> dict[str, str]:
        """For a location: the credentials of the catalog that was named, if one was."""
        if self.catalog is None:
            return self.properties
        return self.load_catalog().properties
