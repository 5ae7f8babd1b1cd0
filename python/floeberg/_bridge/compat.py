"""All that floeberg knows of PyIceberg's versions. It imports nothing of PyIceberg itself."""

import re
import sys

TESTED_VERSIONS = ("0.10", "0.11", "0.12")


class LeftToPyIcebergError(ValueError):
    """floeberg does not know something in this call. A hook then calls its original."""


def version() -> str:
    return str(getattr(sys.modules.get("pyiceberg"), "__version__", "unknown"))


def _release() -> str:
    return ".".join(version().split(".")[:2])


def _is_at_least(major: int, minor: int) -> bool:
    numbers = re.match(r"(\d+)\.(\d+)", version())
    return numbers is None or (int(numbers[1]), int(numbers[2])) >= (major, minor)


def is_tested() -> bool:
    return _release() in TESTED_VERSIONS


def tasks_have_ranges() -> bool:
    """Whether a `FileScanTask` has a `start` and a `length`."""
    return not _is_at_least(0, 11)


def partitions_table_shows_all_specs() -> bool:
    """Later versions show only the fields of the specs that the snapshot uses."""
    return not _is_at_least(0, 11)


def all_manifests_table_shows_keys() -> bool:
    return _is_at_least(0, 12)


def has_row_lineage() -> bool:
    """Whether a snapshot has a place for its row ids."""
    return _is_at_least(0, 12)


def plans_on_server(scan: object) -> bool:
    """Before 0.11 no scan does."""
    asks_the_server = getattr(scan, "_should_use_server_side_planning", None)
    return asks_the_server is not None and bool(asks_the_server())
