"""Scan planning, to PyIceberg's tasks."""

from pyiceberg.table import DataScan, FileScanTask

from floeberg._bridge import compat
from floeberg._bridge.classes import classes
from floeberg._bridge.hooks import Original
from floeberg._operations.plan import Plan, Scan, plan_of


def plan_files(_: Original, scan: DataScan) -> list[FileScanTask]:
    if scan.snapshot() is None:
        return []
    return _tasks(plan_of(scan))


def plan_appended_files(_: Original, scan: Scan) -> list[FileScanTask]:
    return _tasks(plan_of(scan))


def _tasks(plan: Plan) -> list[FileScanTask]:
    tasks = plan.native.tasks(classes(), FileScanTask, plan.row_filter.residual)
    plan.log(f"{len(tasks)} kept")
    if compat.tasks_have_ranges():
        for task in tasks:
            task.__dict__.update(start=0, length=task.file.file_size_in_bytes)
    return tasks
