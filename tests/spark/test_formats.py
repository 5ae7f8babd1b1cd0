"""floeberg reads the rows that Spark does, of tables in each format and of migrated ones."""

import datetime as dt
import itertools

import pytest
from pyiceberg.table import StaticTable
from pyiceberg.transforms import IdentityTransform

import floeberg
from support.engines import with_duckdb, with_polars

ROWS = """
select id, id % 3 as part, id % 2 = 0 as flag, cast(id / 4 as float) as ratio,
  cast(id - 5.25 as decimal(9, 2)) as small, cast(id * -1e20 as decimal(30, 4)) as large,
  date_add(date '1969-12-25', cast(id as int)) as day,
  timestamp_micros((id - 5) * 123456789012345) as moment,
  nullif(concat('é', id), 'é4') as text, cast(concat('b', id) as binary) as bytes,
  if(id = 2, null, array(named_struct('n', id), null)) as items,
  map(cast(id as int), array(id)) as by_number, map('k', id) as by_text,
  if(id = 7, null, named_struct('x', cast(id as int), 'y', 'y')) as point
from range(12)
"""


def plain(value):
    if isinstance(value, dt.datetime):
        return value.replace(tzinfo=None)
    return bytes(value) if isinstance(value, bytearray) else value


def loaded(spark, name):
    folder = spark.warehouse.joinpath(*name.split("."), "metadata")
    version = (folder / "version-hint.text").read_text()
    return StaticTable.from_metadata(str(folder / f"v{version}.metadata.json"))


def assert_same(spark, name):
    table = loaded(spark, name)
    for text in ["id >= 0", "point.x > 3 and text != 'é9'"]:
        theirs = spark.sql(f"select *, _pos from {name} where {text} order by id").collect()
        ours = table.scan(text, ("*", "_pos")).to_arrow().to_pylist(maps_as_pydicts="strict")
        assert len(theirs) > 2
        assert [list(map(plain, it.values())) for it in sorted(ours, key=lambda it: it["id"])] == [
            list(map(plain, it.asDict(recursive=True).values())) for it in theirs
        ]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("form", ["parquet", "orc", "avro"])
def test_formats(spark, catalog, name, form, version):
    spark.sql(
        f"create table {name} using iceberg partitioned by (part) tblproperties ("
        f"'format-version' = {version}, 'write.format.default' = '{form}', "
        f"'write.delete.mode' = 'merge-on-read') as {ROWS}"
    )
    for change in [
        "alter column ratio type double",
        "alter column point.x type bigint",
        "rename column flag to renamed",
        "add column items.element.more string",
    ]:
        spark.sql(f"alter table {name} {change}")
    spark.sql(f"delete from {name} where id % 5 = 0")
    assert_same(spark, name)


@pytest.mark.parametrize("form", ["parquet", "orc"])
def test_migrated_files(spark, catalog, name, tmp_path, form):
    # Java cannot read the timestamps of Spark's own ORC files.
    rows, folder = spark.sql(ROWS).drop("moment" if form == "orc" else ""), tmp_path / "old"
    rows.write.partitionBy("part").format(form).save(str(folder))
    rows.limit(0).writeTo(name).partitionedBy(rows["part"]).create()
    spark.sql(f"call system.add_files(table => '{name}', source_table => '`{form}`.`{folder}`')")
    assert_same(spark, name)


@pytest.mark.parametrize("vectorised", ["true", "false"])
def test_all_read_what_floeberg_wrote(spark, catalog, name, vectorised):
    """Spark's own rows go through floeberg's writer, and come back from each reader."""
    spark.sql(
        f"create table {name}_source using iceberg as select *, uuid() as unique from ({ROWS})"
    )
    source = loaded(spark, f"{name}_source")
    rows = source.scan().to_arrow()
    properties = {
        "write.parquet.row-group-limit": 2,
        "write.parquet.bloom-filter-enabled.column.text": "true",
    }
    table = catalog.create_table(name, source.schema(), properties=properties)
    table.update_spec().add_field("text", "bucket[2]").add_field("day", "month").commit()
    table.update_sort_order().desc("ratio", IdentityTransform()).commit()
    table.append(rows)
    spark.session.conf.set("spark.sql.iceberg.vectorization.enabled", vectorised)
    flat = ", ".join(it.name for it in table.schema().fields if it.field_type.is_primitive)
    for columns, text in itertools.product(
        ["*", flat], ["true", "text = 'é3'", "ratio > 1 and large < 0"]
    ):
        queries = (
            f"select {columns} from {it} where {text} order by id"
            for it in (spark.take(table), f"{name}_source")
        )
        found, expected = (spark.sql(it).collect() for it in queries)
        assert found == expected and found
    spark.session.conf.set("spark.sql.iceberg.vectorization.enabled", "false")
    floeberg.uninstall()
    # Stock PyIceberg makes a null list of structs an empty one.
    expected = rows.drop_columns("items").sort_by("id").to_pylist()
    for found in [table.scan().to_arrow(), with_polars(table), with_duckdb(table)]:
        assert found.drop_columns("items").sort_by("id").to_pylist() == expected
