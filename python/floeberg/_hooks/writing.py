"""PyIceberg's writers of manifests and lists, for programs that call them."""

from pyiceberg.manifest import ManifestEntry, ManifestFile, ManifestListWriter, ManifestWriter

from floeberg._bridge import writers
from floeberg._bridge.hooks import Original


def write_manifest(_: Original, writer: ManifestWriter) -> writers.AvroOutput:
    return writers.manifest_output(writer)


def add_entry(original: Original, writer: ManifestWriter, entry: ManifestEntry) -> object:
    return writer if writers.add_directly(writer, entry) else original(writer, entry)


def summarise_partitions(original: Original, writer: ManifestWriter) -> object:
    return writers.list_row(writer) or original(writer)


def open_manifest_list(_: Original, writer: ManifestListWriter) -> ManifestListWriter:
    writers.open_list(writer)
    return writer


def write_manifest_list(
    _: Original, writer: ManifestListWriter, manifest_files: list[ManifestFile]
) -> ManifestListWriter:
    writers.add_to_list(writer, manifest_files)
    return writer
