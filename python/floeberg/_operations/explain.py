"""Why a plan is as large and as slow as it is."""

import time

from pyiceberg.table import DataScan

from floeberg._bridge.scans import schemas_of
from floeberg._operations.plan import plan_of
from floeberg._results import Explanation

_REASONS = {
    "no evidence": "no file has bounds for it, and it is no partition's source: "
    "see the table's write.metadata.metrics properties",
    "always may match": "every file's bounds and partition allow a match: "
    "sorting or partitioning by it would help, if the test is selective",
    "overruled": "it rules files out, but is joined by OR to a test that keeps them",
}


def explanation_of(scan: DataScan) -> Explanation:
    plan = plan_of(scan)
    planned, deletes = plan.native.count_files()
    seconds = time.perf_counter() - plan.started
    traffic = plan.manifests.traffic
    plan.log(f"{planned} kept")
    # A second pass, so that the figures above are those of an ordinary plan.
    pruning = plan.native.pruning(plan.manifests)
    by_partition, by_statistics = pruning["skipped_by_partition"], pruning["skipped_by_statistics"]
    schemas = schemas_of(scan.table_metadata, scan.snapshot_id)

    def name(field_id: int) -> str:
        return next(filter(None, (schema.find_column_name(field_id) for schema in schemas)))

    effects = sorted(pruning["columns"].items())
    return Explanation(
        manifests=len(plan.manifests),
        manifests_read=plan.native.manifest_count,
        files=by_partition + by_statistics + planned,
        files_skipped_by_partition=by_partition,
        files_skipped_by_statistics=by_statistics,
        files_planned=planned,
        delete_files=deletes,
        milliseconds=1e3 * seconds,
        unpruned_columns={name(id): _REASONS[it] for id, it in effects if it != "pruned"},
        **traffic,
    )
