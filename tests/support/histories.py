"""Seeded commits on a real table, each of which is made on the model too."""

import itertools
import warnings
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import transforms as tr
from pyiceberg import types as t
from pyiceberg.schema import Schema

import floeberg
from support import deletes, editing, model

NESTED = "s.d"
MODES = ["copy-on-write", "merge-on-read"]
METRICS = ["none", "counts", "truncate(1)", "truncate(16)", "full"]


class History:
    def __init__(self, catalog, rng, name="db.t", kinds=model.TYPES, **properties):
        self.rng, self.kinds, self.rows = rng, list(kinds), []
        self._ids, self._names = itertools.count(), (f"c{n}" for n in itertools.count())
        self.columns = {name: rng.choice(self.kinds) for name in ["a", "b", NESTED]}
        a, b, d = (
            t.NestedField(n, name[-1], kind)
            for n, (name, kind) in enumerate(self.columns.items(), 1)
        )
        schema = Schema(
            a, b, t.NestedField(8, "s", t.StructType(d)), t.NestedField(9, "id", t.LongType())
        )
        defaults = {
            "format-version": rng.choice("122"),
            "commit.manifest-merge.enabled": rng.choice(["true", "false"]),
            "commit.manifest.min-count-to-merge": "3",
            "commit.manifest.target-size-bytes": rng.choice(["1", "9000", "8000000"]),
            "write.delete.mode": rng.choice(MODES),
            "write.merge.mode": rng.choice(MODES),
            "write.parquet.row-group-limit": rng.choice(["2", "1000"]),
        }
        self.table = catalog.create_table(name, schema, properties=defaults | properties)

    def step(self, *actions):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Delete operation did not match")
            getattr(self, self.rng.choice(actions))()

    def new_rows(self):
        pools = {
            name: self.rng.sample([None, *model.TYPES[kind][0]], self.rng.randrange(1, 4))
            for name, kind in self.columns.items()
        }
        ids = itertools.islice(self._ids, self.rng.randrange(1, 7))
        return [
            {"id": id, **{name: self.rng.choice(pool) for name, pool in pools.items()}}
            for id in ids
        ]

    def arrow(self, rows):
        def stored(row):
            row = {name: it.bytes if isinstance(it, UUID) else it for name, it in row.items()}
            return {
                **row,
                "s": None if row[NESTED] is None and row["id"] % 2 else {"d": row[NESTED]},
            }

        def plain(kind):
            if pa.types.is_struct(kind):
                return pa.struct(field.with_type(plain(field.type)) for field in kind)
            return getattr(kind, "storage_type", kind)

        schema = self.table.schema().as_arrow()
        return pa.Table.from_pylist(
            list(map(stored, rows)), pa.schema(plain(pa.struct(schema)))
        ).cast(schema)

    def flat(self, arrow):
        """Arrow's rows as the model has them."""

        def flat(row):
            row[NESTED] = (row.pop("s") or {}).get("d")
            uuids = [name for name, it in row.items() if isinstance(it, bytes) and len(it) == 16]
            return row | {name: UUID(bytes=row[name]) for name in uuids}

        return [flat(row) for row in arrow.to_pylist()]

    def random_filter(self):
        return model.random_filter(self.rng, self.columns)

    def append(self):
        rows = self.new_rows()
        self.table.append(self.arrow(rows))
        self.rows += rows

    def delete(self):
        chosen = self.random_filter()
        self.table.delete(chosen.expression)
        self.rows = [row for row in self.rows if not chosen.matches(row, deleting=True)]

    def overwrite(self):
        chosen, rows = self.random_filter(), self.new_rows()
        if any(chosen.matches(row) and not chosen.matches(row, deleting=True) for row in rows):
            with pytest.raises(ValueError, match="NOT IN deletes no null"):
                self.table.overwrite(self.arrow(rows), chosen.expression)
            return
        self.table.overwrite(self.arrow(rows), chosen.expression)
        self.rows = [row for row in self.rows if not chosen.matches(row, deleting=True)] + rows

    def upsert(self):
        rows, other = self.new_rows(), self.rng.choice([None, "a"])
        key = ["id"] if other is None else ["id", other]
        for row, old in zip(rows, self.rng.sample(self.rows, min(3, len(self.rows))), strict=False):
            row |= {name: old[name] for name in key}
        rows = [
            row for row in rows if all(row[it] is not None and row[it] == row[it] for it in key)
        ]
        result = self.table.upsert(self.arrow(rows), key)
        staying = [old for old in self.rows if all(old["id"] != row["id"] for row in rows)]
        assert result.rows_inserted == len(staying) + len(rows) - len(self.rows)
        self.rows = staying + rows

    def overwrite_partitions(self):
        fields = self.table.spec().fields
        if not fields or any(field.transform != tr.IdentityTransform() for field in fields):
            return
        names = [self.table.schema().find_column_name(field.source_id) for field in fields]

        def partition(row):
            return [repr(row[name]) for name in names]

        rows = self.new_rows()
        self.table.dynamic_partition_overwrite(self.arrow(rows))
        self.rows = [row for row in self.rows if partition(row) not in map(partition, rows)] + rows

    def compact(self):
        floeberg.rewrite_data_files(self.table, rewrite_all=self.rng.random() < 0.5)

    def _sources(self):
        return {
            self.table.schema().find_column_name(it.source_id): it
            for it in self.table.spec().fields
        }

    def change_spec(self):
        name = self.rng.choice(list(self.columns))
        field = self._sources().get(name)
        transforms = [
            tr.IdentityTransform(),
            self.rng.choice([tr.IdentityTransform(), *model.TYPES[self.columns[name]][1]]),
        ]
        # V1 keeps a dropped field as void, and PyIceberg cannot write two fields of one column.
        if field is None or field.transform != tr.VoidTransform():
            with self.table.update_spec() as spec:
                if field:
                    spec.remove_field(field.name)
                else:
                    spec.add_field(name, self.rng.choice(transforms), f"p_{next(self._names)}")

    def change_schema(self):
        name = self.rng.choice(list(self.columns))
        with self.table.update_schema() as schema:
            if wider := model.PROMOTIONS.get(self.columns[name]):
                schema.update_column(tuple(name.split(".")), wider)
                self.columns[name] = wider
            elif name not in ("a", NESTED, *self._sources()):
                schema.delete_column(name)
                del self.columns[name]
                self.rows = [
                    {key: it for key, it in row.items() if key != name} for row in self.rows
                ]
            else:
                name = "b" if "b" not in self.columns else next(self._names)
                self.columns[name] = self.rng.choice(self.kinds)
                schema.add_column(name, self.columns[name])
                self.rows = [row | {name: None} for row in self.rows]

    def change_metrics(self):
        with self.table.transaction() as transaction:
            transaction.set_properties({"write.metadata.metrics.default": self.rng.choice(METRICS)})

    def damage_statistics(self):
        rng, schema = self.rng, self.table.schema()
        numbers = {
            schema.find_field(name).field_id
            for name, kind in self.columns.items()
            if kind in model.STRANGERS and kind != model.MONEY
        }

        def damage(file):
            counts = rng.choice(["value_counts", "null_value_counts"])
            lower, upper = file["lower_bounds"] or [], file["upper_bounds"] or []
            match rng.randrange(6):
                case 0:
                    file[rng.choice([counts, "lower_bounds", "upper_bounds"])] = None
                case 1:
                    file[counts] = [{**pair, "value": -1} for pair in file[counts] or []]
                case 2 if len(lower) == len(upper):
                    file["lower_bounds"], file["upper_bounds"] = upper, lower
                case 3:
                    for pair in rng.choice([lower, upper]):
                        pair["value"] = (
                            pair["value"][:3] if pair["key"] in numbers else pair["value"]
                        )

        def once(file):
            # One fault on top of another could make bounds that look sound and are not.
            if file["sort_order_id"] is None:
                damage(file)
                file["sort_order_id"] = 0

        if self.table.current_snapshot():
            editing.edit_files(self.table, once)
            editing.edit_summaries(
                self.table, lambda it: rng.random() < 0.3 and it.update(contains_nan=None)
            )


class StreamedHistory(History):
    """It also commits delete files, to the partitions of the current spec."""

    def _live_files(self):
        manifests = self.table.current_snapshot().manifests(self.table.io)
        entries = (
            it for manifest in manifests for it in manifest.fetch_manifest_entry(self.table.io)
        )
        return [entry.data_file for entry in entries]

    def _some_partition(self):
        """With each of its files' ids. An unpartitioned spec reaches no other's positions."""
        files = [it for it in self._live_files() if it.content == 0]
        if not (files := [it for it in files if it.spec_id == self.table.spec().spec_id]):
            return None, {}
        chosen = self.rng.choice(files).partition
        paths = [it.file_path for it in files if repr(it.partition) == repr(chosen)]
        columns = (pq.ParquetFile(it.removeprefix("file://")).read(["id"])["id"] for it in paths)
        return chosen, {path: ids.to_pylist() for path, ids in zip(paths, columns, strict=True)}

    def delete_by_key(self):
        partition, ids = self._some_partition()
        reached = set(itertools.chain(*ids.values()))
        if not self.table.spec().fields:
            partition, reached = deletes.NOWHERE, {row["id"] for row in self.rows}
        if partition is None:
            return
        names = self.rng.sample(["id", *self.columns], self.rng.randrange(1, 3))
        rows = self.new_rows()[:1] + self.rng.sample(self.rows, min(2, len(self.rows)))
        field_ids = [self.table.schema().find_field(name).field_id for name in names]
        deletes.commit(
            self.table, deletes.equality_delete(self.table, self.arrow(rows), field_ids, partition)
        )

        def key(row):
            return model.exactly(
                [
                    {name: row[name] for name in ["id", *names]}
                    | ({} if "id" in names else {"id": 0})
                ]
            )

        keys = list(map(key, rows))
        self.rows = [row for row in self.rows if row["id"] not in reached or key(row) not in keys]

    def delete_by_position(self):
        partition, ids = self._some_partition()
        if self.table.format_version == 3:  # A file has one vector at most.
            listed = pa.table(floeberg.plan(self.table.scan())).to_pylist()
            for file in listed:
                if any(it["content"] == 1 for it in file["delete_files"]):
                    ids.pop(file["file_path"], None)
        if not (positions := {path: [self.rng.randrange(len(own))] for path, own in ids.items()}):
            return
        if self.table.format_version == 3:
            deletes.commit(self.table, *deletes.vectors(self.table, positions, partition))
        else:
            deletes.commit(self.table, deletes.position_delete(self.table, positions, partition))
        gone = {ids[path][at] for path, [at] in positions.items()}
        self.rows = [row for row in self.rows if row["id"] not in gone]


WRITES = ["append", "append", "delete", "delete", "overwrite", "upsert", "overwrite_partitions"]
CHANGES = ["change_spec", "change_spec", "change_schema", "change_metrics", "compact"]
