//! The entries of Parquet files that others wrote. They claim only what the footers prove.

use std::sync::Arc;

use bytes::Bytes;
use parquet::file::metadata::ParquetMetaData;

use super::derived::{Derived, TargetSpec};
use super::file::in_file;
use super::metrics::{Leaf, Measured, MetricsModes, leaves_of, split_offsets};
use super::parquet::{Layout, Layouts, decode_footer, footer_bytes};
use super::schema::{Field, Kind, MappedField};
use crate::commit::new_files::{NewFile, NewFiles};
use crate::expr::comparison::Interval;
use crate::io::{FileRef, Source};
use crate::spec::datum::Datum;
use crate::spec::fields::content;
use crate::{Error, Result, interrupt, parallel};

/// Enough for the footers of most small files.
const END_BYTES: u64 = 8 << 10;

/// A file's last bytes, with all of its footer, or its local path.
pub struct FileEnd {
    pub location: String,
    pub source: Source,
    /// The whole file's size. It is known only for a file that is not local.
    pub size: u64,
}

pub struct Describer {
    fields: Vec<Field>,
    mapping: Vec<MappedField>,
    spec: TargetSpec,
    derived: Vec<Derived>,
    modes: MetricsModes,
    layouts: Layouts,
    /// One for each schema that has passed its check.
    checked: Vec<Arc<Layout>>,
    pub files: NewFiles,
}

impl Describer {
    pub fn new(
        fields: Vec<Field>,
        mapping: Vec<MappedField>,
        spec: TargetSpec,
        modes: MetricsModes,
    ) -> Self {
        let derived = spec.terms.iter().map(|it| Derived::new(*it, &fields)).collect();
        let files = NewFiles::new(spec.id, &spec.fields);
        Self {
            fields,
            mapping,
            spec,
            derived,
            modes,
            layouts: Layouts::default(),
            checked: Vec::new(),
            files,
        }
    }

    /// `check` gets the end of the first file with each schema, and may refuse it.
    pub fn add(&mut self, ends: &[FileEnd], check: impl Fn(&[u8]) -> Result<()>) -> Result<()> {
        interrupt::check()?;
        let threads = parallel::threads().min(ends.len() / 8);
        let described = parallel::map(ends.iter(), threads, |(), end| {
            in_file(&end.location, || {
                let (bytes, size) = end.load()?;
                let footer = decode_footer(&bytes, true)?;
                let layout = self.layouts.of(footer.file_metadata(), Some(&self.mapping))?;
                let file = self.entry(&end.location, size, &footer, &layout);
                Ok((bytes, layout, file.map_err(|it| it.in_file(&end.location))))
            })
        });
        for outcome in described {
            let (bytes, layout, file) = outcome?;
            if !self.checked.iter().rev().any(|it| it.fields == layout.fields) {
                check(&bytes)?;
                self.checked.push(layout);
            }
            self.files.add(&file?)?;
        }
        Ok(())
    }

    fn entry(
        &self,
        path: &str,
        size: u64,
        footer: &ParquetMetaData,
        layout: &Layout,
    ) -> Result<NewFile> {
        let groups = footer.row_groups();
        let leaves = leaves_of(&layout.stored, &self.fields);
        if let Some(name) = layout.stored.first_unknown() {
            let reason =
                "the table's schema.name-mapping.default lacks it, so it would read as null";
            return Err(Error::invalid(reason).in_field(name));
        }
        let overflows =
            |leaf: &&Leaf| groups.iter().any(|it| leaf.overflows(it.column(leaf.position)));
        if let Some(Leaf { id, kind, .. }) = leaves.iter().find(overflows) {
            return Err(Error::invalid(format_args!(
                "a value of field {id} is too large for {kind}"
            )));
        }
        let measure = |leaf: &Leaf| leaf.measure(groups.iter().map(|it| it.column(leaf.position)));
        let measured: Vec<_> = leaves.iter().zip(leaves.iter().map(measure)).collect();
        let values = self.derived.iter().zip(&self.spec.fields).map(|(derived, field)| {
            let own = measured.iter().find(|(leaf, _)| leaf.id == derived.source.id);
            partition_value(derived, own.map(|it| &it.1), &field.name)
        });
        Ok(NewFile {
            content: content::DATA,
            path: path.into(),
            format: "PARQUET",
            partition: self.spec.partition(values)?,
            records: groups.iter().map(|it| it.num_rows()).fold(0, i64::saturating_add),
            size: size as i64,
            metrics: Some(
                measured.iter().map(|(leaf, it)| leaf.metrics(it, &self.modes)).collect(),
            ),
            split_offsets: Some(split_offsets(groups)),
            ..NewFile::default()
        })
    }
}

impl FileEnd {
    fn load(&self) -> Result<(Bytes, u64)> {
        let size = match &self.source {
            Source::Local(path) => std::fs::metadata(path)?.len(),
            Source::Bytes(bytes) => return Ok((bytes.clone(), self.size)),
        };
        let last = |bytes: u64| {
            self.source.load(&FileRef {
                range: Some(size.saturating_sub(bytes)..size),
                ..FileRef::default()
            })
        };
        let bytes = last(END_BYTES)?;
        match footer_bytes(&bytes)? {
            needed if needed > bytes.len() => Ok((last(needed as u64)?, size)),
            _ => Ok((bytes, size)),
        }
    }
}

/// The one value that all rows have. The messages begin as PyIceberg's do.
fn partition_value<'a>(
    derived: &'a Derived,
    column: Option<&Measured<'a>>,
    name: &str,
) -> Result<Option<Datum<'a>>> {
    let refuse = |reason: std::fmt::Arguments| {
        Err(Error::invalid(format_args!(
            "Cannot infer partition value from parquet metadata {reason}"
        )))
    };
    let unproved = |what: &str| refuse(format_args!("for Partition Field: {name}, as {what}"));
    let (Kind::Primitive(kind), false) = (derived.source.kind, derived.is_always_null()) else {
        return Ok(None);
    };
    let Some(Measured { nulls, nans, bounds, .. }) = column else {
        return derived.of(derived.source.initial_default.as_deref().and_then(|it| kind.bound(it)));
    };
    match (bounds, nulls, nans) {
        (None, _, Some(0)) => Ok(None),
        (None, Some(0), _) => Ok(Some(Datum::Double(f64::NAN))),
        (Some(Interval { lower: Some(lower), upper: Some(upper) }), Some(0), Some(0)) => {
            let first = derived.of(Some(*lower))?;
            let last = derived.of(Some(*upper))?;
            match first.zip(last) {
                _ if lower != upper && !derived.transform.keeps_order() => {
                    refuse(format_args!("for a non-linear Partition Field: {name}"))
                }
                Some((first, last)) if first.total_cmp(last).is_ne() => refuse(format_args!(
                    "as there are more than one partition values for Partition Field: {name}. \
                     lower_value={first}, upper_value={last}"
                )),
                _ => Ok(first),
            }
        }
        (_, Some(1..), _) => unproved("its column has both nulls and values"),
        (_, Some(0), None | Some(1..)) => unproved("its column may have NaN beside other values"),
        _ => unproved("a row group has no statistics for its column"),
    }
}
