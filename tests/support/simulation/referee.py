"""The model of the table, and all that must hold after each commit."""

import itertools
from typing import NamedTuple

from support.plain_reader import LAST_UPDATED, ROW_ID, PlainReader, metadata_at

ID, PART, VERSION = 1, 2, 3


class Row(NamedTuple):
    id: int
    part: int
    # No two writes use the same.
    version: int
    # The ids of the added columns that it was written with. Each holds its version.
    more: frozenset


def _as_row(stored):
    more = {it for it, value in stored.items() if type(it) is int and VERSION < it < 1000 and value}
    assert all(stored[it] == stored[VERSION] for it in more)
    return Row(stored[ID], stored[PART], stored[VERSION], frozenset(more))


class Referee:
    def __init__(self, location):
        self.reader, self.metadata = PlainReader(), metadata_at(location)
        # The rows of each ref, after each commit.
        self.states = [{"main": []}]
        self.rows_of_snapshot = {}
        # For each snapshot: the lineage that readers have seen, by the rows' versions.
        self._lineage = {}

    def after_commit(self, location, effects):
        """Each effect changes the rows of the refs."""
        state = dict(self.states[-1])
        for effect in effects:
            effect(state)
        self.states.append(state)
        before, self.metadata = self.metadata, metadata_at(location)
        _check_rules(before, self.metadata)
        self.check_snapshots()
        heads = {name: it["snapshot-id"] for name, it in self.metadata.get("refs", {}).items()}
        assert heads.keys() | {"main"} == state.keys()
        for name, head in heads.items():
            assert self.shown(self.rows_of_snapshot[head]) == self.shown(state[name]), name

    def shown(self, rows):
        """Under the current schema."""
        current = self.metadata["current-schema-id"]
        [schema] = [it for it in self.metadata["schemas"] if it["schema-id"] == current]
        ids = {field["id"] for field in schema["fields"]}
        return sorted((*row[:3], sorted(row.more & ids)) for row in rows)

    def check_snapshots(self):
        earlier = dict(self._lineage)
        for snapshot in self.metadata.get("snapshots", []):
            if (own_id := snapshot["snapshot-id"]) in self.rows_of_snapshot:
                list(self.reader.entries(snapshot))
            else:
                # No reader saw the ids between two snapshots of one transaction.
                earlier[own_id] = earlier.get(snapshot.get("parent-snapshot-id"), {})
                self._check_new(snapshot, earlier[own_id])

    def _check_new(self, snapshot, committed_lineage):
        stored, own_id = self.reader.rows(snapshot), snapshot["snapshot-id"]
        self.rows_of_snapshot[own_id] = list(map(_as_row, stored))
        lineage = {it[VERSION]: (it[ROW_ID], it[LAST_UPDATED]) for it in stored}
        self._lineage[own_id] = {key: it for key, it in lineage.items() if it[0] is not None}
        if "first-row-id" in snapshot:
            row_ids = {row_id for row_id, _ in lineage.values()}
            assert len(row_ids) == len(stored), "two rows share an id"
            assert all(it < self.metadata["next-row-id"] for it in row_ids)
            for version, old in committed_lineage.items():
                assert lineage.get(version, old) == old, "a row's lineage has changed"
        entries = list(self.reader.entries(snapshot))
        deletes = [it for it in entries if it.file.get("content")]
        summary = snapshot["summary"]
        assert int(summary["total-data-files"]) == len(entries) - len(deletes)
        assert int(summary["total-delete-files"]) == len(deletes)
        data = [it for it in entries if it not in deletes]
        for delete in deletes:
            assert any(self.reader.applies(delete, it) for it in data), "a delete file dangles"


def _check_rules(before, after):
    """Java refuses to open a table that breaks one of these."""
    for key in ("last-updated-ms", "last-sequence-number", "next-row-id", "last-column-id"):
        assert after.get(key, 0) >= before.get(key, 0), f"{key} fell"
    for log in ("snapshot-log", "metadata-log"):
        times = [it["timestamp-ms"] for it in after.get(log, [])] + [after["last-updated-ms"]]
        assert times == sorted(times), f"{log} is out of order"
    snapshots = {it["snapshot-id"]: it for it in after.get("snapshots", [])}
    known = {it["snapshot-id"]: it for it in before.get("snapshots", [])}
    assert all(snapshots.get(id, old) == old for id, old in known.items()), "a snapshot changed"
    log = [it["snapshot-id"] for it in after.get("snapshot-log", [])]
    assert set(log) <= snapshots.keys() and log[-1:] in ([], [after.get("current-snapshot-id")])
    old_log = [it["snapshot-id"] for it in before.get("snapshot-log", [])]
    if any(it not in snapshots for it in old_log):
        tail = list(itertools.takewhile(snapshots.__contains__, reversed(old_log)))[::-1]
        assert log == tail, "the log goes on across an expired snapshot"
    if before["format-version"] > 1:
        numbers = [it["sequence-number"] for id, it in snapshots.items() if id not in known]
        numbers = [before["last-sequence-number"], *numbers]
        assert numbers == sorted(set(numbers)), "a sequence number is used again"
    assert len({it["schema-id"] for it in after["schemas"]}) == len(after["schemas"])
