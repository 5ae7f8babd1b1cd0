"""The options that all commands share."""

from dataclasses import dataclass, field
from typing import Any

import click
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.table import StaticTable, Table


@dataclass
class Settings:
    catalog: str | None = None
    output: str | None = None
    verbose: bool = False
    # The catalog's.
    properties: dict[str, str] = field(default_factory=dict)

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


def _keep(context: click.Context, option: click.Parameter, value: Any) -> None:
    settings = context.ensure_object(Settings)
    name = str(option.name)
    if value is None:
        return
    if hasattr(settings, name):
        setattr(settings, name, value)
    elif value:
        settings.properties[name] = value


def _option(flag: str, description: str, kind: Any = str) -> click.Option:
    return click.Option([flag], type=kind, help=description, expose_value=False, callback=_keep)


# They may stand before a command or after it. The later one holds.
OPTIONS = [
    _option("--catalog", "A catalog's name in PyIceberg's configuration."),
    _option("--uri", "The catalog's URI."),
    _option("--credential", "The catalog's credential."),
    _option("--warehouse", "The catalog's warehouse."),
    _option("--ugi", "A Hive catalog's user and group."),
    _option("--output", "Text, or JSON Lines.", click.Choice(["text", "json"])),
    _option("--verbose", "Show an error's traceback.", click.BOOL),
]
