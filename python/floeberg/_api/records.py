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
    """Read a manifest's entries, as `ManifestFile.fetch_manifest_entry` does."""
    reader = classes()
    file = LoadedFile(manifest.manifest_path, Store(io).get(manifest.manifest_path))
    inheritance = inheritance_from(manifest)
    wanted = statuses(discard_deleted=discard_deleted)
    entries = reader.entries(file, inheritance=inheritance, statuses=wanted)
    return entries if entry_filter is None else list(filter(entry_filter, entries))


def read_manifest_list(input_file: InputFile) -> Iterator[ManifestFile]:
    """Read a manifest list, as `pyiceberg.manifest.read_manifest_list` does."""
    yield from classes().manifests(load(input_file))
