"""Real writers' files: the corpus against fastavro, the dialects against their known rows."""

import json
from decimal import Decimal
from uuid import UUID

import pytest

import floeberg
from support import rows
from support.shared import cases


@pytest.mark.parametrize("path", cases("corpus/**/*.avro"))
def test_corpus_gives_fastavros_values(path):
    data = path.read_bytes()
    if "encrypted" in path.name:
        with pytest.raises(floeberg.UnsupportedManifestError, match="it is encrypted"):
            floeberg.read_manifest_list(data)
    elif rows.is_list(data):
        rows.assert_list_reads_as(data, rows.from_fastavro(data))
    else:
        rows.assert_manifest_reads_as(data, rows.from_fastavro(data))


def expectation(path):
    tagged = {"hex": bytes.fromhex, "decimal": Decimal, "uuid": UUID}

    def revive(item):
        if len(item) == 1 and (tag := next(iter(item))) in tagged:
            return tagged[tag](item[tag])
        return {int(key) if key.isdigit() else key: value for key, value in item.items()}

    text = (path.parent / "expected.json").read_text(encoding="utf-8")
    return json.loads(text, object_hook=revive)[path.name]


@pytest.mark.parametrize("path", cases("dialects/manifest-*.avro"))
def test_manifest_dialect(path):
    expected = expectation(path)
    rows.assert_manifest_reads_as(path.read_bytes(), expected["rows"], expected["listed_as"])


@pytest.mark.parametrize("path", cases("dialects/list-*.avro"))
def test_list_dialect(path):
    rows.assert_list_reads_as(path.read_bytes(), expectation(path)["rows"])


CAUSES = {
    "empty-file": "it is empty",
    "html-page": "not an Avro file",
    "cut-inside-block": "it is truncated",
    "cut-after-block-count": "it is truncated",
    "wrong-sync-marker": "sync marker is wrong",
    "spare-bytes-in-block": "bytes left over",
    "snappy-checksum": "checksum is wrong",
    "unknown-codec": "codec lz4 is not supported",
    "unknown-status": "status 7 is not valid",
    "list-as-manifest": "it is a manifest list",
    "encrypted": "it is encrypted",
}


@pytest.mark.parametrize("path", cases("dialects/refuse-*.avro"))
def test_damaged_dialect(path):
    for read in (
        floeberg.read_manifest,
        floeberg.manifest.read_manifest_entries,
        lambda data: rows.entry_objects(data, {}),
    ):
        with pytest.raises(floeberg.ManifestError, match=CAUSES[path.stem.removeprefix("refuse-")]):
            read(path.read_bytes())
