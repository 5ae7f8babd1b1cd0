"""Reads data files: the rows that are live, whether each matches, and their projection."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.io.pyarrow import _to_requested_schema
from pyiceberg.schema import Schema, prune_columns
from pyiceberg.table import DOWNCAST_NS_TIMESTAMP_TO_US_ON_WRITE
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import ListType, MapType
from pyiceberg.utils.config import Config

from floeberg import _native
from floeberg._bridge import compat
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.projection import ProjectedFilter
from floeberg._bridge.types import DataFileRead
from floeberg._rows.deletes import Deletes, DeleteSet
from floeberg._rows.files import Layout, Layouts, Opener, ParquetRows
from floeberg._rows.matching import Columns, Matcher
from floeberg._storage import concurrency
from floeberg._storage.store import Store

T = TypeVar("T")


class Rows(NamedTuple):
    """Consecutive rows of a data file, as it stores them."""

    batch: pa.RecordBatch
    # The position of the first in its file.
    start: int
    columns: Columns
    # Each is None if it would be true for all.
    live: pa.Array | None
    matches: pa.Array | None
    project: Callable[[pa.RecordBatch], pa.RecordBatch]

    def wanted(self) -> pa.Array | None:
        return both(self.live, self.matches)


def both(left: pa.Array | None, right: pa.Array | None) -> pa.Array | None:
    return right if left is None else left if right is None else pc.and_(left, right)


class Projection:
    """From the batches of one layout to those of the result."""

    def __init__(self, layout: Layout, result: Schema, *, downcasts_nanoseconds: bool) -> None:
        leaves = (
            it
            for it in result.field_ids
            if not isinstance(result.find_type(it), MapType | ListType)
        )
        self._result, self._downcasts = result, downcasts_nanoseconds
        self._stored = prune_columns(layout.schema, set(leaves), select_full_types=False)
        self.names = layout.names(field.field_id for field in self._stored.fields)
        # A name mapping may call a column otherwise than its file does.
        self._renamed = {layout.paths[it.field_id][0]: it.name for it in layout.schema.fields}
        # PyIceberg's projection is slow. Where it only picks and names columns, it runs once.
        self._picked = [layout.paths.get(it.field_id, ("",))[0] for it in result.fields]
        self._schema = None
        if all(self._picked) and all(field.field_type.is_primitive for field in result.fields):
            empty = self._by_pyiceberg(empty_batch(layout.stored), {})
            if empty.schema.types == [layout.stored.field(name).type for name in self._picked]:
                self._schema = empty.schema

    def apply(self, batch: pa.RecordBatch, constants: dict[int, Any]) -> pa.RecordBatch:
        if self._schema:
            return pa.RecordBatch.from_arrays(
                [batch[name] for name in self._picked], schema=self._schema
            )
        return self._by_pyiceberg(batch, constants)

    def _by_pyiceberg(self, batch: pa.RecordBatch, constants: dict[int, Any]) -> pa.RecordBatch:
        if any(self._renamed[name] != name for name in batch.schema.names):
            batch = batch.rename_columns([self._renamed[name] for name in batch.schema.names])
        return _to_requested_schema(
            self._result,
            self._stored,
            batch,
            downcast_ns_timestamp_to_us=self._downcasts,
            projected_missing_fields=constants,
            **compat.projection_options(),
        )


class RowReader:
    def __init__(
        self,
        metadata: TableMetadata,
        store: Store,
        row_filter: RowFilter,
        delete_set: DeleteSet,
        result: Schema,
        dictionary_columns: Iterable[str] = (),
    ) -> None:
        setting = Config().get_bool(DOWNCAST_NS_TIMESTAMP_TO_US_ON_WRITE)
        self._downcasts = metadata.format_version <= 2 if setting is None else setting
        self._layouts = Layouts(
            metadata,
            downcast_ns_timestamp_to_us=self._downcasts,
            format_version=metadata.format_version,
        )
        self._opener, self._matcher = Opener(store), Matcher(row_filter)
        self._deletes = Deletes(delete_set, metadata, store, self._layouts)
        self._result, self._dictionary_columns = result, tuple(dictionary_columns)
        self._projections: dict[Layout, Projection] = {}
        self._row_groups: _native.RowGroupFilter | None = None
        self._identities = {
            spec.spec_id: [
                (at, it.source_id)
                for at, it in enumerate(spec.fields)
                if isinstance(it.transform, IdentityTransform)
            ]
            for spec in metadata.partition_specs
        }

    def matching_rows(self, file: DataFileRead, limit: int | None = None) -> list[pa.RecordBatch]:
        """It stops once it has `limit` of them, or more."""
        batches, count = [], 0
        for rows in self.rows(file, prune=True):
            wanted = rows.wanted()
            batch = rows.batch if wanted is None else rows.batch.filter(wanted)
            if len(batch):
                batches.append(rows.project(batch))
                count += len(batch)
            if limit is not None and count >= limit:
                break
        return batches

    def count(self, file: DataFileRead) -> int:
        counts = ((rows.wanted(), len(rows.batch)) for rows in self.rows(file, prune=True))
        return sum(count if wanted is None else wanted.true_count for wanted, count in counts)

    def rows(self, file: DataFileRead, *, prune: bool, extra: Iterable[int] = ()) -> Iterator[Rows]:
        """With `prune`, less the row groups that cannot match. `extra` fields are read too."""
        deletes, undecided = self._deletes.of(file), file["undecided"]
        with self._opener.open(file["path"], file["format"], self._dictionary_columns) as stored:
            layout = self._layouts.of(stored.schema)
            projection, constants = self._projection(layout), self._constants(file, layout)
            needed = self._matcher.field_ids(undecided) | deletes.field_ids() | set(extra)
            names, sizes = list(projection.names | layout.names(needed)), stored.group_sizes()
            for group, start in enumerate(itertools.accumulate(sizes[:-1], initial=0)):
                if not sizes or not sizes[group]:
                    continue
                may_prune = prune and undecided and len(sizes) > 1
                if (
                    may_prune
                    and isinstance(stored, ParquetRows)
                    and not self._may_match(stored, group, layout, undecided)
                ):
                    continue
                batches = (
                    stored.read(group, names, sizes[group]).to_batches()
                    if names
                    else [_no_columns(sizes[group])]
                )
                for batch in batches:
                    columns, count = layout.columns(batch, constants), len(batch)
                    matches = (
                        self._matcher.matches(undecided, columns, count) if undecided else None
                    )
                    live = deletes.live(columns, start, count)
                    yield Rows(
                        batch,
                        start,
                        columns,
                        live,
                        matches,
                        lambda it: projection.apply(it, constants),
                    )
                    start += count

    def in_order(
        self, work: Callable[[DataFileRead], T], files: Iterable[DataFileRead]
    ) -> Iterator[T]:
        """Works on a few files ahead. The first is alone, since it may be all that is wanted."""
        files = iter(files)
        yield from map(work, itertools.islice(files, 1))
        yield from concurrency.in_order(work, files, first_calls=2)

    def _may_match(
        self, stored: ParquetRows, group: int, layout: Layout, undecided: list[int]
    ) -> bool:
        row_filter = self._matcher.row_filter
        self._row_groups = self._row_groups or _native.RowGroupFilter(
            ProjectedFilter(row_filter.root, {})
        )
        tests = (row_filter.tests[number] for number in undecided)
        return self._row_groups.may_match(stored.statistics(group, layout, tests))

    def _projection(self, layout: Layout) -> Projection:
        if layout not in self._projections:
            self._projections[layout] = Projection(
                layout, self._result, downcasts_nanoseconds=self._downcasts
            )
        return self._projections[layout]

    def _constants(self, file: DataFileRead, layout: Layout) -> dict[int, Any]:
        """The identity partition values of the columns that the file lacks."""
        identities = self._identities.get(file["spec_id"], ())
        values = {id: file["partition"][at] for at, id in identities if id not in layout.paths}
        return {
            id: it.bytes if isinstance(it, UUID) else it
            for id, it in values.items()
            if it is not None
        }


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    """PyArrow's own way fails on a UUID in a struct."""
    return pa.RecordBatch.from_arrays([pa.nulls(0, it.type) for it in schema], schema=schema)


def _no_columns(count: int) -> pa.RecordBatch:
    return pa.record_batch([pa.nulls(count)], ["none"]).select([])
