"""Reading manifests, beside the least that any reader must do: decompress their blocks."""

import bz2
import io
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import deflate
import fastavro

import shapes
from timing import Side, compare
from workloads import fetch_all, manifests_of

_BLOCK = {
    "type": "record",
    "name": "block",
    "fields": [{"name": "records", "type": "long"}, {"name": "stored", "type": "bytes"}],
}
# Above the size of any shape's block.
_ROOM = 128 << 10
_DECOMPRESS = {
    "deflate": lambda stored: deflate.deflate_decompress(stored, _ROOM),
    "bzip2": bz2.decompress,
}


def _blocks(manifest):
    data = Path(manifest.manifest_path).read_bytes()
    marker = data[-16:]
    return [fastavro.schemaless_reader(io.BytesIO(it), _BLOCK) for it in data.split(marker)[1:-1]]


def beside_reading(name, shape):
    table = shapes.table(shape)
    manifests = manifests_of(table)
    files = [_blocks(it) for it in manifests]

    def decompress(blocks):
        for block in blocks:
            _DECOMPRESS[shape.codec](block["stored"])
        return sum(block["records"] for block in blocks)

    calls = {
        "fetch_manifest_entry": lambda: fetch_all(table, manifests),
        "plan_files()": lambda: table.scan().plan_files(),
    }
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        bare = Side("decompression", lambda: sum(pool.map(decompress, files)), int, target=2 / 3)
        for label, call in calls.items():
            ours = Side("floeberg", call, len, routed=True)
            yield from compare("beside decompression alone", f"{label}, {name}", ours, bare)
