//! A worker thread. It follows its instructions, runs the operators that have work, merges batches when none has, and
//! otherwise sleeps until another thread wakes it.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use freshet_protocol::{Dataflow, Initial, Start};
use freshet_store::{BlobStore, Run, Snapshot};
use freshet_value::{Id, Timestamp};
use timely::WorkerConfig;
use timely::communication::Allocator;

use crate::arrangement::Chores;
use crate::dataflow::{Clock, Followers, Imports, Index, Shard, Supply, render};
use crate::intake::Permit;
use crate::ledger::Ledger;
use crate::saved::{Background, Restore};

/// How many lists of instructions wait for a worker before their sender has to.
pub const MAILBOX_CAPACITY: usize = 64;
/// A worker that is never idle still does a chore after this many steps.
const STEPS_PER_CHORE: usize = 8;

/// A command, with what the workers share to carry it out.
pub enum Instruction {
    Create(Box<Creation>),
    Feed {
        collection: Id,
        runs: Vec<Run>,
        _permit: Option<Permit>,
    },
    Advance {
        dataflow: Id,
        upper: Timestamp,
    },
    Save {
        dataflow: Id,
        time: Timestamp,
    },
    Compact {
        index: Id,
        since: Timestamp,
    },
    Drop {
        dataflow: Id,
    },
    /// Queries have stepped over so many of the index's cancelled rows, on each worker.
    Charge {
        index: Id,
        skipped: usize,
    },
}

pub struct Creation {
    pub dataflow: Arc<Dataflow>,
    pub as_of: Timestamp,
    pub inputs: Vec<(Id, Snapshot)>,
    pub initial: Initial,
    pub saved: Option<Start>,
    pub ledger: Arc<Ledger>,
}

struct Worker {
    timely: timely::worker::Worker,
    blobs: BlobStore,
    background: Background,
    chores: Chores,
    dataflows: HashMap<Id, Running>,
    indexes: HashMap<Id, Rc<Index>>,
    followers: HashMap<Id, Followers>,
}

struct Running {
    shard: Rc<Shard>,
    timely_index: usize,
    stored_inputs: Vec<Id>,
}

/// Returns once the mailbox has no sender. A sender unparks the thread after sending, and after leaving.
pub fn run(allocator: Allocator, blobs: BlobStore, background: Background, mailbox: &Receiver<Arc<[Instruction]>>) {
    let config = WorkerConfig::default().idle_spin(Duration::ZERO);
    let mut worker = Worker {
        // Without a clock, timely never parks.
        timely: timely::worker::Worker::new(config, allocator, Some(Instant::now())),
        blobs,
        background,
        chores: Chores::default(),
        dataflows: HashMap::default(),
        indexes: HashMap::default(),
        followers: HashMap::default(),
    };
    let activations = worker.timely.activations();
    for step in (0..STEPS_PER_CHORE).cycle() {
        let mut is_drained = false;
        for _ in 0..MAILBOX_CAPACITY {
            match mailbox.try_recv() {
                Ok(instructions) => instructions.iter().for_each(|instruction| worker.follow(instruction)),
                Err(TryRecvError::Disconnected) => return,
                Err(TryRecvError::Empty) => {
                    is_drained = true;
                    break;
                }
            }
        }
        let may_sleep = is_drained && worker.chores.is_empty();
        worker.timely.step_or_park(if may_sleep { None } else { Some(Duration::ZERO) });
        if step == 0 || activations.borrow().empty_for().is_none() {
            worker.chores.work();
        }
    }
}

impl Worker {
    fn follow(&mut self, instruction: &Instruction) {
        match instruction {
            Instruction::Create(creation) => self.create(creation),
            Instruction::Feed { collection, runs, .. } => {
                let Some(followers) = self.followers.get_mut(collection) else { return };
                Supply::of_runs(runs).for_each(|(time, supply)| followers.push(time, &supply));
            }
            Instruction::Advance { dataflow, upper } => {
                self.dataflows.get(dataflow).inspect(|running| running.shard.advance(*upper));
            }
            Instruction::Save { dataflow, time } => {
                self.dataflows.get(dataflow).inspect(|running| running.shard.save_after(*time));
            }
            Instruction::Compact { index, since } => {
                self.indexes.get(index).inspect(|index| index.allow_compaction(*since));
            }
            Instruction::Charge { index, skipped } => {
                self.indexes.get(index).inspect(|index| index.rows.charge(*skipped));
            }
            Instruction::Drop { dataflow } => self.remove(*dataflow),
        }
    }

    fn create(&mut self, Creation { dataflow, as_of, inputs, initial, saved, ledger }: &Creation) {
        self.remove(dataflow.id);
        let place = [self.timely.index(), self.timely.peers(), ledger.workers];
        let restore = saved.as_ref().map(|saved| Restore::open(&saved.parts, place, &self.blobs, &self.background));
        restore.iter().flat_map(Restore::errors).for_each(|errors| ledger.tally.add_errors(errors));
        let shard = Rc::new(Shard {
            dataflow: dataflow.clone(),
            as_of: saved.as_ref().map_or(*as_of, |saved| saved.time),
            first_output: *as_of,
            is_restored: restore.is_some(),
            restore: restore.into(),
            background: self.background.clone(),
            traces: Default::default(),
            worker: self.timely.index(),
            workers: self.timely.peers(),
            ledger: ledger.clone(),
            blobs: self.blobs.clone(),
            chores: self.chores.clone(),
            clock: Clock::default(),
            installed: Default::default(),
        });
        let timely_index = self.timely.next_dataflow_index();
        let imports = Imports { snapshots: inputs, followers: &mut self.followers, indexes: &self.indexes };
        let rendered = self.timely.dataflow(|scope| render(scope, &shard, imports, initial));
        shard.restore.take();
        shard.advance(as_of.next());
        let stored_inputs = inputs.iter().map(|(id, _)| *id).collect();
        let since = shard.as_of;
        self.dataflows.insert(dataflow.id, Running { shard, timely_index, stored_inputs });
        match rendered {
            Ok(Some(index)) => {
                index.allow_compaction(since);
                self.indexes.insert(dataflow.id, index);
            }
            Ok(None) => {}
            Err(error) => {
                self.remove(dataflow.id);
                ledger.fail(error);
            }
        }
    }

    fn remove(&mut self, id: Id) {
        let Some(Running { shard, timely_index, stored_inputs }) = self.dataflows.remove(&id) else { return };
        self.timely.drop_dataflow(timely_index);
        self.indexes.remove(&id);
        shard.release();
        for input in stored_inputs {
            let Some(followers) = self.followers.get_mut(&input) else { continue };
            followers.remove(id);
            if followers.is_empty() {
                self.followers.remove(&input);
            }
        }
    }
}
