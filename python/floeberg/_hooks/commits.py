"""A transaction's calls. What needs PyArrow is imported where it is used."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any
from uuid import UUID

from pyiceberg.expressions import AlwaysTrue, BooleanExpression
from pyiceberg.io import FileIO
from pyiceberg.manifest import DataFile
from pyiceberg.table import Table, Transaction, UpsertResult
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation
from pyiceberg.table.update import UpgradeFormatVersionUpdate
from pyiceberg.typedef import EMPTY_DICT

from floeberg._bridge import file_systems, properties
from floeberg._bridge.compat import LeftToPyIcebergError
from floeberg._bridge.hooks import Original
from floeberg._bridge.transactions import are_producers_customised
from floeberg._commit import transactions, version3
from floeberg._commit.change import MAIN, Step, Target, View
from floeberg._operations import append as appending
from floeberg._operations import delete, produce

if TYPE_CHECKING:
    import pyarrow as pa

    from floeberg._operations.write import Rows

_EVERYTHING = AlwaysTrue()
# From a warning to the caller of `Table.delete`, through the hook.
_CALLER = 7


def transaction_metadata(_: Original, transaction: Transaction) -> TableMetadata:
    return transactions.metadata_of(transaction)


def stage(original: Original, transaction: Transaction, *args: Any, **kwargs: Any) -> object:
    with transactions.lock_of(transaction):
        return original(transaction, *args, **kwargs)


def commit_transaction(_: Original, transaction: Transaction) -> Table:
    return transactions.commit(transaction)


def upgrade_table_version(
    original: Original, transaction: Transaction, format_version: int
) -> object:
    if format_version != 3:
        return original(transaction, format_version)
    version3.check_supported(3)
    if transactions.view_of(transaction).metadata.format_version < 3:
        upgrade = UpgradeFormatVersionUpdate.model_validate({"format-version": 3})
        transactions.perform(transaction, lambda _: Step(updates=(upgrade,)))
    return transaction


def update_snapshot(
    _: Original,
    transaction: Transaction,
    snapshot_properties: Mapping[str, str] = EMPTY_DICT,
    branch: str | None = MAIN,
) -> produce.UpdateSnapshot:
    _check_is_ours(transaction)
    return produce.UpdateSnapshot(transaction, Target(branch, snapshot_properties))


def append(
    _: Original,
    transaction: Transaction,
    df: "Rows",
    snapshot_properties: Mapping[str, str] = EMPTY_DICT,
    branch: str | None = MAIN,
) -> None:
    target = Target(branch, snapshot_properties)
    _perform(transaction, lambda view: appending.append(view, target, df))


def add_files(
    _: Original,
    transaction: Transaction,
    file_paths: Sequence[str],
    snapshot_properties: Mapping[str, str] = EMPTY_DICT,
    check_duplicate_files: bool = True,
    branch: str | None = MAIN,
) -> None:
    target = Target(branch, snapshot_properties)
    paths = list(file_paths)
    _perform(
        transaction,
        lambda view: appending.add_files(view, target, paths, must_be_new=check_duplicate_files),
        appending.map_names,
    )


def delete_rows(
    _: Original,
    transaction: Transaction,
    delete_filter: str | BooleanExpression,
    snapshot_properties: Mapping[str, str] = EMPTY_DICT,
    case_sensitive: bool = True,
    branch: str | None = MAIN,
    _isolation_operation: Operation | None = None,
) -> None:
    is_update = _isolation_operation == Operation.OVERWRITE
    isolation = properties.UPDATE_ISOLATION if is_update else properties.DELETE_ISOLATION

    def operation(view: View) -> Step:
        row_filter = delete.filter_for_deletes(view, delete_filter, case_sensitive=case_sensitive)
        target = Target(branch, snapshot_properties)
        return delete.delete_step(view, target, row_filter, isolation.name)

    _perform_deleting(transaction, operation)


def overwrite(
    _: Original,
    transaction: Transaction,
    df: "Rows",
    overwrite_filter: str | BooleanExpression = _EVERYTHING,
    snapshot_properties: Mapping[str, str] = EMPTY_DICT,
    case_sensitive: bool = True,
    branch: str | None = MAIN,
) -> None:
    from floeberg._operations.overwrite import overwrite

    target = Target(branch, snapshot_properties)
    _perform_deleting(
        transaction,
        lambda view: overwrite(view, target, df, overwrite_filter, case_sensitive=case_sensitive),
    )


def overwrite_partitions(
    _: Original,
    transaction: Transaction,
    df: "Rows",
    snapshot_properties: Mapping[str, str] = EMPTY_DICT,
    branch: str | None = MAIN,
) -> None:
    from floeberg._operations.overwrite import overwrite_partitions

    target = Target(branch, snapshot_properties)
    _perform_deleting(transaction, lambda view: overwrite_partitions(view, target, df))


def upsert(
    _: Original,
    transaction: Transaction,
    df: "pa.Table",
    join_cols: Sequence[str] | None = None,
    when_matched_update_all: bool = True,
    when_not_matched_insert_all: bool = True,
    case_sensitive: bool = True,
    branch: str | None = MAIN,
    snapshot_properties: Mapping[str, str] = EMPTY_DICT,
) -> UpsertResult:
    from floeberg._operations.upsert import Upsert, key_of, upsert

    _check_is_ours(transaction)
    schema = transactions.view_of(transaction).metadata.schema()
    key = key_of(schema, df, join_cols, case_sensitive=case_sensitive)
    target = Target(branch, dict(snapshot_properties))
    result = UpsertResult()
    request = Upsert(target, df, key, when_matched_update_all, when_not_matched_insert_all)
    transactions.perform(transaction, lambda view: upsert(view, request, result))
    return result


def _check_is_ours(transaction: Transaction) -> None:
    if are_producers_customised(transaction):
        raise LeftToPyIcebergError("a library has patched PyIceberg's producers")
    transactions.view_of(transaction)


def _perform(transaction: Transaction, *operations: Callable[[View], Step]) -> None:
    _check_is_ours(transaction)
    transactions.perform(transaction, *operations)


def _perform_deleting(transaction: Transaction, operation: Callable[[View], Step]) -> None:
    """With PyIceberg's warning, where metadata shows that no row matches."""
    steps: list[Step] = []

    def noting(view: View) -> Step:
        steps.append(operation(view))
        return steps[0]

    _perform(transaction, noting)
    deletes = [it for it in steps[0].changes if it.operation != Operation.APPEND]
    if len(deletes) == 1 and deletes[0].is_empty:
        warnings.warn("Delete operation did not match any records", stacklevel=_CALLER)


def write_data_files(
    _: Original,
    table_metadata: TableMetadata,
    df: "Rows",
    io: FileIO,
    write_uuid: UUID | None = None,
    counter: Iterator[int] | None = None,
) -> Iterator[DataFile]:
    """For libraries that write files here, and commit them later."""
    from floeberg._operations.write import data_files_of

    return data_files_of(table_metadata, df, io, write_uuid, counter)


def make_file_system(original: Original, *args: Any, **kwargs: Any) -> object:
    system = original(*args, **kwargs)
    file_systems.note_environment(system)
    return system
