"""Runs PyIceberg's integration tests without Docker: `python tools/integration.py SOURCE`.

Java's REST handlers are the catalog, Spark runs locally, and a folder stands in for the bucket.
"""

import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from support import java

FILES = [
    "writes",
    "add_files.py",
    "delete_count.py",
    "deletes.py",
    "inspect_table.py",
    "partitioning_key.py",
    "reads.py",
    "rest_manifest.py",
    "snapshot_operations.py",
    "statistics_operations.py",
]

# Parts of the names of tests that cannot pass here on stock PyIceberg either.
LEFT_OUT = {
    "needs another server, engine or download": "hive _view view_ test_ray bodo daft duckdb",
    "downloads an extension of DuckDB": "avro_bug",
    "counts the folders of a bucket's paths": "object_storage_data_files",
    "expects another version of PyArrow or Java": "with_valid_upcast inspect_all_manifests",
}


def stage(source, folder):
    """A copy of the tests, in which every location is local."""
    shutil.copytree(source / "tests", folder / "tests")
    shutil.copy(source / "pyproject.toml", folder)
    shutil.copy(source / "dev/provision.py", folder)
    replacements = {
        '.remote("sc://localhost:15002")': "",
        "in catalogs.items():": 'in [("rest", catalogs["rest"])]:',
        "s3://warehouse": (folder / "warehouse").as_uri(),
        'startswith("s3://")': 'startswith("file:")',
        "from pyarrow.fs import S3FileSystem": "from pyarrow.fs import LocalFileSystem\n"
        "S3FileSystem = lambda **_: LocalFileSystem()",
    }
    for file in folder.rglob("*.py"):
        text = file.read_text()
        for old, new in replacements.items():
            text = text.replace(old, new)
        file.write_text(text)


class Selection:
    """Of a test that queries Spark only the last case runs, since each takes seconds."""

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        parts = " ".join(LEFT_OUT.values()).split()
        kept = {}
        for item in items:
            if not any(it in " ".join([item.name, *item.fixturenames]) for it in parts):
                asks_spark = "spark" in item.fixturenames
                kept[item.path, item.originalname if asks_spark else item.name] = item
        items[:] = kept.values()


def connect(session, uri):
    for key, value in {
        "catalog.rest": "org.apache.iceberg.spark.SparkCatalog",
        "catalog.rest.type": "rest",
        "catalog.rest.uri": uri,
        "catalog.rest.cache-enabled": "false",
        "catalog.rest.rest-metrics-reporting-enabled": "false",
        "defaultCatalog": "rest",
        "execution.arrow.pyspark.enabled": "true",
    }.items():
        session.conf.set(f"spark.sql.{key}", value)


def main():
    with tempfile.TemporaryDirectory() as name:
        stage(Path(sys.argv[1]), folder := Path(name))
        with java.rest_server(folder / "warehouse", port=8181) as uri:
            connect(java.Spark(folder).session, uri)
            runpy.run_path(str(folder / "provision.py"))
            files = [str(folder / f"tests/integration/test_{it}") for it in FILES]
            options = ["--quiet", "-rf", "-m", "integration", "-Wignore", "-p", "upstream_plugin"]
            return pytest.main([*options, *sys.argv[2:], *files], [Selection()])


if __name__ == "__main__":
    sys.exit(main())
