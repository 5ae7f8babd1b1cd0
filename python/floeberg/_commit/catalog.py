"""Loads a table from its catalog, and sends updates there.

A catalog without a server applies the updates and writes the metadata file in this process. The
three hooks here then keep Iceberg's rules for it, with or without `install()`.
"""

from __future__ import annotations

import contextlib
import copy
import io
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from pyiceberg.catalog import MetastoreCatalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io import FileIO, InputFile, OutputFile
from pyiceberg.serializers import Compressor, FromByteStream, FromInputFile
from pyiceberg.table import StagedTable, Table
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil
from pyiceberg.table.update import RemoveSnapshotsUpdate, TableRequirement, TableUpdate
from pyiceberg.utils.config import Config

from floeberg import _native
from floeberg._bridge import file_systems, patching, transactions
from floeberg._bridge.hooks import Original
from floeberg._commit import metadata_file, version3
from floeberg._commit.updates import check_ids_are_free, updated
from floeberg._storage import requests

T = TypeVar("T")

_LOADING_MODE = "snapshot-loading-mode"
_BEFORE_THE_SWAP = "floeberg_could_not_store_metadata"

_UUID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class _Handle(NamedTuple):
    metadata: TableMetadata
    io: FileIO


# The handle that is being loaded or committed. No other handle shares its snapshots.
_at_hand: ContextVar[_Handle | None] = ContextVar("at_hand", default=None)


def has_catalog(table: Table) -> bool:
    return table.catalog is not None and not isinstance(table.catalog, NoopCatalog)


def has_server(table: Table) -> bool:
    """Whether something other than this process may apply the updates."""
    return has_catalog(table) and not isinstance(table.catalog, MetastoreCatalog)


def may_lack_snapshots(table: Table) -> bool:
    """A REST catalog can be told to load only those that refs point to."""
    return has_server(table) and table.catalog.properties.get(_LOADING_MODE, "all") != "all"


def latest(table: Table) -> Table:
    """A new handle on the table as it is now, with all its snapshots."""
    if not has_catalog(table):
        return table
    catalog = table.catalog
    if may_lack_snapshots(table):
        # Polars wraps a catalog, and only the method tells which.
        catalog = copy.copy(getattr(catalog.load_table, "__self__", catalog))
        catalog.properties = {**catalog.properties, _LOADING_MODE: "all"}
    with _hooked(table):
        fresh = catalog.load_table(table.name())
    if (old := table.metadata.table_uuid) != (new := fresh.metadata.table_uuid):
        name = ".".join(table.name())
        raise ValueError(f"Table UUID does not match: {name} was {old}, and is {new} by now")
    fresh.catalog = table.catalog
    return fresh


def refresh(table: Table) -> TableMetadata:
    """Like `Table.refresh`, but it gives the metadata that it loaded, whatever other threads do."""
    fresh = latest(table)
    adopt(table, fresh)
    return fresh.metadata


def adopt(table: Table, fresh: Table) -> None:
    table.metadata = fresh.metadata
    table.metadata_location = fresh.metadata_location
    table.io = fresh.io
    table.config = fresh.config


def despite_expiry(table: Table, read: Callable[[Table], T]) -> T:
    """Reads again from a later state, if a file has gone because snapshots have expired."""
    while True:
        known = {snapshot.snapshot_id for snapshot in table.metadata.snapshots}
        try:
            return read(table)
        except FileNotFoundError:
            table = latest(table)
            if known <= {snapshot.snapshot_id for snapshot in table.metadata.snapshots}:
                raise


def send(
    table: Table, updates: Iterable[TableUpdate], requirements: Iterable[TableRequirement]
) -> None:
    if has_server(table):
        updates = [single for update in updates for single in _one_id_each(update)]
    with _hooked(table):
        transactions.send(table, updates, requirements)


def _one_id_each(update: TableUpdate) -> list[TableUpdate]:
    """Java's server, up to Iceberg 1.8, removes only one snapshot with each update."""
    if not isinstance(update, RemoveSnapshotsUpdate) or not update.snapshot_ids:
        return [update]
    return [update.model_copy(update={"snapshot_ids": [it]}) for it in update.snapshot_ids]


def check_may_commit(table: Table) -> None:
    """Refuses a table that a commit would damage, before any file is written."""
    version3.check_supported(table.format_version)
    if table.format_version < 3:
        return

    def read_file() -> TableMetadata:
        # Old metadata files may have been deleted. The catalog's commit checks again.
        with _hooked(table), contextlib.suppress(FileNotFoundError):
            return FromInputFile.table_metadata(table.io.new_input(table.metadata_location))
        return table.metadata

    # A server keeps the keys that PyIceberg does not know.
    lost = (
        []
        if has_server(table) or isinstance(table, StagedTable)
        else metadata_file.keys_lost_by(table.metadata, read_file)
    )
    version3.check_keeps_metadata(table.metadata, lost)


@contextlib.contextmanager
def _hooked(table: Table) -> Iterator[None]:
    token = _at_hand.set(_Handle(table.metadata, table.io))
    try:
        with patching.borrowed(
            update_in_catalog=update_in_catalog,
            read_metadata=read_metadata,
            parse_metadata=parse_metadata,
            write_metadata=write_metadata,
        ):
            yield
    finally:
        _at_hand.reset(token)


def update_in_catalog(
    _: Original,
    base_metadata: TableMetadata,
    updates: tuple[TableUpdate, ...],
    enforce_validation: bool = False,
    metadata_location: str | None = None,
) -> TableMetadata:
    version3.check_supported(base_metadata.format_version)
    if base_metadata.format_version >= 3:
        lost = metadata_file.keys_lost_by(base_metadata, lambda: base_metadata)
        version3.check_keeps_metadata(base_metadata, lost)
    if _at_hand.get() is not None:
        check_ids_are_free(base_metadata, updates)
    metadata = updated(base_metadata, updates, metadata_location)
    if enforce_validation:
        return TableMetadataUtil.parse_obj(metadata.model_dump())
    metadata_file.note_update(metadata, base_metadata)
    return metadata


def read_metadata(_: Original, input_file: InputFile, encoding: str = "utf-8") -> TableMetadata:
    """The catalog has said where the file is. If the handle has it, it is not fetched again."""
    location = input_file.location
    handle = _at_hand.get()
    may_be_held = _has_unique_name(location) and not _native.local_path(location)
    if handle and may_be_held and (text := metadata_file.text_at(location, handle.metadata)):
        metadata = TableMetadataUtil.parse_raw(text)
    else:
        stream = io.BytesIO(requests.read(input_file))
        compressor = Compressor.get_compressor(location)
        metadata = FromByteStream.table_metadata(stream, encoding, compressor)
    metadata_file.note_location(metadata, location)
    return metadata


def _has_unique_name(location: str) -> bool:
    """Then no other file has had its name. `v2.metadata.json` may be another table's by now."""
    return bool(_UUID.search(posixpath.basename(location)))


def parse_metadata(original: Original, data: Any) -> Any:
    if not isinstance(data, str):
        return original(data)
    handle = _at_hand.get()
    return metadata_file.parse(data, original, handle.metadata if handle else None)


def write_metadata(
    _: Original, metadata: TableMetadata, output_file: OutputFile, overwrite: bool = False
) -> None:
    version3.check_supported(metadata.format_version)
    more = {"next-row-id": version3.next_row_id(metadata)} if metadata.format_version >= 3 else {}
    exclude_none = not Config().get_bool("legacy-current-snapshot-id")
    text = metadata_file.dump(metadata, exclude_none=exclude_none, **more)
    data = Compressor.get_compressor(output_file.location).bytes_compressor()(text.encode())
    if handle := _at_hand.get():
        output_file = file_systems.with_single_requests(handle.io, output_file)
        overwrite = overwrite or _has_unique_name(output_file.location)
    try:
        with output_file.create(overwrite=overwrite) as stream:
            stream.write(data)
    except Exception as error:
        vars(error)[_BEFORE_THE_SWAP] = True
        raise
    metadata_file.note_location(metadata, output_file.location)


def came_before_the_swap(error: Exception) -> bool:
    """A catalog points to a metadata file only once that is stored."""
    return _BEFORE_THE_SWAP in vars(error)
