//! `floeberg._native`: the only part of the crate that names PyO3.

mod arguments;
mod arrow;
mod cells;
mod changing;
mod committing;
mod errors;
mod ffi;
mod filters;
mod ingest;
mod json;
mod maintaining;
#[cfg(target_os = "linux")]
mod memory;
mod objects;
mod planning;
mod rows;
mod store;
mod values;
mod writing;
mod writing_rows;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::arrow::export::ArrowStream;
    #[pymodule_export]
    use super::arrow::inspecting::{
        entry_schema, files_table, listed_manifests, partitions_table, reachable_files,
    };
    #[pymodule_export]
    use super::arrow::reading::{
        decode_bound, header_value, is_manifest_list, local_path, read_manifest, read_manifest_list,
    };
    #[pymodule_export]
    use super::changing::{Marks, Upsert};
    #[pymodule_export]
    use super::errors::{
        CorruptManifestError, ManifestError, ManifestLimitError, UnsupportedManifestError,
    };
    #[pymodule_export]
    use super::maintaining::{
        Expired, Listing, count_files, count_live_files, other_manifests, stream_of,
    };
    #[pymodule_export]
    use super::objects::dropin::{
        DataFile, Datum, FieldSummary, Manifest, ManifestEntry, ManifestFile, ManifestList,
    };
    #[pymodule_export]
    use super::planning::Scan;
    #[pymodule_export]
    use super::rows::{Reads, RowReader, RowRequest, matching_rows};
    #[pymodule_export]
    use super::writing_rows::{Describer, RowWriter, in_schema};
    #[pymodule_export]
    use super::{
        arguments::PathSet, committing::Commit, committing::NewFiles, committing::Regrouped,
        json::json_items, json::json_members,
    };
    #[pymodule_export]
    use super::{
        objects::lazy::LazyValues, objects::reader::Classes, store::Cache, store::Manifests,
        writing::Encoder,
    };

    #[pymodule_export]
    const DEFAULT_BATCH_BYTES: usize = crate::columns::stream::DEFAULT_BATCH_BYTES;
    #[pymodule_export]
    const FILTER_DEPTH: usize = crate::limits::FILTER_DEPTH;
    #[pymodule_export]
    const DEBUG_BUILD: bool = cfg!(debug_assertions);
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init() {
        crate::interrupt::set_handler(|| {
            Ok(Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()))?)
        });
    }
}
