"""Puts the Rust encoder under PyIceberg's manifest writers, for programs that call them."""

import os
from typing import Any

import pyiceberg.manifest as stock
from pyiceberg.io import OutputFile
from pyiceberg.typedef import Record

from floeberg import _native
from floeberg._bridge.classes import classes
from floeberg._bridge.hooks import Original
from floeberg._bridge.types import Format, Framer, PartitionField, value_type

_ADDED = 1
_SUMMARIES_POSITION = 13


class _AvroOutput:
    """Stands in for PyIceberg's `AvroOutputFile`."""

    def __init__(self, output_file: OutputFile, form: Format, metadata: dict[str, str]) -> None:
        self.output_file, metadata = output_file, dict(metadata)
        framer = Framer(metadata.pop("avro.codec", "gzip").lower(), os.urandom(16))
        self.encoder = _native.Encoder(classes(), form, framer, metadata)

    def __enter__(self) -> "_AvroOutput":
        self.output_stream = self.output_file.create(overwrite=True)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self.output_stream.write(self.encoder.finish())
        finally:
            self.output_stream.close()

    def write_block(self, records: list[Any]) -> None:
        for record in records:
            if self.encoder.append(record):
                self.output_stream.write(self.encoder.take_output())

    def tell(self) -> int:
        return self.encoder.length()


def write_manifest(_: Original, writer: stock.ManifestWriter) -> _AvroOutput:
    fields = writer._spec.partition_type(writer._schema).fields
    partition = [PartitionField(it.field_id, it.name, value_type(it.field_type)) for it in fields]
    holds_data = writer.content() == stock.ManifestContent.DATA
    form = Format("manifest", writer.version, "data" if holds_data else "deletes", partition)
    metadata = {**writer._meta, "schema-id": str(writer._schema.schema_id), "content": form.content}
    return _AvroOutput(writer._output_file, form, metadata)


def add_entry(original: Original, writer: Any, entry: Any) -> Any:
    """For PyIceberg's own writers. Their way to a new entry takes as long as encoding it."""
    output, number = writer._writer, entry.sequence_number
    is_plain = (
        type(writer) in (stock.ManifestWriterV1, stock.ManifestWriterV2) and not writer.closed
    )
    if not is_plain or type(output) is not _AvroOutput:
        return original(writer, entry)
    file, number = entry.data_file, None if number == stock.UNASSIGNED_SEQ else number
    # Counted first, as PyIceberg takes a writer without entries for the error.
    writer._added_files += 1
    writer._added_rows += file.record_count
    writer._partitions.append(file.partition)
    if number is not None and (
        writer._min_sequence_number is None or number < writer._min_sequence_number
    ):
        writer._min_sequence_number = number
    output.write_block([Record(_ADDED, writer._snapshot_id, number, None, file)])
    return writer


def summarise_partitions(original: Original, writer: Any) -> Any:
    if not isinstance(output := getattr(writer, "_writer", None), _AvroOutput):
        return original(writer)
    writer._partitions = []
    manifest, summaries = original(writer), output.encoder.summaries()
    manifest[_SUMMARIES_POSITION] = [stock.PartitionFieldSummary(*it) for it in summaries]
    return manifest


def open_manifest_list(_: Original, writer: Any) -> Any:
    form = Format("list", writer._format_version)
    writer._writer = _AvroOutput(writer._output_file, form, writer._meta).__enter__()
    return writer


def write_manifest_list(
    _: Original, writer: stock.ManifestListWriter, manifest_files: list[stock.ManifestFile]
) -> stock.ManifestListWriter:
    writer._writer.write_block([writer.prepare_manifest(_detached(it)) for it in manifest_files])
    return writer


def _detached(manifest: stock.ManifestFile) -> stock.ManifestFile:
    """A true copy: PyIceberg assigns sequence numbers to one that shares its values."""
    copy = type(manifest)()
    copy._data = manifest._data.copy()
    return copy
