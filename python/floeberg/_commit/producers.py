"""PyIceberg's snapshot producers, with their decisions made and their files written in Rust."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from pyiceberg.exceptions import ValidationException
from pyiceberg.expressions import AlwaysFalse, BooleanExpression
from pyiceberg.manifest import DataFile
from pyiceberg.table.update import snapshot as stock

from floeberg import _native
from floeberg._bridge.binding import MEANINGS_IN_DELETES, bind
from floeberg._bridge.classes import classes
from floeberg._bridge.compat import LeftToPyIcebergError
from floeberg._bridge.filters import RowFilter
from floeberg._bridge.scans import selection_of
from floeberg._commit.conflicts import check_conflicts
from floeberg._commit.snapshot import Staging, updates_for

if TYPE_CHECKING:
    from pyiceberg.table.update import UpdatesAndRequirements

    from floeberg._bridge.types import DroppedFiles

    _Base = stock._SnapshotProducer[Any]
else:
    _Base = object

NO_PATHS = _native.PathSet([])


class Producer(_Base):
    """Comes before one of PyIceberg's producers among a class's bases."""

    # What concurrent commits must not touch.
    row_filter: RowFilter | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._added_spec_id: int | None = None

    def append_data_file(self, data_file: DataFile) -> Any:
        # The default spec may be another by the time of a retry.
        if self._added_spec_id is None:
            self._added_spec_id = self._transaction.table_metadata.default_spec_id
        return super().append_data_file(data_file)

    def delete_by_predicate(
        self, predicate: BooleanExpression, case_sensitive: bool = True
    ) -> None:
        super().delete_by_predicate(predicate, case_sensitive)
        schemas = [self._transaction.table_metadata.schema()]
        try:
            bound = bind(
                self._predicate,
                schemas,
                case_sensitive=case_sensitive,
                meanings=MEANINGS_IN_DELETES,
            )
        except LeftToPyIcebergError:
            self.__class__ = type(self).__bases__[-1]
        else:
            self.row_filter = None if type(self._predicate) is AlwaysFalse else bound

    @functools.cached_property
    def _staging(self) -> Staging:
        metadata = self._transaction.table_metadata
        return Staging(
            metadata,
            self._io,
            self._snapshot_id,
            self._parent_snapshot_id,
            self.new_manifest_output,
        )

    def _refresh_for_retry(self) -> None:
        super()._refresh_for_retry()
        vars(self).pop("_staging", None)
        vars(self).pop("dropped", None)

    def _change_manifests(self) -> None:
        """Whatever the producer does besides adding files."""

    def _commit(self) -> UpdatesAndRequirements:
        staging, metadata = self._staging, self._transaction.table_metadata
        name = stock._new_manifest_list_file_name(self._snapshot_id, 0, self.commit_uuid)
        location = self._transaction._table.location_provider().new_metadata_location(name)
        with staging.uploads:
            if self._added_data_files:
                spec_id = (
                    metadata.default_spec_id if self._added_spec_id is None else self._added_spec_id
                )
                staging.native.add(classes(), spec_id, self._added_data_files)
            self._change_manifests()
            summary = staging.summary(self._operation, self.snapshot_properties)
            getattr(self, "_written_manifest_lists", []).append(location)
            snapshot = staging.snapshot(
                self._snapshot_id, self._io.new_output(location), summary, metadata
            )
        del self._staging
        return updates_for(snapshot, self._target_branch, metadata)

    def _drop_paths(self, paths: _native.PathSet, cleared: _native.PathSet) -> DroppedFiles:
        staging = self._staging
        with staging.uploads:
            selection = selection_of(staging.metadata, staging.manifests, paths=paths)
            dropped = staging.native.drop_files(selection, cleared)
        if missing := paths.without(dropped["paths"]):
            raise ValidationException(f"Missing required files to delete: {', '.join(missing)}")
        return dropped


class FastAppend(Producer, stock._FastAppendFiles):
    pass


class MergeAppend(Producer, stock._MergeAppendFiles):
    def _change_manifests(self) -> None:
        if self._merge_enabled:
            self._staging.native.merge(max(self._min_count_to_merge, 0))


class Delete(Producer, stock._DeleteFiles):
    """Drops the files of which every row matches."""

    _first_attempt: DroppedFiles | None = None

    @functools.cached_property
    def dropped(self) -> DroppedFiles:
        # A retry drops the same files. Those that came meanwhile are the conflict checks' matter.
        if first := self._first_attempt:
            return (
                self._drop_paths(first["paths"], first["cleared"]) if len(first["paths"]) else first
            )
        if self.row_filter is None:
            return {"paths": NO_PATHS, "leaves_matches": False, "cleared": NO_PATHS}
        staging = self._staging
        with staging.uploads:
            selection = selection_of(staging.metadata, staging.manifests, self.row_filter)
            self._first_attempt = staging.native.drop_files(selection, NO_PATHS)
        return self._first_attempt

    @property
    def files_affected(self) -> bool:
        return len(self.dropped["paths"]) > 0

    @property
    def rewrites_needed(self) -> bool:
        return self.dropped["leaves_matches"]

    def _commit(self) -> UpdatesAndRequirements:
        return super()._commit() if self.files_affected else ((), ())

    def _validate_concurrency(self) -> None:
        dropped = self._first_attempt["paths"] if self._first_attempt else NO_PATHS
        check_conflicts(self, self.row_filter, dropped)


class Overwrite(Producer, stock._OverwriteFiles):
    """Replaces the files that it is given."""

    # Manifests that are known to have none of them.
    cleared = NO_PATHS

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.replaced_paths: list[str] = []

    def _paths(self) -> _native.PathSet:
        return _native.PathSet(
            [*self.replaced_paths, *(it.file_path for it in self._deleted_data_files)]
        )

    def _change_manifests(self) -> None:
        if len(paths := self._paths()):
            self._drop_paths(paths, self.cleared)

    def _validate_concurrency(self) -> None:
        check_conflicts(self, self.row_filter, self._paths())
