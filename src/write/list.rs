//! Rows to a manifest list.

use super::format::Format;
use super::manifest::{Settings, UNASSIGNED};
use crate::Result;
use crate::avro::writer::ContainerWriter;
use crate::columns::column::{Column, Values};
use crate::read::list::ManifestFile;
use crate::spec::fields::manifest_file;

/// The snapshot that a list is written for.
pub struct ListHeader {
    pub parent_snapshot_id: Option<i64>,
    pub sequence_number: i64,
    /// From V3 on.
    pub first_row_id: Option<i64>,
}

pub struct NewList {
    pub bytes: Vec<u8>,
    /// The count of row ids that it gives out.
    pub added_rows: i64,
}

pub fn write_list(
    settings: Settings,
    header: &ListHeader,
    manifests: &[ManifestFile],
) -> Result<NewList> {
    let Settings { version, framer, snapshot_id, .. } = settings;
    let parent = header.parent_snapshot_id.map_or("null".into(), |id| id.to_string());
    let mut metadata = vec![("parent-snapshot-id".to_owned(), parent)];
    for (key, value) in [
        ("snapshot-id", Some(snapshot_id)),
        ("format-version", Some(version.into())),
        ("sequence-number", (version > 1).then_some(header.sequence_number)),
        ("first-row-id", header.first_row_id),
    ] {
        metadata.extend(value.map(|value| (key.into(), value.to_string())));
    }
    let format = Format::of_list(version);
    let mut writer =
        ContainerWriter::new(&format.avro_schema()?, &metadata, framer.codec, framer.marker)?;
    let sequence_number = Column::from(Values::Long(vec![header.sequence_number]));
    let mut next_row_id = Column::from(Values::Long(vec![0]));
    let mut added_rows = 0_i64;
    for manifest in manifests {
        let lacks_row_ids =
            !manifest.holds_deletes() && manifest.inheritance.first_row_id.is_none();
        let first_row_id = header.first_row_id.filter(|_| lacks_row_ids);
        if let Some(first) = first_row_id {
            next_row_id.set_long(0, first.saturating_add(added_rows));
            for count in [manifest_file::ADDED_ROWS, manifest_file::EXISTING_ROWS] {
                added_rows = added_rows.saturating_add(manifest.long(count).unwrap_or(0).max(0));
            }
        }
        let is_new = manifest.inheritance.added_snapshot_id == Some(snapshot_id);
        let cell = |position| match position {
            manifest_file::SEQUENCE_NUMBER | manifest_file::MIN_SEQUENCE_NUMBER
                if is_new && manifest.long(position) == Some(UNASSIGNED) =>
            {
                (&sequence_number, 0)
            }
            manifest_file::FIRST_ROW_ID if first_row_id.is_some() => (&next_row_id, 0),
            _ => (&manifest.rows[position], manifest.row),
        };
        writer
            .append(|out| format.encode(out, cell))
            .map_err(|e| e.in_file(manifest.location()))?;
    }
    Ok(NewList { bytes: writer.finish()?, added_rows })
}
