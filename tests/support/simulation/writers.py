"""What the writers do. Each action also gives its effect on the model."""

import itertools
import os
import random
import threading
from collections import Counter
from datetime import datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import exceptions, transforms
from pyiceberg import types as t
from pyiceberg.schema import Schema
from pyiceberg.table.update.snapshot import ManageSnapshots
from pyiceberg.typedef import Record

import floeberg
from support import deletes
from support.folders import needed, on_disk
from support.histories import MODES
from support.plain_reader import local
from support.simulation.referee import ID, VERSION, Referee, Row
from support.simulation.turns import Turns, UnsteadyCatalog, alone, give_way, jumping_clock
from support.tables import CAN_WRITE_V3

SCHEMA = Schema(
    *(t.NestedField(n, name, t.LongType()) for n, name in enumerate(["id", "part", "version"], 1))
)
REFUSALS = (exceptions.CommitFailedException, exceptions.ValidationException)
DOUBTS = (exceptions.CommitStateUnknownException, ConnectionResetError)


def rows_changed(branch, change):
    return lambda state: state.update({branch: change(state.get(branch, []))})


class Simulation:
    def __init__(self, folder, seed, name="db.t", warehouse=None):
        self.rng = rng = random.Random(seed)
        self.name, self.outcomes = name, Counter()
        self._ids, self._versions = itertools.count(100), itertools.count(1)
        self._names, self._own = itertools.count(), threading.local()
        self.catalog = UnsteadyCatalog(
            "simulated",
            uri=f"sqlite:///{folder}/c.db",
            warehouse=(warehouse or folder).as_uri(),
            **{"py-io-impl": "support.simulation.turns.YieldingIO"},
        )
        self.catalog.create_namespace("db")
        properties = {
            "format-version": rng.choice("12233" if CAN_WRITE_V3 else "122"),
            "commit.manifest-merge.enabled": rng.choice(["true", "false"]),
            "commit.manifest.min-count-to-merge": "3",
            "commit.retry.min-wait-ms": "0",
            **self._modes(),
            "commit.retry.num-retries": rng.choice("0144"),
        }
        table = self.catalog.create_table(name, SCHEMA, properties=properties)
        self.referee, self._locations = Referee(table.metadata_location), {table.metadata_location}
        self.catalog.rng, self.catalog.landed = rng, self._landed
        self.catalog.fault_rate = rng.choice([0, 0.1, 0.4])

    def _modes(self):
        return {f"write.{it}.mode": self.rng.choice(MODES) for it in ("delete", "merge")}

    def run(self, writers=3, turns=6):
        with jumping_clock() as self._set_clock:
            Turns(self.rng).run(*[lambda: self._write(turns)] * writers)
        table, referee = self.catalog.load_table(self.name), self.referee
        referee.check_snapshots()
        for name in table.refs():
            found = table.scan(selected_fields=("id", "part", "version")).use_ref(name).to_arrow()
            rows = sorted(tuple(row.values()) for row in found.to_pylist())
            assert rows == sorted(row[:3] for row in referee.states[-1][name]), name
        if not self.outcomes["in doubt"] + self.outcomes["expire"] + self.outcomes["sweep"]:
            left = on_disk(table) - needed(table)
            assert not [it for it in left if not it.name.endswith(".json")], "files are left"
        self.catalog.engine.dispose()
        return table

    def _landed(self, response):
        # The catalog answers a commit that changes nothing with the state that it loaded.
        if response.metadata_location in self._locations:
            return
        self._locations.add(response.metadata_location)
        with alone():
            self._own.landings += 1
            self.referee.after_commit(response.metadata_location, self._own.effects)
            # The sweep takes only old files, so those that are committed must look it.
            for snapshot in self.referee.metadata.get("snapshots", [])[-1:]:
                for entry in self.referee.reader.entries(snapshot):
                    os.utime(local(entry.file["file_path"]), (0, 1))

    def _write(self, turns):
        table = self.catalog.load_table(self.name)
        for _ in range(turns):
            if self.rng.random() < 0.5:
                table.refresh()
            if self.rng.random() < 0.15:
                self._set_clock(self.rng.choice([-200, 0, 70, 200]))
            jobs = [self.rewrite_manifests, self.expire, self.sweep]
            jobs += [self.stream, self.stream, self.compact, self.compact]
            action = self.transact if self.rng.random() < 0.68 else self.rng.choice(jobs)
            self._own.effects, self._own.landings = [], 0
            self._judge(action, table)
            self.referee.check_snapshots()

    def _judge(self, action, table):
        """What the writer is told must be what happened."""
        first_state = len(self.referee.states) - 1
        self.outcomes[action.__name__] += 1
        try:
            action(table)
        except DOUBTS:
            self.outcomes["in doubt"] += 1
        except (*REFUSALS, FileNotFoundError, ValueError) as error:
            assert _is_excused(error), repr(error)
            assert not (self._own.landings and self._own.effects), f"it landed, but {error!r}"
            self.outcomes["refused"] += 1
        else:
            self.outcomes["done"] += 1
            if not self._own.landings:
                states = self.referee.states[first_state:]
                assert any(map(self._changes_nothing, states)), "it is done, but never landed"

    def _changes_nothing(self, state):
        changed = dict(state)
        for effect in self._own.effects:
            effect(changed)
        return changed.keys() >= state.keys() and all(
            sorted(rows) == sorted(state.get(name, [])) for name, rows in changed.items()
        )

    def transact(self, table):
        transaction = table.transaction()
        writes = [self.append, self.delete, self.upsert] * 3 + [self.overwrite, self.replace_file]
        others = [self.name_a_snapshot, self.drop_ref, self.roll_back, self.change_schema]
        others += [self.change_spec, self.upgrade, self.overwrite_partitions, self.change_modes]
        for _ in range(self.rng.choice([1, 1, 1, 2, 3])):
            refs = transaction.table_metadata.refs
            branches = [name for name, it in refs.items() if it.snapshot_ref_type == "branch"]
            branch = self.rng.choice(["main"] * 3 + branches + ["new"] * bool(branches))
            step = self.rng.choice(writes if self.rng.random() < 0.7 else others)
            try:
                if effect := step(transaction, branch):
                    self._own.effects.append(effect)
            except FileNotFoundError:
                # What is staged can still be committed.
                self.outcomes["too stale to read"] += 1
            give_way(0.3)
            if self.rng.random() < 0.2:
                table.refresh()
        transaction.commit_transaction()

    def _new_rows(self, transaction, ids=None):
        schema = transaction.table_metadata.schema()
        more = frozenset(it.field_id for it in schema.fields if it.field_id > VERSION)
        ids = itertools.islice(self._ids, self.rng.randrange(1, 5)) if ids is None else ids
        rows = [Row(id, self.rng.randrange(3), next(self._versions), more) for id in ids]
        columns = [[row[min(it.field_id, VERSION) - 1] for row in rows] for it in schema.fields]
        return rows, pa.table(columns, schema.as_arrow())

    def _some_ids(self, branch, count):
        """Of rows that exist, and a few that any writer may think of."""
        ids = sorted({row.id for row in self.referee.states[-1].get(branch, [])} | {0, 1, 2})
        return self.rng.sample(ids, count)

    def _filter(self, branch):
        ids, part = self._some_ids(branch, 2), self.rng.randrange(3)
        return self.rng.choice(
            [
                (f"id = {ids[0]}", lambda row: row.id == ids[0]),
                (f"id in ({ids[0]}, {ids[1]})", lambda row: row.id in ids),
                (f"id >= {ids[0]} and id < {ids[0] + 3}", lambda row: 0 <= row.id - ids[0] < 3),
                (f"part = {part}", lambda row: row.part == part),
            ]
        )

    def append(self, transaction, branch):
        rows, arrow = self._new_rows(transaction)
        transaction.append(arrow, branch=branch)
        return rows_changed(branch, lambda old: old + rows)

    def delete(self, transaction, branch):
        if branch == "new":
            return None
        text, matches = self._filter(branch)
        transaction.delete(text, branch=branch)
        return rows_changed(branch, lambda old: [it for it in old if not matches(it)])

    def overwrite(self, transaction, branch):
        (text, matches), (rows, arrow) = self._filter(branch), self._new_rows(transaction)
        transaction.overwrite(arrow, text, branch=branch)
        return rows_changed(branch, lambda old: [it for it in old if not matches(it)] + rows)

    def overwrite_partitions(self, transaction, branch):
        if [it.name for it in transaction.table_metadata.spec().fields] != ["part"]:
            return None
        rows, arrow = self._new_rows(transaction)
        parts = {row.part for row in rows}
        transaction.dynamic_partition_overwrite(arrow, branch=branch)
        return rows_changed(branch, lambda old: [it for it in old if it.part not in parts] + rows)

    def upsert(self, transaction, branch):
        ids = self._some_ids(branch, self.rng.randrange(1, 4))
        rows, arrow = self._new_rows(transaction, ids)
        transaction.upsert(arrow, ["id"], branch=branch)
        return rows_changed(branch, lambda old: [it for it in old if it.id not in ids] + rows)

    def replace_file(self, transaction, branch):
        """Through a producer: it drops one file that was read before anything was staged."""
        head = transaction.table_metadata.snapshot_by_name(branch)
        if self._own.effects or head is None:
            return None
        entries = [
            entry
            for manifest in head.manifests(self.catalog._load_file_io())
            for entry in manifest.fetch_manifest_entry(self.catalog._load_file_io())
            if entry.data_file.content == 0
        ]
        if not entries or transaction.table_metadata.snapshot_by_name(branch) != head:
            return None
        file = self.rng.choice(entries).data_file
        with alone():
            stored = pq.ParquetFile(local(file.file_path)).read()
            gone = set(stored["version"].to_pylist())
        with transaction.update_snapshot(branch=branch).overwrite() as producer:
            producer.delete_data_file(file)
            give_way(0.5)
        return rows_changed(branch, lambda old: [it for it in old if it.version not in gone])

    def _copy_of(self, name, branch, snapshot_id):
        if snapshot_id in self.referee.rows_of_snapshot:
            return rows_changed(name, lambda _: self.referee.rows_of_snapshot[snapshot_id])
        return lambda state: state.update({name: state[branch]})

    def name_a_snapshot(self, transaction, branch):
        metadata, name = transaction.table_metadata, self.rng.choice(["b1", "b2", "t1", "t2"])
        if (head := metadata.snapshot_by_name(branch)) is None or name in metadata.refs:
            return None
        refs = ManageSnapshots(transaction)
        (refs.create_tag if name[0] == "t" else refs.create_branch)(head.snapshot_id, name).commit()
        return self._copy_of(name, branch, head.snapshot_id)

    def drop_ref(self, transaction, _):
        if not (names := sorted(transaction.table_metadata.refs.keys() - {"main"})):
            return None
        ManageSnapshots(transaction).remove_tag(name := self.rng.choice(names)).commit()
        return lambda state: state.pop(name, None)

    def roll_back(self, transaction, _):
        snapshots = transaction.table_metadata.snapshots
        if not (ids := [it.snapshot_id for it in snapshots]) or self._own.effects:
            return None
        ManageSnapshots(transaction).create_branch(target := self.rng.choice(ids), "main").commit()
        return self._copy_of("main", "main", target)

    def change_schema(self, transaction, _):
        more = [it.name for it in transaction.table_metadata.schema().fields[VERSION:]]
        with transaction.update_schema() as schema:
            if more and self.rng.random() < 0.4:
                schema.delete_column(self.rng.choice(more))
            else:
                schema.add_column(f"c{next(self._names)}", t.LongType())

    def change_spec(self, transaction, _):
        metadata = transaction.table_metadata
        fields = metadata.spec().fields
        if not fields:
            with transaction.update_spec() as spec:
                if self.rng.random() < 0.7:
                    spec.add_identity("part")
                else:
                    spec.add_field("id", transforms.BucketTransform(2), "bucket")
        elif metadata.format_version > 1:
            transaction.update_spec().remove_field(fields[0].name).commit()

    def change_modes(self, transaction, _):
        transaction.set_properties(self._modes())

    def upgrade(self, transaction, _):
        if (version := transaction.table_metadata.format_version) < 2 + CAN_WRITE_V3:
            transaction.upgrade_table_version(version + 1)

    def rewrite_manifests(self, table):
        floeberg.rewrite_manifests(table)

    def compact(self, table):
        branches = [name for name, it in table.refs().items() if it.snapshot_ref_type == "branch"]
        options = {
            "rewrite_all": self.rng.random() < 0.7,
            "sort_by": self.rng.choice([None, ["id"]]),
        }
        floeberg.rewrite_data_files(table, branch=self.rng.choice(["main", *branches]), **options)

    def expire(self, table):
        future = datetime.now(timezone.utc) + timedelta(days=1)
        floeberg.expire_snapshots(table, older_than=future, retain_last=self.rng.choice([1, 1, 3]))

    def sweep(self, table):
        floeberg.remove_orphan_files(table)

    def stream(self, _):
        """Another program deletes a row by a delete file, in one go."""
        with alone():
            table = self.catalog.load_table(self.name)
            if table.format_version == 1 or table.current_snapshot() is None:
                return
            [snapshot] = [
                it
                for it in self.referee.metadata["snapshots"]
                if it["snapshot-id"] == table.current_snapshot().snapshot_id
            ]
            rows = self.referee.reader.rows(snapshot)
            if not (rows := [it for it in rows if it["entry"].spec_id == table.spec().spec_id]):
                return
            row = self.rng.choice(rows)
            path = row["entry"].file["file_path"]
            partition = Record(*row["entry"].file["partition"].values())
            others = [it for it in self.referee.reader.entries(snapshot) if it.file.get("content")]
            has_positions = any(
                it.file["content"] == 1 and self.referee.reader.applies(it, row["entry"])
                for it in others
            )
            if self.rng.random() < 0.4 or (has_positions and table.format_version == 3):
                keys = pa.table([[row[ID]]], pa.schema([table.schema().as_arrow().field("id")]))
                file = deletes.equality_delete(table, keys, [ID], partition)
            elif table.format_version == 3:
                [file] = deletes.vectors(table, {path: [row["position"]]}, partition, True)
            else:
                file = deletes.position_delete(table, {path: [row["position"]]}, partition)
            self._own.effects.append(
                rows_changed("main", lambda old: [it for it in old if it.id != row[ID]])
            )
            with table.transaction() as transaction:
                transaction.update_snapshot().overwrite().append_data_file(file).commit()


def _is_excused(error):
    """Of a `ValueError`. A sweep refuses beside a writer that is stopped in mid-commit."""
    excuses = ("unknown snapshot", "Cannot downgrade", "is a later commit", "has no branch")
    return not isinstance(error, ValueError) or any(it in str(error) for it in excuses)
