//! Manifests to Arrow on one thread, beside arrow-avro and the `iceberg` crate.
//!
//! `FLOEBERG_SHAPES` lists `name=folder` pairs, one on each line. `make bench` sets it.
#![allow(clippy::unwrap_used, clippy::expect_used)]

use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use bytes::Bytes;
use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use floeberg::columns::stream::DEFAULT_BATCH_BYTES;
use floeberg::io::Source;
use floeberg::read::request::{Projection, Request, Statuses};
use floeberg::read::waves::{Job, Reader};
use floeberg::spec::fields::FieldSet;

/// The extension's allocator, for all three.
#[cfg(not(feature = "python"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn with_floeberg(file: &Bytes) -> Vec<RecordBatch> {
    let request =
        Arc::new(Request::entries(Projection::entries(FieldSet::ALL, None), Statuses::All));
    let job = Job {
        cache_slot: None,
        file: floeberg::io::FileRef::default(),
        source: Source::Bytes(file.clone()),
        inheritance: None,
        request,
    };
    let layout = job.layout(FieldSet::ALL, DEFAULT_BATCH_BYTES).unwrap();
    layout.stream(Reader::of(job)).map(Result::unwrap).collect()
}

fn with_arrow_avro(file: &Bytes) -> Vec<RecordBatch> {
    arrow_avro::reader::ReaderBuilder::new().build(&file[..]).unwrap().map(Result::unwrap).collect()
}

fn with_iceberg(file: &Bytes) -> iceberg::spec::Manifest {
    iceberg::spec::Manifest::parse_avro(file).unwrap()
}

fn paths(batches: Vec<RecordBatch>) -> Vec<String> {
    use arrow_array::cast::AsArray;
    let column = |batch: &RecordBatch| {
        batch["data_file"].as_struct()["file_path"].as_string::<i32>().clone()
    };
    batches
        .iter()
        .flat_map(|batch| column(batch).iter().flatten().map(String::from).collect::<Vec<_>>())
        .collect()
}

fn manifests_in(folder: &str) -> Vec<Bytes> {
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let manifests = files.filter(|path| path.to_string_lossy().ends_with("-m0.avro"));
    manifests.map(|path| std::fs::read(path).unwrap().into()).collect()
}

fn read_to_arrow(criterion: &mut Criterion) {
    floeberg::parallel::read_environment();
    assert_eq!(floeberg::parallel::threads(), 1, "set FLOEBERG_THREADS=1");
    let shapes = std::env::var("FLOEBERG_SHAPES").expect("run this through `make bench`");
    for (name, folder) in shapes.lines().filter_map(|line| line.split_once('=')) {
        let (files, mut entries) = (manifests_in(folder), 0);
        for file in &files {
            let ours = paths(with_floeberg(file));
            assert_eq!(ours, paths(with_arrow_avro(file)));
            assert!(with_iceberg(file).entries().iter().map(|it| it.file_path()).eq(&ours));
            entries += ours.len() as u64;
        }
        let mut group = criterion.benchmark_group(name);
        group
            .throughput(Throughput::Elements(entries))
            .sampling_mode(SamplingMode::Flat)
            .sample_size(10);
        group.warm_up_time(Duration::from_secs(1)).measurement_time(Duration::from_secs(3));
        macro_rules! time {
            ($name:literal, $read:ident, $files:expr) => {
                let read_all = || $files.iter().map($read).collect::<Vec<_>>();
                group.bench_function($name, |it| {
                    it.iter_batched(|| (), |()| read_all(), criterion::BatchSize::PerIteration)
                });
            };
        }
        time!("floeberg", with_floeberg, files);
        time!("arrow-avro", with_arrow_avro, files);
        // So much slower that a tenth of the files is enough. Compare its throughput.
        let tenth = &files[..files.len().div_ceil(10)];
        group.throughput(Throughput::Elements(entries * tenth.len() as u64 / files.len() as u64));
        time!("iceberg", with_iceberg, tenth);
    }
}

criterion_group!(benches, read_to_arrow);
criterion_main!(benches);
