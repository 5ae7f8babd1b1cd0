"""PyIceberg's two read functions, with its own signatures and classes."""

from collections.abc import Callable, Iterator

from pyiceberg.io import FileIO, InputFile
from pyiceberg.manifest import ManifestEntry, ManifestFile

from floeberg._bridge.classes import classes
from floeberg._bridge.inheritance import inheritance_from, statuses
from floeberg._bridge.source import load
from floeberg._bridge.types import LoadedFile
from floeberg._storage.store import Store


def fetch_manifest_entry(
    manifest: ManifestFile,
    io: FileIO,
    discard_deleted: bool = True,
    entry_filter: Callable[[ManifestEntry], bool] | None = None,
) -> list[ManifestEntry]:
    """Read a manifest's entries, as `ManifestFile.fetch_manifest_entry` does.

    Args:
        manifest: The manifest's row in its list. The entries inherit from it.
        io: The table's `FileIO`.
        discard_deleted: Leave out the entries whose status is DELETED.
        entry_filter: Keep only the entries for which this is true.

    Example:
        >>> entries = fetch_manifest_entry(manifest, table.io)
    """
    reader = classes()
    file = LoadedFile(manifest.manifest_path, Store(io).get(manifest.manifest_path))
    return reader.entries(
        file,
        inheritance=inheritance_from(manifest),
        statuses=statuses(discard_deleted=discard_deleted),
        filter=entry_filter,
    )


def read_manifest_list(input_file: InputFile) -> Iterator[ManifestFile]:
    """Read a manifest list, as `pyiceberg.manifest.read_manifest_list` does."""
    yield from classes().manifests(load(input_file))
