"""Which of PyIceberg's functions floeberg replaces. This imports nothing of PyIceberg."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

Original: TypeAlias = Callable[..., Any]

# A group's hooks are served by the module of its name, each by the function of its own name. That
# function takes the original, and then the original's arguments.
Group = Literal["reading", "planning", "rows", "inspect", "commits", "metadata", "writing"]
COMMIT_GROUPS: frozenset[Group] = frozenset({"commits", "metadata", "writing"})


class Hook(NamedTuple):
    name: str
    group: Group
    module: str
    # Attributes of that module. The first that this version has is replaced.
    targets: list[str]
    # The parameters that floeberg knows, after `self`. An older PyIceberg may lack the last ones.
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
        "table",
        transaction_metadata="Transaction.table_metadata()",
        stage="Transaction._stage | Transaction._apply(updates, requirements)",
        commit_transaction="Transaction.commit_transaction()",
        upgrade_table_version="Transaction.upgrade_table_version(format_version)",
        update_snapshot="Transaction.update_snapshot(snapshot_properties, branch)",
        append="Transaction.append(df, snapshot_properties, branch)",
        add_files="Transaction.add_files(file_paths, snapshot_properties, check_duplicate_files, "
        "branch)",
        delete_rows="Transaction.delete(delete_filter, snapshot_properties, case_sensitive, "
        "branch, _isolation_operation)",
        overwrite="Transaction.overwrite(df, overwrite_filter, snapshot_properties, "
        "case_sensitive, branch)",
        overwrite_partitions="Transaction.dynamic_partition_overwrite(df, snapshot_properties, "
        "branch)",
        upsert="Transaction.upsert(df, join_cols, when_matched_update_all, "
        "when_not_matched_insert_all, case_sensitive, branch, snapshot_properties)",
    ),
    *_hooks(
        "commits",
        "io.pyarrow",
        write_data_files="_dataframe_to_data_files(table_metadata, df, io, write_uuid, counter)",
        make_file_system="PyArrowFileIO._initialize_fs(scheme, netloc)",
    ),
    *_hooks(
        "metadata",
        "catalog",
        update_in_catalog="update_table_metadata(base_metadata, updates, enforce_validation, "
        "metadata_location)",
    ),
    *_hooks("metadata", "table.metadata", parse_metadata="TableMetadataUtil.parse_raw(data)"),
    *_hooks(
        "metadata",
        "serializers",
        read_metadata="FromInputFile.table_metadata(input_file, encoding)",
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
