"""Puts the Rust encoder under PyIceberg's writers of manifests and lists."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Sequence

import pyiceberg.manifest as stock
from pyiceberg.io import OutputFile
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record

from floeberg import _native
from floeberg._bridge.classes import classes
from floeberg._bridge.types import Format, Framer, PartitionField, value_type

_ADDED = 1


class AvroOutput:
    """Stands in for PyIceberg's `AvroOutputFile`."""

    def __init__(self, output_file: OutputFile, form: Format, metadata: dict[str, str]) -> None:
        self.output_file = output_file
        self.metadata = dict(metadata)
        framer = Framer(self.metadata.pop("avro.codec", "gzip").lower(), os.urandom(16))
        self.encoder = _native.Encoder(classes(), form, framer, self.metadata)
        self.has_records = False
        self.length = 0

    def __enter__(self) -> AvroOutput:
        self.output_stream = self.output_file.create(overwrite=True)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self._write(self.encoder.finish())
        finally:
            self.output_stream.close()

    def write_block(self, records: Sequence[Record]) -> None:
        self.has_records = True
        for record in records:
            if self.encoder.append(record):
                self._write(self.encoder.take_output())

    def tell(self) -> int:
        return self.encoder.length()

    def _write(self, data: bytes) -> None:
        self.output_stream.write(data)
        self.length += len(data)


def manifest_output(writer: stock.ManifestWriter) -> AvroOutput:
    header = writer._meta
    schema_id, partition = _header_facts(header["schema"], header["partition-spec"])
    holds_data = writer.content() == stock.ManifestContent.DATA
    form = Format("manifest", writer.version, "data" if holds_data else "deletes", partition)
    metadata = {**header, "schema-id": str(schema_id), "content": form.content}
    return AvroOutput(writer._output_file, form, metadata)


@functools.lru_cache(maxsize=16)
def _header_facts(schema_json: str, fields_json: str) -> tuple[int, list[PartitionField]]:
    schema = Schema.model_validate_json(schema_json)
    spec = PartitionSpec.model_validate_json(f'{{"fields": {fields_json}}}')
    fields = spec.partition_type(schema).fields
    return schema.schema_id, [
        PartitionField(it.field_id, it.name, value_type(it.field_type)) for it in fields
    ]


def add_directly(writer: stock.ManifestWriter, entry: stock.ManifestEntry) -> bool:
    """PyIceberg's way to a new entry takes as long as encoding it. This skips it, if it may.

    The first entry goes that way all the same, since PyIceberg refuses a writer that counts none.
    """
    output: object = writer._writer
    number = entry.sequence_number
    is_plain = type(writer) in (stock.ManifestWriterV1, stock.ManifestWriterV2)
    if not is_plain or writer.closed or type(output) is not AvroOutput or not output.has_records:
        return False
    if "to_manifest_file" not in vars(writer):
        # From here on PyIceberg's counts are short, and the writer may outlive `uninstall()`.
        vars(writer)["to_manifest_file"] = functools.partial(list_row, weakref.proxy(writer))
    number = None if number == stock.UNASSIGNED_SEQ else number
    output.write_block([Record(_ADDED, writer._snapshot_id, number, None, entry.data_file)])
    return True


def list_row(writer: stock.ManifestWriter) -> stock.ManifestFile | None:
    """None if floeberg has not written the manifest."""
    if not isinstance(output := getattr(writer, "_writer", None), AvroOutput):
        return None
    writer.closed = True
    tally = output.encoder.tally()
    counts = {
        f"{status}_{unit}_count": amounts[at]
        for at, status in enumerate(["existing", "added", "deleted"])
        for unit, amounts in [("files", tally["files"]), ("rows", tally["records"])]
    }
    least = tally["min_sequence_number"]
    return stock.ManifestFile.from_args(
        manifest_path=output.output_file.location,
        manifest_length=output.length,
        partition_spec_id=int(output.metadata["partition-spec-id"]),
        content=writer.content(),
        sequence_number=stock.UNASSIGNED_SEQ,
        min_sequence_number=stock.UNASSIGNED_SEQ if least is None else least,
        added_snapshot_id=writer._snapshot_id,
        partitions=[stock.PartitionFieldSummary(*it) for it in tally["summaries"]],
        key_metadata=None,
        **counts,  # type: ignore[arg-type]
    )


def open_list(writer: stock.ManifestListWriter) -> None:
    form = Format("list", int(writer._meta["format-version"]))
    vars(writer)["_writer"] = AvroOutput(writer._output_file, form, writer._meta).__enter__()


def add_to_list(writer: stock.ManifestListWriter, manifests: list[stock.ManifestFile]) -> None:
    writer._writer.write_block([writer.prepare_manifest(_detached(it)) for it in manifests])


def _detached(manifest: stock.ManifestFile) -> stock.ManifestFile:
    """A true copy: PyIceberg assigns sequence numbers to one that shares its values."""
    copy = type(manifest)()
    copy._data = manifest._data.copy()
    return copy
