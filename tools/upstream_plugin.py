"""A pytest plugin for PyIceberg's own tests. It proves that they ran on floeberg.

FLOEBERG=1 puts the hooks in, and puts them back when a test reloads `pyiceberg.manifest`.
"""

import functools
import importlib
import sys
from collections import Counter

import pyarrow.fs
import pytest

import floeberg
from floeberg._bridge.hooks import HOOKS

# Tests that pin a fault of stock PyIceberg, or its private internals.
_REASONS = {
    "relies on stock's list writer changing its input's sequence numbers": [
        "test_manifest_cache_deduplicates_manifest_files",
        "test_manifest_cache_efficiency_with_many_overlapping_lists",
    ],
    "reads a manifest that is shorter than its list says, and has fewer entries": [
        "test_read_manifest_v1",
        "test_read_manifest_v2",
        "test_write_manifest",
        "test_write_manifest_list",
    ],
    "expects an error for a commit that has landed": [
        "test_unknown_commit_outcome_keeps_the_committed_files",
    ],
    "looks into the producers, the FileIO object or the metadata copies of stock's own loop": [
        "test_manifest_list_cleanup_on_abort",
        "test_manifest_list_cleanup_on_retry",
        "test_mixed_delete_overwrite_starts_from_catalog_snapshot",
        "test_uncommitted_manifests_tracked_correctly",
        "test_snapshot_producer_bounded_metadata_access",
    ],
    "gives the table stand-ins for snapshots, which have no summary": [
        "test_expire_snapshots_by_ids",
        "test_expire_snapshots_by_timestamp_skips_protected",
    ],
    "mocks a catalog that cannot load the table, which floeberg does before it removes snapshots": [
        "test_expire_unprotected_snapshot",
    ],
    "expects an error or a warning for what floeberg can do": [
        "test_append_record_batch_reader_to_partitioned_table_raises",
        "test_add_files_to_bucket_partitioned_table_fails",
        "test_dynamic_partition_overwrite_non_identity_transform",
        "test_nanosecond_support_on_catalog",
        "test_unsupported_transform",
        "test_upgrade_table_version",
        "test_write_parquet_unsupported_properties[properties2]",
    ],
    "expects an error for a required column that a file lacks, or an int that is stored wider": [
        "test_projection_add_column_struct_required",
        "test_projection_filter_add_column_demote",
    ],
    "expects a rewritten file, on a table that asks for merge-on-read": [
        "test_delete_partitioned_table_positional_deletes",
        "test_partitioned_table_positional_deletes_sequence_number",
    ],
    "expects `x != 2` to keep a NaN in a delete, though a scan matches it": [
        "test_delete_overwrite_table_with_nan",
    ],
    "expects a null list as an empty one": ["test_null_list_and_map"],
    "expects the calls, threads or sizes of PyArrow's writer and footer reader": [
        "test_add_files_parallelized",
        "test_merge_manifests_file_content",
        "test_write_bin_pack_data_files",
        "test_write_parquet_other_properties",
    ],
    "expects PyArrow's error for a struct as a key, and gets a ValueError": [
        "test_upsert_with_struct_field_as_join_key",
    ],
}
EXCEPTIONS = {name: reason for reason, names in _REASONS.items() for name in names}

calls = Counter()


def pytest_addoption(parser):
    parser.addoption("--must-use", default="", help="hooks that the tests must call")


def pytest_configure():
    sys.addaudithook(refuse_other_hosts)
    pyarrow.fs.resolve_s3_region = refuse_to_ask_aws
    floeberg.install()
    for hook in HOOKS:
        module = importlib.import_module(f"floeberg._hooks.{hook.group}")
        setattr(module, hook.name, counted(hook.name, getattr(module, hook.name)))


def refuse_other_hosts(event, arguments):
    """For systems without network namespaces."""
    if event == "socket.getaddrinfo" or (event == "socket.connect" and type(arguments[1]) is tuple):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host not in (None, "localhost", "::1") and not host.startswith("127."):
            raise OSError(f"tests may reach only loopback, not {host}")


def refuse_to_ask_aws(bucket):
    """PyArrow would, from C++, even for a bucket on a mock."""
    raise OSError(f"tests may not look up the region of {bucket}")


def counted(name, replacement):
    @functools.wraps(replacement)
    def counting(*args, **kwargs):
        calls[name] += 1
        return replacement(*args, **kwargs)

    return counting


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := EXCEPTIONS.get(item.name) or EXCEPTIONS.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


def pytest_runtest_call():
    assert set(floeberg.status().values()) == {"on"}, floeberg.status()


def pytest_sessionfinish(session):
    unused = [name for name in session.config.getoption("--must-use").split() if not calls[name]]
    print(f"\ncalls to floeberg: {dict(calls)}")
    if unused:
        print(f"never called: {unused}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
