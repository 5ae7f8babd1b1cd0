//! Python's arguments in Rust's terms. `_bridge/types.py` has the other side of each struct.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyType;

use crate::Error;
use crate::avro::codec::Codec;
use crate::avro::container::Marker;
use crate::avro::writer::Framer;
use crate::commit::drop::Removal;
use crate::data::derived::{TargetSpec, Term};
use crate::data::metrics::{MetricsMode, MetricsModes};
use crate::data::reader::Pace;
use crate::data::schema::{Field, Kind, MappedField};
use crate::data::task::{DataFile, DeleteFile, DeleteSet};
use crate::data::upsert::Fate;
use crate::data::writer::{self, Holder, ParquetSettings, SortField};
use crate::expr::column_test::Derivation;
use crate::expr::comparison::Operator;
use crate::expr::predicate::Connective;
use crate::inspect::files::Retention;
use crate::inspect::metrics::TableColumn;
use crate::io::{FileRef, Source};
use crate::maintain::compaction::Rules;
use crate::read::request::{Request, Statuses};
use crate::read::waves::Job;
use crate::scan::Paths;
use crate::scan::reads::Purpose;
use crate::spec::fields::{FileKind, ManifestContent, status};
use crate::spec::inheritance::Inheritance;
use crate::spec::partition::{PartitionField, PartitionSpec, Partitioning};
use crate::spec::transform::Transform;
use crate::spec::types::Primitive;
use crate::write::format::Format;
use crate::write::list::ListHeader;
use crate::write::manifest::{Settings, SpecHeader};

/// Declares a struct that Python passes, field for field, in place of one of the core's.
macro_rules! mirror {
    ($core:ty { $($field:ident: $kind:ty),+ $(,)? } $(without $($absent:ident),+)?) => {
        impl<'py> FromPyObject<'_, 'py> for $core {
            type Error = PyErr;

            fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
                Ok(Self { $($($absent: None,)+)? $($field: object.getattr(intern!(object.py(), stringify!($field)))?.extract::<$kind>()?.into()),+ })
            }
        }
    };
}

/// Declares the Python spelling of an enum's variants.
macro_rules! spelled {
    ($core:ty { $($name:literal => $variant:expr),+ $(,)? }) => {
        impl<'py> FromPyObject<'_, 'py> for $core {
            type Error = PyErr;

            fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
                match object.extract::<&str>()? {
                    $($name => Ok($variant),)+
                    other => Err(PyValueError::new_err(format!("{other} is no {}", stringify!($core)))),
                }
            }
        }
    };
}

mirror!(PartitionField { id: Option<i32>, name: String, kind: Primitive });
mirror!(PartitionSpec { fields: Vec<PartitionField>, table_positions: Vec<usize>, is_unpartitioned: bool });
mirror!(Partitioning { specs: HashMap<i32, PartitionSpec>, fields: Vec<PartitionField> });
mirror!(TableColumn { id: i32, kind: Primitive });
mirror!(Inheritance {
    length: Option<i64>,
    spec_id: Option<i32>,
    sequence_number: i64,
    added_snapshot_id: Option<i64>,
    first_row_id: Option<i64>,
    entries: i64,
});

mirror!(Format { kind: FileKind, version: u8, content: ManifestContent, partition: Vec<PartitionField> });
mirror!(Framer { codec: Codec, marker: Marker });
mirror!(Settings { version: u8, framer: Framer, snapshot_id: i64, target_bytes: u64, data_sequence_number: Option<i64> });
mirror!(SpecHeader { fields: Vec<PartitionField>, spec_json: String, schema_json: String, schema_id: i32 });
mirror!(ListHeader { parent_snapshot_id: Option<i64>, sequence_number: i64, first_row_id: Option<i64> });
mirror!(Removal {
    paths: PathSet,
    holders: PathSet,
    cleared: PathSet,
    marked: PathSet,
    sweeps_deletes: bool
});

mirror!(MappedField { id: Option<i32>, names: Vec<String>, children: Vec<MappedField> });
mirror!(Field {
    id: i32,
    name: String,
    is_required: bool,
    doc: Option<String>,
    kind: Kind,
    children: Vec<Field>,
    initial_default: Option<Vec<u8>>,
    as_dictionary: bool,
});
mirror!(DataFile {
    path: String,
    format: String,
    size: Option<i64>,
    records: Option<i64>,
    sequence_number: i64,
    first_row_id: Option<i64>,
    constants: Vec<(i32, Vec<u8>)>,
    must_filter: bool,
    position_deletes: Vec<usize>,
    equality_scopes: Vec<usize>,
} without origin, marked);
mirror!(DeleteFile {
    path: String,
    format: String,
    records: Option<i64>,
    sequence_number: i64,
    offset: Option<i64>,
    size: Option<i64>,
    equality_ids: Vec<i32>,
});
mirror!(DeleteSet { files: Vec<DeleteFile>, scopes: Vec<Vec<usize>> });

mirror!(Rules { target_bytes: u64, spec_id: i32, takes_all: bool, lists_files: bool });
mirror!(Derivation { transform: Transform, source: Primitive });
mirror!(Term { source_id: i32, transform: Transform });
mirror!(TargetSpec { id: i32, fields: Vec<PartitionField>, terms: Vec<Term> });
mirror!(SortField { term: Term, is_descending: bool, has_nulls_first: bool });
mirror!(ParquetSettings {
    codec: writer::Codec,
    level: Option<i32>,
    group_rows: usize,
    group_bytes: usize,
    page_rows: usize,
    page_bytes: usize,
    dictionary_bytes: usize,
    bloom_filters: HashMap<i32, f64>,
    bloom_filter_bytes: usize,
    metrics: MetricsModes,
});
mirror!(writer::Settings {
    fields: Vec<Field>,
    spec: TargetSpec,
    order: Vec<SortField>,
    order_id: Option<i32>,
    file_bytes: u64,
    held_bytes: usize,
    parquet: ParquetSettings,
});

spelled!(Holder { "caller" => Self::Caller, "writer" => Self::Writer });
spelled!(writer::Codec {
    "uncompressed" => Self::Uncompressed,
    "snappy" => Self::Snappy,
    "gzip" => Self::Gzip,
    "brotli" => Self::Brotli,
    "lz4" => Self::Lz4,
    "zstd" => Self::Zstd,
});
spelled!(Pace { "all" => Self::All, "piped" => Self::Piped, "stream" => Self::Stream });
spelled!(Fate { "inserted" => Self::Inserted, "updated" => Self::Updated });
spelled!(Purpose { "rows" => Self::Rows, "count" => Self::Count, "delete" => Self::Delete, "change" => Self::Change });
spelled!(FileKind { "manifest" => Self::Manifest, "list" => Self::List });
spelled!(ManifestContent { "data" => Self::Data, "deletes" => Self::Deletes });
// Table properties and Avro headers name some codecs differently.
spelled!(Codec {
    "uncompressed" => Self::Null,
    "null" => Self::Null,
    "gzip" => Self::Deflate,
    "deflate" => Self::Deflate,
    "zstd" => Self::Zstandard,
    "zstandard" => Self::Zstandard,
    "snappy" => Self::Snappy,
    "bzip2" => Self::Bzip2,
});
spelled!(Statuses {
    "all" => Self::All,
    "live" => Self::Live,
    "added" => Self::Only(status::ADDED),
    "deleted" => Self::Only(status::DELETED),
});
spelled!(Retention { "streamed" => Self::Streamed, "kept" => Self::Kept });
spelled!(Connective { "and" => Self::And, "or" => Self::Or });
spelled!(Operator {
    "<" => Self::Less,
    "<=" => Self::LessOrEqual,
    ">" => Self::Greater,
    ">=" => Self::GreaterOrEqual,
    "in" => Self::In,
    "not in" => Self::NotIn,
    "starts with" => Self::StartsWith,
    "not starts with" => Self::NotStartsWith,
});

impl<'py> FromPyObject<'_, 'py> for Transform {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let name = object.extract::<&str>()?;
        Self::named(name)
            .ok_or_else(|| PyValueError::new_err(format!("the transform {name} is not known")))
    }
}

/// By its name, or for `truncate` by its length.
impl<'py> FromPyObject<'_, 'py> for MetricsMode {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(match object.extract::<&str>() {
            Ok("none") => Self::Nothing,
            Ok("counts") => Self::Counts,
            Ok("full") => Self::Full,
            _ => Self::Truncate(object.extract()?),
        })
    }
}

#[derive(FromPyObject)]
struct ValueType {
    name: String,
    length: usize,
    precision: i64,
    scale: i64,
}

impl<'py> FromPyObject<'_, 'py> for Primitive {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let ValueType { name, length, precision, scale } = object.extract()?;
        let kind = match name.as_str() {
            "fixed" => Some(Self::Fixed(length)),
            "decimal" => Self::decimal(precision, scale),
            plain => Self::named(plain),
        };
        Ok(kind
            .ok_or_else(|| Error::unsupported(format_args!("the type {name} is not supported")))?)
    }
}

impl<'py> FromPyObject<'_, 'py> for Kind {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(match object.extract::<ValueType>()?.name.as_str() {
            "struct" => Self::Struct,
            "list" => Self::List,
            "map" => Self::Map,
            _ => Self::Primitive(object.extract()?),
        })
    }
}

/// Paths that stay in Rust, however many they are.
#[pyclass(frozen, from_py_object, module = "floeberg._native")]
#[derive(Clone)]
pub struct PathSet(pub Arc<Paths>);

#[pymethods]
impl PathSet {
    #[new]
    fn new(paths: Vec<String>) -> Self {
        Self(Arc::new(paths.into_iter().map(|path| path.into_bytes().into()).collect()))
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __sub__(&self, other: &Self) -> Self {
        Paths::from_iter(self.0.difference(&other.0).cloned()).into()
    }

    fn __or__(&self, other: &Self) -> Self {
        Paths::from_iter(self.0.union(&other.0).cloned()).into()
    }

    fn sorted(&self) -> Vec<String> {
        let mut paths = Vec::from_iter(self.0.iter().map(|it| String::from_utf8_lossy(it).into()));
        paths.sort_unstable();
        paths
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> (Bound<'py, PyType>, (Vec<String>,)) {
        (this.get_type(), (this.get().sorted(),))
    }
}

impl From<Paths> for PathSet {
    fn from(paths: Paths) -> Self {
        Self(Arc::new(paths))
    }
}

impl From<PathSet> for Arc<Paths> {
    fn from(paths: PathSet) -> Self {
        paths.0
    }
}

/// A file that Python has read.
#[derive(FromPyObject)]
pub struct LoadedFile {
    location: String,
    data: PyBackedBytes,
}

impl LoadedFile {
    pub fn job(self, inheritance: Option<Inheritance>, request: Request) -> Job {
        let source = Source::Bytes(Bytes::from_owner(self.data));
        Job {
            cache_slot: None,
            file: FileRef::at(self.location),
            source,
            inheritance,
            request: Arc::new(request),
        }
    }
}
