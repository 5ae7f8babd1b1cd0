//! An ordered parallel map, and work in the background.
//!
//! Threads are started for the work at hand, so there is no pool for `fork` to break.

use std::num::NonZero;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::{env, panic, thread};

/// The least work, in bytes, that repays starting a thread.
const BYTES_PER_THREAD: usize = 96 << 10;

/// Stated, or else starting a thread would read the environment, which Python may be changing.
const STACK_BYTES: usize = 2 << 20;

static CAP: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Takes the cap on threads from `FLOEBERG_THREADS`. No other thread may change the environment
/// meanwhile, so Python calls this while it holds the GIL.
pub fn read_environment() {
    let cap = env::var("FLOEBERG_THREADS").ok().and_then(|text| text.parse().ok());
    CAP.store(cap.map_or(usize::MAX, NonZero::get), Relaxed);
}

/// The most threads that one call uses.
pub fn threads() -> usize {
    // Counting cores reads cgroup files. An atomic cannot be left locked by a fork.
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Relaxed) == 0 {
        CORES.store(thread::available_parallelism().map_or(1, NonZero::get), Relaxed);
    }
    CORES.load(Relaxed).min(CAP.load(Relaxed))
}

pub fn new_thread() -> thread::Builder {
    thread::Builder::new().stack_size(STACK_BYTES)
}

/// How many threads to put on tasks of these sizes in bytes.
pub fn threads_for(tasks: impl Iterator<Item = usize>) -> usize {
    let (count, bytes) =
        tasks.fold((0, 0_usize), |(n, sum), size| (n + 1, sum.saturating_add(size)));
    if count > 1 { count.min(threads_for_bytes(bytes)) } else { 1 }
}

pub fn threads_for_bytes(bytes: usize) -> usize {
    match bytes / BYTES_PER_THREAD {
        0 | 1 => 1,
        useful => useful.min(threads()),
    }
}

/// Runs `work` on every item, on the calling thread and `threads - 1` more, each with its own
/// scratch state. Items are drawn one at a time, so the iterator may end early.
pub fn map<Item, Scratch: Default, Output: Send>(
    items: impl Iterator<Item = Item> + Send,
    threads: usize,
    work: impl Fn(&mut Scratch, Item) -> Output + Sync,
) -> Vec<Output> {
    let items = Mutex::new(items.fuse().enumerate());
    let draw = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = || {
        let mut scratch = Scratch::default();
        std::iter::from_fn(draw)
            .map(|(at, item)| (at, work(&mut scratch, item)))
            .collect::<Vec<_>>()
    };
    let mut outputs = thread::scope(|scope| {
        // If the system refuses a thread, the others do its share.
        let spawn = |_| new_thread().spawn_scoped(scope, drain).ok();
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut outputs = drain();
        for helper in helpers {
            outputs.extend(join(helper.join()));
        }
        outputs
    });
    outputs.sort_by_key(|(at, _)| *at);
    outputs.into_iter().map(|(_, output)| output).collect()
}

/// Starts `work` beside the caller if a thread is to be had, and returns a way to wait for it.
pub fn background<T: Send + 'static>(
    work: impl Fn() -> T + Clone + Send + Sync + 'static,
) -> Box<dyn FnOnce() -> T + Send + Sync> {
    let process = std::process::id();
    match (threads() > 1).then(|| new_thread().spawn(work.clone())) {
        Some(Ok(thread)) => Box::new(move || {
            if std::process::id() == process {
                join(thread.join())
            } else {
                std::mem::forget(thread);
                work()
            }
        }),
        _ => Box::new(work),
    }
}

fn join<T>(outcome: thread::Result<T>) -> T {
    outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
}
