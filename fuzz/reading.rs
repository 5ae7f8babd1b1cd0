//! What the targets share. Any input may give an error; none may panic, hang or exhaust memory.

use std::sync::Arc;

use floeberg::avro::codec::Codec;
use floeberg::avro::writer::{ContainerWriter, put_bytes, put_long};
use floeberg::io::Source;
use floeberg::read::request::{Projection, Request, Statuses};
use floeberg::read::waves::{Job, Reader};
use floeberg::spec::fields::{FieldSet, entry};
use floeberg::spec::inheritance::Inheritance;

/// A sound container around any schema and one block of any bytes.
pub fn container(schema: &str, records: u8, block: &[u8]) -> Vec<u8> {
    let mut file =
        ContainerWriter::new(schema, &[], Codec::Null, [0; 16]).unwrap().finish().unwrap();
    put_long(&mut file, records.into());
    put_bytes(&mut file, block);
    file.extend([0; 16]);
    file
}

/// Reads a file as a list, and as a manifest in each way, and checks what comes out.
pub fn read(file: &[u8]) {
    let few = FieldSet::of([entry::FILE_PATH, entry::PARTITION, entry::FIRST_ROW_ID]);
    let entries =
        |columns, spec| Request::entries(Projection::entries(columns, spec), Statuses::Live);
    let probe =
        Projection { statistics: Some(vec![1, 2]), ..Projection::entries(FieldSet::ALL, None) };
    let probed = Request { probe: Some(probe.into()), ..entries(FieldSet::ALL, None) };
    let full = rows(file, entries(FieldSet::ALL, None), FieldSet::ALL);
    let others =
        [rows(file, entries(few, Some(vec![1001, 1000])), few), rows(file, probed, FieldSet::ALL)];
    rows(file, Request::list(FieldSet::ALL), FieldSet::ALL);
    // What decodes must also skip, and to the same place.
    assert!(full.is_none() || others == [full; 2]);
}

fn rows(file: &[u8], request: Request, columns: FieldSet) -> Option<usize> {
    let is_list = request.projection.kind == floeberg::spec::fields::FileKind::List;
    let inheritance =
        Inheritance { first_row_id: Some(5), spec_id: Some(1), ..Inheritance::default() };
    let source = Source::Bytes(file.to_vec().into());
    let job = Job {
        cache_slot: None,
        file: floeberg::io::FileRef::default(),
        source,
        inheritance: (!is_list).then_some(inheritance),
        request: Arc::new(request),
    };
    let mut count = 0;
    for batch in job.layout(columns, 2000).ok()?.stream(Reader::of(job)) {
        let batch = batch
            .inspect_err(|error| {
                assert!(!matches!(error.cause(), floeberg::Cause::Invalid(_)), "{error}")
            })
            .ok()?;
        batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
        count += batch.num_rows();
    }
    Some(count)
}
