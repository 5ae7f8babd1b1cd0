"""PyIceberg's data files, as the entries that a commit adds."""

from collections.abc import Sequence

from pyiceberg.manifest import DataFile
from pyiceberg.table.metadata import TableMetadata

from floeberg import _native
from floeberg._bridge.classes import classes
from floeberg._bridge.metadata import partition_fields


def new_files(metadata: TableMetadata, files: Sequence[DataFile]) -> _native.NewFiles:
    """The files must be of the metadata's default spec."""
    fields = partition_fields(metadata, metadata.spec())
    return _native.NewFiles.of(classes(), metadata.default_spec_id, fields, files)
