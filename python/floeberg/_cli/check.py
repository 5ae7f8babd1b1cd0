"""Runs the same calls with stock PyIceberg and with floeberg, and compares their answers."""

import itertools
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyiceberg.manifest as stock
from pyiceberg.expressions import BooleanExpression
from pyiceberg.table import DataScan, FileScanTask, Table
from pyiceberg.typedef import Record
from rich.progress import Progress

import floeberg
import floeberg._hooks.planning  # noqa: F401
from floeberg._bridge.classes import values_of
from floeberg._cli import known_faults, output
from floeberg._hooks import registry
from floeberg._storage import cache

_DIFFERENCES_SHOWN = 10


@dataclass
class Step:
    step: str
    items: int = 0
    stock_seconds: float = 0
    floeberg_seconds: float = 0
    # The differences that nothing explains.
    differences: int = 0
    # How often each of stock's known faults showed.
    explained: dict[str, int] = field(default_factory=dict)
    # The first few differences, and errors that both sides share.
    notes: list[str] = field(default_factory=list)

    def both(
        self, subject: str, call: Callable[[], list[Any]]
    ) -> tuple[list[Any] | None, list[Any]]:
        """Stock's answer and floeberg's. The first is None if either side raised."""
        ours, seconds = _timed(call)
        self.floeberg_seconds += seconds
        registry.uninstall()
        theirs, seconds = _timed(call)
        registry.install()
        self.stock_seconds += seconds
        if isinstance(ours, Exception):
            # Neither can read the table, so there is nothing to say but why.
            if isinstance(theirs, Exception) and "equality deletes" not in str(ours):
                raise ours
            if isinstance(theirs, Exception):
                self.notes.append(f"both refuse: {output.one_line(ours)}")
            else:
                self._differ(f"{subject}: floeberg raises: {output.one_line(ours)}")
            return None, []
        self.items += len(ours)
        if isinstance(theirs, Exception):
            self._differ(f"{subject}: stock raises: {output.one_line(theirs)}")
            return None, ours
        return theirs, ours

    def compare_records(self, subject: str, call: Callable[[], list[Any]]) -> list[Any]:
        """Returns floeberg's answer."""
        theirs, ours = self.both(subject, call)
        if theirs is not None and len(theirs) != len(ours):
            self._differ(f"{subject}: stock gives {len(theirs)} items, floeberg {len(ours)}")
        elif theirs is not None:
            for number, pair in enumerate(zip(theirs, ours, strict=True)):
                for note, left, right in _differences(*pair):
                    self._differ(
                        f"{subject}, item {number}: {note}", known_faults.of_values(left, right)
                    )
        return ours

    def compare_plans(self, call: Callable[[], list[Any]], judge: known_faults.PlanJudge) -> None:
        their_tasks, our_tasks = self.both("the plan", call)
        if their_tasks is None:
            return
        theirs, ours = (
            {it.file.file_path: it for it in tasks} for tasks in (their_tasks, our_tasks)
        )
        for path in theirs | ours:
            if path in theirs and path in ours:
                notes = [note for note, _, _ in _differences(theirs[path], ours[path])]
            else:
                notes = [f"only {'stock' if path in theirs else 'floeberg'} plans it"]
            if notes:
                self._differ(f"{path}: {notes[0]}", judge.cause(theirs.get(path), ours.get(path)))

    def _differ(self, note: str, cause: str | None = None) -> None:
        if cause:
            self.explained[cause] = self.explained.get(cause, 0) + 1
            return
        self.differences += 1
        if self.differences <= _DIFFERENCES_SHOWN:
            self.notes.append(note)


def _timed(call: Callable[[], list[Any]]) -> tuple[list[Any] | Exception, float]:
    start = time.perf_counter()
    try:
        result: list[Any] | Exception = call()
    except Exception as error:
        result = error
    return result, time.perf_counter() - start


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, FileScanTask):
        deletes = sorted(file.file_path for file in value.delete_files)
        return {"file": value.file.file_path, "delete_files": deletes, "residual": value.residual}
    version = stock.DEFAULT_READ_VERSION
    if isinstance(value, stock.ManifestFile):
        return {
            f.name: value[at]
            for at, f in enumerate(stock.MANIFEST_LIST_FILE_SCHEMAS[version].fields)
        }
    own = zip(stock.MANIFEST_ENTRY_SCHEMAS[version].fields, value, strict=False)
    nested = zip(stock.DATA_FILE_TYPE[version].fields, value.data_file, strict=False)
    return {f.name: item for f, item in itertools.chain(own, nested) if f.name != "data_file"}


def _differences(theirs: Any, ours: Any) -> Iterator[tuple[str, Any, Any]]:
    """For each field that differs: a note, and the two values."""
    our_fields = _fields(ours)
    for name, their_value in _fields(theirs).items():
        left = _comparable(their_value)
        right = _comparable(our_fields[name])
        if left != right:
            yield (
                f"{name} is {left} in stock, but {right} in floeberg",
                their_value,
                our_fields[name],
            )


def _comparable(value: Any) -> Any:
    """A record as text, in which NaN equals NaN."""
    if isinstance(value, Mapping):
        return dict(value)
    return repr(values_of(value)) if isinstance(value, Record) else value


@cache.bypassed()
def run(table: Table, row_filter: BooleanExpression, progress: Progress) -> list[Step]:
    snapshot = table.current_snapshot()
    if snapshot is None:
        raise ValueError("the table has no snapshot, so there is nothing to check")
    # Without the catalog, so that no server plans in their place.
    scan = partial(DataScan, table.metadata, table.io, row_filter)
    steps = listing, reading, planning = (
        Step("manifest list"),
        Step("manifest entries"),
        Step("scan plan"),
    )
    list_file = table.io.new_input(snapshot.manifest_list)
    # Once off the clock, so that neither side pays for imports and connections.
    registry.install()
    for hook in ("read_manifest_list", "fetch_manifest_entry", "plan_files"):
        if (state := registry.status()[hook]) != "on":
            raise ValueError(f"there is nothing to compare, since {hook} is {state}")
    _timed(lambda: list(stock.read_manifest_list(list_file)))
    manifests = listing.compare_records(
        list_file.location, lambda: list(stock.read_manifest_list(list_file))
    )
    entries = []
    for manifest in progress.track(manifests, description="Reading manifests"):
        entries += reading.compare_records(
            manifest.manifest_path, partial(_entries, manifest, table)
        )
    progress.add_task("Planning", total=None)
    planning.compare_plans(
        lambda: list(scan().plan_files()), known_faults.PlanJudge(table, row_filter, entries)
    )
    return list(steps)


def _entries(manifest: stock.ManifestFile, table: Table) -> list[stock.ManifestEntry]:
    return manifest.fetch_manifest_entry(table.io, discard_deleted=False)


def _verdict(step: Step) -> str:
    if step.differences:
        return f"{step.differences:,} different"
    return "explained" if step.explained else "same"


def report(steps: list[Step]) -> None:
    rows = (
        [
            step.step,
            f"{step.items:,}",
            f"{1e3 * step.stock_seconds:,.1f} ms",
            f"{1e3 * step.floeberg_seconds:,.1f} ms",
            _verdict(step),
        ]
        for step in steps
    )
    output.print_table(["step", "items", "stock", "floeberg", "answers"], rows, sys.stdout)
    for note in (note for step in steps for note in step.notes):
        print(output.printable(note))
    for cause, count in (pair for step in steps for pair in step.explained.items()):
        print(f"A known fault, {count:,} times: {cause}.")
