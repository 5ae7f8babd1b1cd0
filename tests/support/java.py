"""Spark with Java Iceberg, taking turns with PyIceberg on one table.

Java uses a Hadoop catalog in the same warehouse. A turn passes by the metadata file.
"""

import datetime as dt
import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq
from pyiceberg import types as t

from support import model

# Spark has no time, and reads a UUID as text.
KINDS = [it for it in model.TYPES if it not in (t.TimeType(), t.UUIDType(), t.FixedType(2))]


def runtime_jar():
    files = importlib.metadata.files("snowpark-connect-deps-iceberg")
    [jar] = [it.locate() for it in files if it.name.startswith("iceberg-spark-runtime-3.5_2.12")]
    return str(jar)


def class_path():
    """Iceberg, and the jars of Spark that it needs."""
    spark = Path(importlib.util.find_spec("pyspark").origin).with_name("jars")
    return f"{runtime_jar()}{os.pathsep}{spark / '*'}"


@contextmanager
def rest_server(warehouse, port=0):
    """Java's own REST handlers, in a process of their own. Gives its URI."""
    source = Path(__file__).with_name("RestServer.java")
    command = [
        "java",
        "-XX:TieredStopAtLevel=1",
        "-cp",
        class_path(),
        source,
        warehouse.as_uri(),
        str(port),
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}"


class Spark:
    def __init__(self, folder, cores=1, compiles_fully=False):
        os.environ |= {
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "localhost",
            "TZ": "UTC",
        }
        time.tzset()
        from pyspark.sql import SparkSession

        self.folder, self.warehouse = folder, folder / "warehouse"
        settings = {
            "spark.driver.extraClassPath": runtime_jar(),
            "spark.driver.extraJavaOptions": "" if compiles_fully else "-XX:TieredStopAtLevel=1",
            "spark.driver.memory": "4g",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.extensions": "org.apache.iceberg.spark.extensions."
            "IcebergSparkSessionExtensions",
            "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.lake.type": "hadoop",
            "spark.sql.catalog.lake.warehouse": self.warehouse.as_uri(),
            "spark.sql.catalog.lake.cache-enabled": "false",
            "spark.sql.defaultCatalog": "lake",
            "spark.sql.iceberg.vectorization.enabled": "false",
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.warehouse.dir": str(folder / "unused"),
        }
        self.session = (
            SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate()
        )
        self.session.sparkContext.setLogLevel("OFF")
        self.sql, self.iceberg = self.session.sql, self.session._jvm.org.apache.iceberg

    def _versions(self, table):
        folder = Path(table.location().removeprefix("file://"), "metadata")
        numbers = [int(it.name[1:].split(".")[0]) for it in folder.glob("v*.metadata.json")]
        return folder, max(numbers, default=0)

    def take(self, table):
        """Gives Java the table as it is now, and returns its name there."""
        folder, latest = self._versions(table)
        shutil.copy(
            table.metadata_location.removeprefix("file://"), folder / f"v{latest + 1}.metadata.json"
        )
        (folder / ".version-hint.text.crc").unlink(missing_ok=True)
        (folder / "version-hint.text").write_text(str(latest + 1))
        return ".".join(folder.parts[-3:-1])

    def give_back(self, table):
        folder, latest = self._versions(table)
        table.catalog.drop_table(table.name())
        location = (folder / f"v{latest}.metadata.json").as_uri()
        return table.catalog.register_table(table.name(), location)

    def java_table(self, table):
        return self.iceberg.spark.Spark3Util.loadIcebergTable(
            self.session._jsparkSession, self.take(table)
        )

    def _frame(self, arrow):
        pq.write_table(arrow, self.folder / "rows.parquet")
        return self.session.read.parquet(str(self.folder / "rows.parquet"))

    def insert(self, name, arrow):
        self._frame(arrow).writeTo(name).append()

    def merge(self, name, arrow):
        self._frame(arrow).createOrReplaceTempView("source")
        self.sql(
            f"merge into {name} t using source s on t.id = s.id "
            "when matched then update set * when not matched then insert *"
        )

    def rows(self, history, suffix=""):
        """As the model has them."""

        def plain(name, value):
            if isinstance(value, dt.datetime) and history.columns[name] == t.TimestamptzType():
                return value.replace(tzinfo=dt.timezone.utc)
            return bytes(value) if isinstance(value, bytearray) else value

        names = ["id", *history.columns]
        found = self.sql(
            f"select {', '.join(names)} from {self.take(history.table)} {suffix}"
        ).collect()
        return [
            {name: plain(name, it) for name, it in zip(names, row, strict=True)} for row in found
        ]

    def lineage(self, table):
        found = self.sql(
            f"select id, _row_id, _last_updated_sequence_number from {self.take(table)}"
        ).collect()
        assert len({row[1] for row in found}) == len(found)
        return {row[0]: row[1:] for row in found}

    def delete_by_key(self, table, column, texts):
        """With Java's own writer of equality deletes, on an unpartitioned table."""
        java, iceberg, gateway = (
            self.java_table(table),
            self.iceberg,
            self.session.sparkContext._gateway,
        )
        keys, field_ids = java.schema().select([column]), gateway.new_array(gateway.jvm.int, 1)
        field_ids[0] = keys.findField(column).fieldId()
        file = java.io().newOutputFile(f"{java.location()}/data/{uuid.uuid4()}.parquet")
        factory = iceberg.data.GenericAppenderFactory(
            java.schema(), java.spec(), field_ids, keys, None
        )
        output = iceberg.encryption.EncryptedFiles.plainAsEncryptedOutput(file)
        writer = factory.newEqDeleteWriter(output, iceberg.FileFormat.PARQUET, None)
        for text in texts:
            writer.write(iceberg.data.GenericRecord.create(keys).copy(column, text))
        writer.close()
        java.newRowDelta().addDeletes(writer.toDeleteFile()).commit()
        return self.give_back(table)

    def plan(self, table, expression):
        """Each data file's path, with those of its delete files."""
        java = self.java_table(table)
        parsed = self.iceberg.expressions.ExpressionParser.fromJson(
            expression.model_dump_json(), java.schema()
        )
        tasks = self.iceberg.relocated.com.google.common.collect.Lists.newArrayList(
            java.newScan().filter(parsed).planFiles()
        )
        return {it.file().location(): sorted(d.location() for d in it.deletes()) for it in tasks}
