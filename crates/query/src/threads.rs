//! Sharing the pieces of one operator's work among the query's threads.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::thread;
use std::time::Duration;

use freshet_batch::Batch;
use freshet_value::{Error, Result, allowance};
use parking_lot::{Mutex, MutexGuard};

use crate::Interrupt;
use crate::flow::{Flow, Lane, Poller, Scope, Stop};
use crate::runtime::Runtime;

/// Expressions are walked recursively, and may be deep. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 256 << 20;
/// How often the query's own thread polls its interrupt while it waits for the others.
const PATIENCE: Duration = Duration::from_millis(10);

/// Something that each thread has one of.
pub(crate) struct PerLane<T>(Vec<Mutex<T>>);

impl<T> PerLane<T> {
    pub fn new(runtime: &Runtime, make: impl Fn() -> T) -> Self {
        Self((0..runtime.threads()).map(|_| Mutex::new(make())).collect())
    }

    pub fn of(&self, lane: Lane) -> MutexGuard<'_, T> {
        self.get(lane.number)
    }

    pub fn get(&self, number: usize) -> MutexGuard<'_, T> {
        self.0[number].lock()
    }

    pub fn into_values(self) -> impl Iterator<Item = T> {
        self.0.into_iter().map(Mutex::into_inner)
    }
}

/// Calls `work` for each number below `pieces`: in order if the consumer may stop, and otherwise on several threads.
/// The first piece that stops ends the others.
///
/// A consumer that needs the query's own thread has it to itself, and is sent what the other threads make.
pub(crate) fn share(scope: Scope, pieces: usize, work: &(dyn Fn(Lane, usize) -> Flow + Sync)) -> Flow {
    let (own, threads) = (scope.lane, scope.runtime.threads().min(pieces));
    let Some(host) = scope.runtime.resources.host.filter(|_| threads > 1 && !scope.may_stop) else {
        return (0..pieces).try_for_each(|piece| work(own, piece));
    };
    let (next, is_stopped, first_stop) = (AtomicUsize::new(0), AtomicBool::new(false), Mutex::new(None));
    let note = |outcome: Flow| {
        if let Err(stop) = outcome {
            first_stop.lock().get_or_insert(stop);
            is_stopped.store(true, Relaxed);
        }
    };
    let take_pieces = |lane: Lane| {
        let mut taken = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        while let Some(piece) = taken.next().filter(|piece| *piece < pieces && !is_stopped.load(Relaxed)) {
            note(work(lane, piece));
        }
    };
    // It is never seen, since another stop came first.
    let stop = || if is_stopped.load(Relaxed) { Err(Error::internal("the query was stopped")) } else { Ok(()) };
    let (bindings, is_sent, memory_bytes) =
        (own.bindings, own.consumer.is_some(), scope.runtime.resources.memory_bytes);
    thread::scope(|threads_scope| {
        let (sender, batches) = sync_channel::<Batch>(threads);
        for number in usize::from(!is_sent)..threads {
            let (sender, note, take_pieces, stop) = (sender.clone(), &note, &take_pieces, &stop);
            let help = move || {
                let send = |batch| sender.send(batch).map_err(|_| Stop::Enough);
                let consumer = is_sent.then_some(&send as &dyn Fn(_) -> Flow);
                let mut work = |interrupt: Interrupt| -> Result<()> {
                    let lane = Lane { number, bindings, poller: &Poller::new(interrupt), consumer };
                    allowance::within(memory_bytes, interrupt, || {
                        take_pieces(lane);
                        Ok(())
                    })
                };
                note(host.enlist(stop, &mut work).map_err(Stop::from));
            };
            let builder = thread::Builder::new().name("query".into()).stack_size(STACK_BYTES);
            note(builder.spawn_scoped(threads_scope, help).map(drop).map_err(|error| Error::from(error).into()));
        }
        drop(sender);
        // If this thread unwinds, the others must not go on to the end.
        let _stop_others = StopOnDrop(&is_stopped);
        if !is_sent {
            let interrupt = || stop().and_then(|()| own.poller.poll());
            take_pieces(Lane { poller: &Poller::new(&interrupt), ..own });
        }
        while !is_stopped.load(Relaxed) {
            match (batches.recv_timeout(PATIENCE), own.consumer) {
                (Ok(batch), Some(consumer)) => {
                    note(own.tick(batch.len()).map_err(Stop::from).and_then(|()| consumer(batch)))
                }
                (Err(RecvTimeoutError::Disconnected), _) => break,
                _ => note(own.poller.poll().map_err(Stop::from)),
            }
        }
    });
    first_stop.into_inner().map_or(Ok(()), Err)
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
