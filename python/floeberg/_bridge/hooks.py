"""Which of PyIceberg's functions floeberg replaces. This imports nothing of PyIceberg."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

Original: TypeAlias = Callable[..., Any]

# A group's hooks are served by the module of its name, each by the function of its own name. That
# function takes the original, and then the original's arguments.
Group = Literal["reading", "planning", "rows", "inspect", "commits", "metadata", "writing"]
COMMIT_GROUPS: frozenset[Group] = frozenset({"commits", "metadata", "writing"})

# PyIceberg's own deletes lose other rows on floeberg's plans than on their own. So while these
# hooks are off, their originals run without the groups that would change what they read.
SHIELDS = frozenset({"delete_rows", "upsert"})
SHIELDED_GROUPS: frozenset[Group] = frozenset({"planning", "rows", "commits"})


class Hook(NamedTuple):
    name: str
    group: Group
    module: str
    # Attributes of that module. The first that this version has is replaced.
    targets: list[str]
    # Those that floeberg knows, after `self`. An older PyIceberg may lack the last ones.
    parameters: list[str]


def _hooks(group: Group, module: str, **signatures: str) -> list[Hook]:
    """From signatures such as `New.name | Old.name(first, second)`."""
    parts = {name: text.removesuffix(")").split("(") for name, text in signatures.items()}
    return [
        Hook(
            name, group, f"pyiceberg.{module}", targets.split(" | "), names.replace(",", "").split()
        )
        for name, (targets, names) in parts.items()
    ]


_UPDATE = "update_table_metadata(base_metadata, updates, enforce_validation, metadata_location)"

HOOKS = [
    *_hooks(
        "reading",
        "manifest",
        fetch_manifest_entry="ManifestFile.fetch_manifest_entry(io, discard_deleted, entry_filter)",
        read_manifest_list="read_manifest_list(input_file)",
    ),
    *_hooks("reading", "table.snapshots", snapshot_manifests="Snapshot.manifests(io)"),
    *_hooks(
        "planning",
        "table",
        plan_files="DataScan._plan_files_local | DataScan.plan_files()",
        plan_appended_files="IncrementalAppendScan.plan_files()",
    ),
    *_hooks(
        "rows",
        "table",
        to_arrow="DataScan.to_arrow(dictionary_columns)",
        to_arrow_batch_reader="DataScan.to_arrow_batch_reader(dictionary_columns)",
        count="DataScan.count()",
    ),
    *_hooks(
        "rows",
        "io.pyarrow",
        remember_filter="ArrowScan.__init__(table_metadata, io, projected_schema, row_filter, "
        "case_sensitive, limit, dictionary_columns)",
        read_tasks="ArrowScan.to_record_batches(tasks)",
        project_list="ArrowProjectionVisitor.list(list_type, list_array, value_array)",
        project_map="ArrowProjectionVisitor.map(map_type, map_array, key_result, value_result)",
    ),
    *_hooks(
        "inspect",
        "table.inspect",
        inspect_entries="InspectTable.entries(snapshot_id)",
        inspect_files="InspectTable._files(snapshot_id, data_file_filter)",
        inspect_all_files="InspectTable._all_files(data_file_filter)",
        inspect_partitions="InspectTable.partitions(snapshot_id, row_filter, case_sensitive)",
        inspect_manifests="InspectTable.manifests()",
        inspect_all_manifests="InspectTable.all_manifests()",
    ),
    *_hooks(
        "commits",
        "table.update.snapshot",
        fast_append="UpdateSnapshot.fast_append()",
        merge_append="UpdateSnapshot.merge_append()",
        overwrite_files="UpdateSnapshot.overwrite(commit_uuid)",
        delete_files="UpdateSnapshot.delete()",
    ),
    *_hooks(
        "commits",
        "table",
        delete_rows="Transaction.delete(delete_filter, snapshot_properties, case_sensitive, "
        "branch, _isolation_operation)",
        upsert="Transaction.upsert(df, join_cols, when_matched_update_all, "
        "when_not_matched_insert_all, case_sensitive, branch, snapshot_properties)",
        partition_filter="Transaction._build_partition_predicate(partition_records, "
        "partition_fields)",
        find_referenced_files="Transaction._find_referenced_data_files(file_paths)",
    ),
    *_hooks(
        "commits",
        "io.pyarrow",
        check_rows="_check_pyarrow_schema_compatible(requested_schema, provided_schema, "
        "downcast_ns_timestamp_to_us, format_version)",
        upper_bound="StatsAggregator.max_as_bytes()",
        split_by_partition="_determine_partitions(spec, schema, arrow_table)",
    ),
    *_hooks(
        "metadata",
        "table",
        update_in_transaction=_UPDATE,
        open_transaction="Transaction.__init__(table, autocommit)",
        upgrade_table_version="Transaction.upgrade_table_version(format_version)",
        commit_table="Table._do_commit(updates, requirements)",
    ),
    *_hooks("metadata", "catalog", update_in_catalog=_UPDATE),
    *_hooks("metadata", "table.metadata", parse_metadata="TableMetadataUtil.parse_raw(data)"),
    *_hooks(
        "metadata",
        "serializers",
        write_metadata="ToOutputFile.table_metadata(metadata, output_file, overwrite)",
    ),
    *_hooks(
        "writing",
        "manifest",
        add_entry="ManifestWriter.add(entry)",
        write_manifest="ManifestWriter.new_writer()",
        summarise_partitions="ManifestWriter.to_manifest_file()",
        open_manifest_list="ManifestListWriter.__enter__()",
        write_manifest_list="ManifestListWriter.add_manifests(manifest_files)",
    ),
]
