//! Writes deletion vectors and position-delete files, one for each data file.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use roaring::RoaringTreemap;
use serde_json::json;

use super::positions::encode_vector;
use crate::commit::new_files::{NewFile, NewFiles};
use crate::data::derived::TargetSpec;
use crate::data::metrics::MetricsMode;
use crate::data::schema::{Field, reserved};
use crate::data::task::DataFile;
use crate::data::writer::{Destination, Holder, ParquetSettings, Settings, Writer};
use crate::io::Source;
use crate::spec::fields::content;
use crate::spec::types::Primitive;
use crate::{Error, Result};

const PUFFIN_MAGIC: &[u8] = b"PFA1";

/// Each row repeats its path, so positions are given to the writer in portions.
const POSITIONS_PER_BATCH: usize = 1 << 16;
const HELD_BYTES: usize = 64 << 20;

pub struct Deleted<'a> {
    pub file: &'a DataFile,
    pub positions: RoaringTreemap,
}

/// All share one Puffin file.
pub fn write_vectors<'a>(
    all: impl Iterator<Item = Deleted<'a>>,
    to: &dyn Destination,
) -> Result<Vec<NewFiles>> {
    let mut bytes = PUFFIN_MAGIC.to_vec();
    let mut vectors = Vec::new();
    for Deleted { file, positions } in all {
        let start = bytes.len() as i64;
        let records = positions.len() as i64;
        encode_vector(&positions, &mut bytes)?;
        vectors.push((file, records, start..bytes.len() as i64));
    }
    if vectors.is_empty() {
        return Ok(Vec::new());
    }
    let blobs = vectors.iter().map(|(file, records, blob)| {
        json!({
            "type": "deletion-vector-v1", "fields": [reserved::POSITION],
            "snapshot-id": -1, "sequence-number": -1,
            "offset": blob.start, "length": blob.end - blob.start,
            "properties": {"referenced-data-file": file.path, "cardinality": records.to_string()},
        })
    });
    let created_by = concat!("floeberg ", env!("CARGO_PKG_VERSION"));
    let footer = json!({"blobs": Vec::from_iter(blobs), "properties": {"created-by": created_by}});
    let footer = footer.to_string().into_bytes();
    let flags = [0; 4];
    for part in [PUFFIN_MAGIC, &footer, &(footer.len() as u32).to_le_bytes(), &flags, PUFFIN_MAGIC]
    {
        bytes.extend(part);
    }
    let path = to.new_file(&[], &Default::default())?.location;
    let size = bytes.len() as i64;
    to.upload(&path, Source::Bytes(bytes.into()))?;
    let mut entries = Vec::new();
    for (file, records, blob) in vectors {
        let path = path.clone();
        let referenced_data_file = Some(file.path.clone());
        let entry = NewFile {
            path,
            format: "PUFFIN",
            records,
            size,
            referenced_data_file,
            blob: Some(blob),
            ..NewFile::default()
        };
        add_entry(&mut entries, entry, file)?;
    }
    Ok(entries)
}

/// Readers tell by its bounds that such a file is for one data file.
pub fn write_position_files<'a>(
    all: impl Iterator<Item = Deleted<'a>>,
    parquet: ParquetSettings,
    to: &dyn Destination,
) -> Result<Vec<NewFiles>> {
    let fields = vec![
        Field::required(reserved::DELETED_FILE, "file_path", Primitive::String),
        Field::required(reserved::DELETED_POSITION, "pos", Primitive::Long),
    ];
    let metrics = fields.iter().map(|it| (it.id, MetricsMode::Full)).collect();
    let mut writer = Writer::new(Settings {
        fields,
        spec: TargetSpec::default(),
        order: Vec::new(),
        order_id: None,
        file_bytes: u64::MAX,
        held_bytes: HELD_BYTES,
        parquet: ParquetSettings { metrics, ..parquet },
    })?;
    let mut entries = Vec::new();
    for Deleted { file, positions } in all {
        let mut positions = positions.iter();
        while let some @ [_, ..] = &Vec::from_iter(positions.by_ref().take(POSITIONS_PER_BATCH))[..]
        {
            let paths: ArrayRef = Arc::new(StringArray::new_repeated(&file.path, some.len()));
            let some: ArrayRef =
                Arc::new(Int64Array::from_iter_values(some.iter().map(|it| *it as i64)));
            writer.write(
                &[RecordBatch::try_from_iter([("file_path", paths), ("pos", some)])?],
                Holder::Writer,
                to,
            )?;
        }
        writer.take_files(to)?.into_iter().try_for_each(|it| add_entry(&mut entries, it, file))?;
    }
    Ok(entries)
}

/// A delete has the spec and the partition of its data file.
fn add_entry(entries: &mut Vec<NewFiles>, entry: NewFile, file: &DataFile) -> Result<()> {
    let origin =
        file.origin.as_ref().ok_or_else(|| Error::invalid("it was not planned for a change"))?;
    let spec_id = origin.manifest.spec_id();
    let fields = &origin.manifest.partition;
    let same =
        entries.iter().position(|it| it.file.spec_id() == spec_id && it.file.partition == *fields);
    let at = same.unwrap_or(entries.len());
    if same.is_none() {
        entries.push(NewFiles::new(spec_id, fields));
    }
    entries[at].add(&NewFile {
        content: content::POSITION_DELETES,
        partition: origin.partition.clone(),
        ..entry
    })
}
