//! Reads data files on all threads, and gives their batches in order.
//!
//! A piece is a small file, or a part of a large one. In each round the first pieces decode until
//! they are done or hold their share. So no thread runs between two calls, and `fork` is safe. Only
//! the calling thread asks the store for bytes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use arrow_array::RecordBatch;

use super::file::{File, Opener, Stream, in_file};
use super::input::{Download, Downloads};
use super::rows::{FileRows, Request};
use super::task::DataFile;
use crate::deletes::loaded::Deletes;
use crate::io::{FileRef, Source, Store};
use crate::{Result, interrupt, parallel};

/// A Parquet file from this size on is read by parts, and only for the columns that are needed.
const LARGE_FILE_BYTES: u64 = 4 << 20;

/// The most that one step takes of the plan, and fetches at once.
const STEP_FILES: usize = 1024;
const STEP_BYTES: u64 = 64 << 20;

/// What a stream holds decoded, beside the batch that each thread is at.
const AHEAD_BYTES: usize = 64 << 20;

/// A row group is shared between threads that would be idle, if each gets so many rows.
const ROWS_PER_THREAD: usize = 50_000;

/// How far reading runs ahead of the caller.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// The caller wants every row.
    All,
    /// It wants every row, but drops each batch before it takes the next.
    Piped,
    /// The same, and it may stop early.
    Stream,
}

/// What the passes over one plan share.
pub struct Shared {
    pub store: Arc<dyn Store>,
    pub opener: Arc<Opener>,
    pub deletes: Deletes,
}

/// One pass over some files.
pub struct Reader {
    request: Arc<Request>,
    pace: Pace,
    files: Stream<DataFile>,
    /// How many files the next step takes. A stream begins with one, which may be all it needs.
    step_files: usize,
    pieces: VecDeque<Piece>,
    downloads: Option<Downloads>,
}

pub struct Read {
    pub batch: RecordBatch,
    pub from: Arc<FileRows>,
}

struct Piece {
    rows: Arc<FileRows>,
    download: Option<Arc<Download>>,
    /// None once it has ended or failed.
    batches: Option<Stream<RecordBatch>>,
    ready: Vec<RecordBatch>,
    ready_bytes: usize,
    error: Option<crate::Error>,
}

impl Reader {
    pub fn new(request: Arc<Request>, files: Stream<DataFile>, pace: Pace) -> Self {
        let step_files = if pace == Pace::Stream { 1 } else { STEP_FILES };
        Self { request, pace, files, step_files, pieces: VecDeque::new(), downloads: None }
    }

    /// At least one batch, or none at the end. No batch is empty.
    pub fn next_batches(&mut self, shared: &mut Shared) -> Result<Vec<Read>> {
        let mut batches = Vec::new();
        loop {
            while let Some(piece) = self.pieces.front_mut() {
                batches.extend(
                    piece.ready.drain(..).map(|batch| Read { batch, from: piece.rows.clone() }),
                );
                piece.ready_bytes = 0;
                // The rows before an error come first: they may be all that is wanted.
                if piece.batches.is_some() || piece.error.is_some() && !batches.is_empty() {
                    break;
                }
                if let Some(error) = self.pieces.pop_front().and_then(|it| it.error) {
                    return Err(error);
                }
            }
            if !batches.is_empty() || self.pieces.is_empty() && !self.take_files(shared)? {
                return Ok(batches);
            }
            self.run_round()?;
        }
    }

    /// Takes the plan's next files, and cuts them into pieces. It gives false if there are no more.
    fn take_files(&mut self, shared: &mut Shared) -> Result<bool> {
        let mut files = Vec::new();
        let mut bytes = 0;
        while files.len() < self.step_files && bytes < STEP_BYTES {
            let Some(file) = self.files.next().transpose()? else { break };
            bytes += size_of(&file).unwrap_or(0).min(LARGE_FILE_BYTES);
            files.push(file);
        }
        self.step_files = STEP_FILES.min(self.step_files * 4);
        let Shared { store, opener, deletes } = shared;
        deletes.load(&**store, opener, &files)?;
        let requests: Vec<_> = files.iter().map(request_for).collect();
        let sources = store.fetch(&Vec::from_iter(&requests))?;
        let threads_per_file = parallel::threads().div_ceil(files.len().max(1));
        for ((task, request), source) in files.into_iter().zip(&requests).zip(sources) {
            interrupt::check()?;
            let deletes = deletes.of(&task);
            let source = source?;
            let rows = Arc::new(FileRows { request: self.request.clone(), task, deletes });
            if request.range.is_none() {
                self.add_small(rows, store.clone(), opener.clone(), source);
                continue;
            }
            in_file(&request.location, || {
                let file = opener.open_large(&**store, request, source)?;
                self.add_large(rows, &**store, Arc::new(file), threads_per_file)
            })?;
        }
        let mut downloads: Vec<_> =
            self.pieces.iter().filter_map(|it| it.download.clone()).collect();
        // The pieces of one row group share theirs.
        downloads.dedup_by(|next, last| Arc::ptr_eq(next, last));
        self.downloads = Some(Downloads::start(&**store, downloads)?);
        Ok(!requests.is_empty())
    }

    fn add_small(
        &mut self,
        rows: Arc<FileRows>,
        store: Arc<dyn Store>,
        opener: Arc<Opener>,
        source: Source,
    ) {
        let own = rows.clone();
        let batches = lazily(move || {
            let file = Arc::new(opener.open(
                &source,
                &own.task.format,
                &own.all_columns(),
                own.must_filter(),
            )?);
            let parts = own.parts(&file, &*store)?.into_iter().flat_map(move |part| {
                let own = own.clone();
                let file = file.clone();
                lazily(move || own.read(&file, &part))
            });
            Ok(Box::new(parts))
        });
        self.pieces.push_back(Piece::new(rows, None, batches));
    }

    fn add_large(
        &mut self,
        rows: Arc<FileRows>,
        store: &dyn Store,
        file: Arc<File>,
        threads: usize,
    ) -> Result<()> {
        let groups = rows.parts(&file, store)?;
        let threads = threads.div_ceil(groups.len().max(1));
        for group in groups {
            let count = (group.rows() / ROWS_PER_THREAD).clamp(1, threads);
            for part in group.split(count) {
                let own = rows.clone();
                let file = file.clone();
                let download = part.download.clone();
                let batches = lazily(move || own.read(&file, &part));
                self.pieces.push_back(Piece::new(rows.clone(), download, batches));
            }
        }
        Ok(())
    }

    fn run_round(&mut self) -> Result<()> {
        let count = self.receive_first_pieces()?;
        let threads = parallel::threads().min(count);
        let limit = if self.pace == Pace::All { usize::MAX } else { AHEAD_BYTES };
        let held = AtomicUsize::new(self.pieces.iter().map(|it| it.ready_bytes).sum());
        let caller = thread::current().id();
        let is_stopped = AtomicBool::new(false);
        // The first piece always moves on, whatever the others hold.
        let may_go_on = |is_first: bool, piece: &Piece| {
            let has_room = held.load(Relaxed) < limit && piece.ready_bytes < limit / threads / 2;
            !is_stopped.load(Relaxed) && (has_room || is_first && piece.ready.is_empty())
        };
        let pieces = self.pieces.iter_mut().take(count).enumerate();
        // A piece that waits keeps its decoders, so a thread that leaves one takes no other.
        let outcomes = parallel::map(pieces, threads, |has_left: &mut bool, (at, piece)| {
            while !*has_left && piece.batches.is_some() && may_go_on(at == 0, piece) {
                held.fetch_add(piece.advance(), Relaxed);
                if thread::current().id() == caller {
                    interrupt::check().inspect_err(|_| is_stopped.store(true, Relaxed))?;
                }
            }
            *has_left |= piece.batches.is_some() || piece.error.is_some();
            Ok(())
        });
        outcomes.into_iter().collect()
    }

    /// Waits until each thread has a piece, and gives how many have all their bytes at hand.
    fn receive_first_pieces(&mut self) -> Result<usize> {
        let has_arrived =
            |piece: &&Piece| piece.download.as_ref().is_none_or(|it| it.has_arrived());
        let unfinished = self.pieces.iter().filter(|it| it.batches.is_some());
        for piece in unfinished.take(parallel::threads()) {
            if let Some(downloads) = self.downloads.as_mut().filter(|_| !has_arrived(&piece)) {
                downloads.receive()?;
            }
        }
        Ok(self.pieces.iter().take_while(has_arrived).count())
    }
}

impl Piece {
    fn new(
        rows: Arc<FileRows>,
        download: Option<Arc<Download>>,
        batches: Stream<RecordBatch>,
    ) -> Self {
        let batches = Some(batches);
        Self { rows, download, batches, ready: Vec::new(), ready_bytes: 0, error: None }
    }

    /// Decodes one more batch, and gives its size.
    fn advance(&mut self) -> usize {
        let next = || self.batches.as_mut().and_then(Iterator::next).transpose();
        match in_file(&self.rows.task.path, next) {
            Ok(Some(batch)) => {
                let bytes = batch.get_array_memory_size();
                self.ready.push(batch);
                self.ready_bytes += bytes;
                return bytes;
            }
            Ok(None) => {}
            Err(error) => self.error = Some(error),
        }
        self.batches = None;
        self.download = None;
        0
    }
}

/// A stream that is begun by the thread that first asks for an item.
fn lazily<T: Send + 'static>(
    begin: impl FnOnce() -> Result<Stream<T>> + Send + 'static,
) -> Stream<T> {
    let failed = |error| -> Stream<T> { Box::new(std::iter::once(Err(error))) };
    Box::new(std::iter::once_with(begin).flat_map(move |it| it.unwrap_or_else(failed)))
}

fn size_of(file: &DataFile) -> Option<u64> {
    file.size.and_then(|it| it.try_into().ok())
}

fn request_for(file: &DataFile) -> FileRef {
    match size_of(file) {
        Some(size @ LARGE_FILE_BYTES..) if file.format.eq_ignore_ascii_case("PARQUET") => {
            Opener::end_of(&file.path, size, 0)
        }
        length => FileRef { length, ..FileRef::at(&file.path) },
    }
}
