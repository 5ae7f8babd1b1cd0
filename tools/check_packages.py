"""Installs each wheel, source distribution or Git URL into a clean environment, and uses it."""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

WHEEL_BYTES = 7_000_000

SCHEMA = """{"type": "record", "name": "manifest_file", "fields": [
    {"name": "manifest_path", "type": "string"},
    {"name": "manifest_length", "type": "long"},
    {"name": "partition_spec_id", "type": "int"}]}"""

USE = """
import importlib.util, sys
assert "floeberg._hooks.autoload" in sys.modules, "FLOEBERG=1 had no effect"
assert not any(map(importlib.util.find_spec, ["pyarrow", "pyiceberg"]))
import floeberg
[row] = floeberg.manifest.read_manifest_list("list.avro").entries()
assert (row.manifest_path, row.manifest_length) == ("m", 3)
assert floeberg.read_manifest_list("list.avro").__arrow_c_stream__()
print("works:", floeberg.__version__, floeberg.__file__)
"""


def manifest_list():
    """Written out here, so that this check needs no package but floeberg."""
    size = 2 * len(SCHEMA)
    header = b"Obj\x01\x02\x16avro.schema" + bytes([size & 0x7F | 0x80, size >> 7])
    return header + SCHEMA.encode() + b"\0" + bytes(16) + b"\x02\x08\x02m\x06\0" + bytes(16)


def check(package):
    if package.endswith(".whl") and os.path.getsize(package) > WHEEL_BYTES:
        sys.exit(f"{package} is larger than {WHEEL_BYTES:,} bytes")
    package = package if "://" in package else os.path.abspath(package)
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
        python = Path(folder, "Scripts" if os.name == "nt" else "bin", "python")
        Path(folder, "list.avro").write_bytes(manifest_list())
        environment = {key: value for key, value in os.environ.items() if key != "PYO3_PYTHON"}
        options = {"cwd": folder, "env": {**environment, "FLOEBERG": "1"}, "check": True}
        subprocess.run([python, "-m", "pip", "install", "--quiet", package], **options)
        subprocess.run([python, "-c", USE], **options)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        check(argument)
