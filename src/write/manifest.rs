//! Batches of entries to manifests and their list rows.
//!
//! Entries become compressed blocks on all threads. A manifest is then a header and some blocks.

use std::sync::Arc;

use super::format::Format;
use super::tally::Tally;
use crate::avro::codec::Compressor;
use crate::avro::writer::{BLOCK_BYTES, Framer};
use crate::columns::batch::{Batch, FileInfo};
use crate::columns::column::{Column, Frame, Values};
use crate::columns::stream::extend_promoted;
use crate::read::list::ManifestFile;
use crate::spec::datum::Datum;
use crate::spec::fields::{FileKind, ManifestContent, entry, status};
use crate::spec::partition::PartitionField;
use crate::spec::types::Primitive;
use crate::{Result, parallel};

/// A new manifest's sequence numbers, until its list is written.
pub const UNASSIGNED: i64 = -1;

/// About a millisecond or two of work, for entries of a dozen columns.
const BYTES_PER_TASK: usize = 512 << 10;

/// What all of a commit's files have in common.
#[derive(Clone, Copy)]
pub struct Settings {
    pub version: u8,
    pub framer: Framer,
    pub snapshot_id: i64,
    pub target_bytes: u64,
    /// The added files' sequence number, if it is not the snapshot's own.
    pub data_sequence_number: Option<i64>,
}

/// What a manifest's header says of its partition spec.
pub struct SpecHeader {
    /// An opaque field is written as the entries have it.
    pub fields: Vec<PartitionField>,
    pub spec_json: String,
    /// A schema that has the spec's source columns.
    pub schema_json: String,
    pub schema_id: i32,
}

/// An entry of some batches, and the status that it is written with.
#[derive(Clone, Copy)]
pub struct Placed {
    pub batch: usize,
    pub row: usize,
    pub status: i64,
}

/// The form of the manifests of one spec and content.
pub struct Template {
    settings: Settings,
    spec_id: i32,
    format: Format,
    header: Vec<u8>,
}

pub struct Block {
    framed: Vec<u8>,
    tally: Tally,
}

impl Template {
    pub fn new(
        settings: Settings,
        spec: &SpecHeader,
        content: ManifestContent,
        sample: &FileInfo,
    ) -> Result<Self> {
        let mut partition = spec.fields.clone();
        for (field, stored) in partition.iter_mut().zip(&*sample.partition) {
            if matches!(field.kind, Primitive::Opaque | Primitive::Unknown) {
                field.kind = stored.kind;
            }
        }
        let format =
            Format { kind: FileKind::Manifest, version: settings.version, content, partition };
        let content = if content == ManifestContent::Data { "data" } else { "deletes" };
        let metadata = [
            ("schema", spec.schema_json.clone()),
            ("schema-id", spec.schema_id.to_string()),
            ("partition-spec", spec.spec_json.clone()),
            ("partition-spec-id", sample.spec_id().to_string()),
            ("format-version", settings.version.to_string()),
            ("content", content.to_owned()),
        ];
        let header = settings
            .framer
            .header(&format.avro_schema()?, &metadata.map(|(key, value)| (key.into(), value)))?;
        Ok(Self { settings, spec_id: sample.spec_id(), format, header })
    }

    /// Gives a batch's partition values the types that are written. They may have been promoted.
    pub fn conform(&self, batch: &mut Batch) -> Result<()> {
        let fields = self.format.partition.iter().zip(&*batch.file.partition);
        let count = batch.rows.count;
        let Values::Struct(partition) = &mut batch.rows[entry::PARTITION].values else {
            return Ok(());
        };
        for ((field, stored), values) in fields.zip(&mut partition.columns) {
            if field.kind != stored.kind {
                let mut promoted = Column::of(field.kind);
                extend_promoted(&mut promoted, field, values, stored.kind, 0..count)?;
                *values = promoted;
            }
        }
        Ok(())
    }

    fn blocks(
        &self,
        compressor: &mut Compressor,
        batches: &[Batch],
        entries: &[Placed],
    ) -> Result<Vec<Block>> {
        let Settings { framer, snapshot_id, target_bytes, data_sequence_number, .. } =
            self.settings;
        let kept_number = Column::from(Values::Long(Vec::from_iter(data_sequence_number)));
        let statuses = Column::from(Values::Int(vec![0, 1, 2]));
        let own_id = Column::from(Values::Long(vec![snapshot_id]));
        let absent = Column::default();
        let block_bytes = BLOCK_BYTES.min(target_bytes as usize / 4);
        let mut blocks = Vec::new();
        let mut data = Vec::with_capacity(2 * BLOCK_BYTES);
        let mut entries = entries.iter().peekable();
        while entries.peek().is_some() {
            let mut tally = Tally::new(&self.format.partition);
            let mut records = 0;
            data.clear();
            while let Some(&Placed { batch, row, status }) =
                entries.next_if(|_| data.len() <= block_bytes)
            {
                let Batch { rows, file } = &batches[batch];
                let cell = |position| match position {
                    entry::STATUS => (&statuses, status as usize),
                    entry::SNAPSHOT_ID if status != status::EXISTING => (&own_id, 0),
                    entry::SEQUENCE_NUMBER
                        if status == status::ADDED && data_sequence_number.is_some() =>
                    {
                        (&kept_number, 0)
                    }
                    // They are inherited from the list, which a retry writes anew.
                    entry::SEQUENCE_NUMBER | entry::FILE_SEQUENCE_NUMBER | entry::FIRST_ROW_ID
                        if status == status::ADDED =>
                    {
                        (&absent, 0)
                    }
                    _ => (&rows[position], row),
                };
                self.format
                    .encode(&mut data, cell)
                    .map_err(|error| error.in_file(&file.location))?;
                tally.add(cell);
                records += 1;
            }
            blocks.push(Block { framed: framer.block(compressor, records, &data)?, tally });
        }
        Ok(blocks)
    }
}

/// The blocks of each group of entries. The batches [conform](Template::conform) to its template.
pub fn encode(batches: &[Batch], groups: &[(&Template, &[Placed])]) -> Result<Vec<Vec<Block>>> {
    let (bytes, rows) = batches
        .iter()
        .fold((0, 1), |(bytes, rows), it| (bytes + it.rows.size(), rows + it.rows.count));
    let row_bytes = bytes / rows + 1;
    let tasks = groups.iter().enumerate().flat_map(|(group, (template, entries))| {
        entries.chunks(BYTES_PER_TASK / row_bytes + 1).map(move |part| (group, *template, part))
    });
    let threads = parallel::threads_for(tasks.clone().map(|(.., part)| part.len() * row_bytes));
    let encoded = parallel::map(tasks, threads, |compressor, (group, template, part)| {
        (group, template.blocks(compressor, batches, part))
    });
    let mut blocks: Vec<Vec<_>> = groups.iter().map(|_| Vec::new()).collect();
    for (group, part) in encoded {
        blocks[group].extend(part?);
    }
    Ok(blocks)
}

/// A manifest in memory.
pub struct NewManifest {
    pub template: Arc<Template>,
    pub bytes: Vec<u8>,
    tally: Tally,
}

impl NewManifest {
    pub fn new(template: Arc<Template>) -> Self {
        Self {
            bytes: template.header.clone(),
            tally: Tally::new(&template.format.partition),
            template,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tally.is_empty()
    }

    /// Adds a block. On reaching the target size it hands itself over, and starts again.
    pub fn push(&mut self, block: &Block) -> Option<Self> {
        self.bytes.extend(&block.framed);
        self.tally.absorb(&block.tally);
        let is_full = self.bytes.len() as u64 >= self.template.settings.target_bytes;
        is_full.then(|| std::mem::replace(self, Self::new(self.template.clone())))
    }

    pub fn list_row(&self, location: &str) -> Result<ManifestFile> {
        use crate::spec::fields::manifest_file::*;
        let (Template { settings, spec_id, format, .. }, tally) = (&*self.template, &self.tally);
        let [existing_files, added_files, deleted_files] = tally.files;
        let [existing_rows, added_rows, deleted_rows] = tally.records;
        let mut row = Frame::new(FIELDS.iter().map(|field| Column::shaped(field.shape)));
        for (position, value) in [
            (LENGTH, self.bytes.len() as i64),
            (SPEC_ID, (*spec_id).into()),
            (CONTENT, format.content as i64),
            (SEQUENCE_NUMBER, UNASSIGNED),
            (MIN_SEQUENCE_NUMBER, tally.min_sequence_number.unwrap_or(UNASSIGNED)),
            (ADDED_SNAPSHOT_ID, settings.snapshot_id),
            (ADDED_FILES, added_files),
            (EXISTING_FILES, existing_files),
            (DELETED_FILES, deleted_files),
            (ADDED_ROWS, added_rows),
            (EXISTING_ROWS, existing_rows),
            (DELETED_ROWS, deleted_rows),
        ] {
            row[position].push(Some(Datum::Long(value)))?;
        }
        row[PATH].push(Some(Datum::Bytes(location.as_bytes())))?;
        row[PARTITIONS] = tally.summaries()?;
        row[KEY_METADATA].push(None)?;
        row[FIRST_ROW_ID].push(None)?;
        row.count = 1;
        Ok(ManifestFile::new(Arc::new(row), 0))
    }
}
