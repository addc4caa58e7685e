//! A replica without its sockets: worker threads that take commands, and indexes that any thread can query.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, Thread};

use foldhash::HashMap;
use freshet_query::StoredSources;
use freshet_store::BlobStore;
use freshet_value::{Diff, Error, Id, Result, SqlState};
use parking_lot::Mutex;
use timely::CommunicationConfig;
use timely::communication::{Allocator, AllocatorBuilder};

use crate::THREAD_STACK_BYTES;
use crate::accounting::Accounting;
use crate::ledger::{Ledger, Reporter};
use crate::loan::{Lender, SMALL_QUERY_STEPS};
use crate::memory::{self, QueryMemory};
use crate::protocol::{Command, Output, Query, ReplicaConfig, Report};
use crate::reading::{QuerySources, ReadIndex};
use crate::shelf::{Shelf, Shelves};
use crate::worker::{self, Creation, Instruction, MAILBOX_CAPACITY};

/// One query may use this fraction of the replica's memory.
const QUERY_MEMORY_DIVISOR: u64 = 2;
/// How many updates are worth merging in the background to spare a waiting query one step over a cancelled row.
const UPDATES_PER_WASTED_STEP: usize = 8;

/// The workers end soon after it is dropped. If one of them panics, the process ends.
pub struct Replica {
    pub accounting: Accounting,
    pub(crate) blobs: BlobStore,
    query_memory_bytes: usize,
    reporter: Reporter,
    mailboxes: Vec<Mailbox>,
    /// Locked while commands are handed out, so that every worker gets them in the same order.
    ledgers: Mutex<HashMap<Id, Arc<Ledger>>>,
    shelves: Shelves,
    lender: Option<Lender>,
}

struct Mailbox {
    sender: SyncSender<Arc<[Instruction]>>,
    /// Dropped after the sender, so that the worker wakes to find it gone.
    worker: Sleeper,
}

struct Sleeper(Thread);

impl Drop for Sleeper {
    fn drop(&mut self) {
        self.0.unpark();
    }
}

/// Joins the calling thread to its peers. Timely's own way of doing so leaves no say in the size of the stack.
fn connect(builder: AllocatorBuilder) -> Allocator {
    match builder {
        AllocatorBuilder::Process(builder) => Allocator::Process(builder.build()),
        _ => Allocator::Thread(Default::default()),
    }
}

impl Replica {
    /// Workers call `reporter` themselves. A dataflow's reports come one at a time, in order.
    pub fn start(config: &ReplicaConfig, reporter: impl Fn(Report) + Send + Sync + 'static) -> Result<Self> {
        let blobs = BlobStore::open_with(&config.blobs, &config.writer_name, memory::store_limits(config))?;
        let threads = match config.workers {
            0 | 1 => CommunicationConfig::Thread,
            workers => CommunicationConfig::Process(workers),
        };
        let mut mailboxes = Vec::new();
        for (index, allocator) in threads.try_build().map_err(Error::internal)?.0.into_iter().enumerate() {
            let ((sender, mailbox), blobs) = (sync_channel(MAILBOX_CAPACITY), blobs.clone());
            let thread = thread::Builder::new().name(format!("worker-{index}")).stack_size(THREAD_STACK_BYTES);
            let thread = thread.spawn(move || {
                if catch_unwind(AssertUnwindSafe(|| worker::run(connect(allocator), blobs, &mailbox))).is_err() {
                    // The others would wait for this worker for ever. A new process starts afresh from the store.
                    std::process::exit(1);
                }
            })?;
            mailboxes.push(Mailbox { sender, worker: Sleeper(thread.thread().clone()) });
        }
        let reporter: Reporter = Arc::new(reporter);
        Ok(Self {
            accounting: Accounting::default(),
            blobs,
            query_memory_bytes: (config.memory_limit_bytes / QUERY_MEMORY_DIVISOR).try_into().unwrap_or(usize::MAX),
            lender: config.lends_indexes.then(|| Lender::start(reporter.clone())).transpose()?,
            reporter,
            mailboxes,
            ledgers: Mutex::default(),
            shelves: Shelves::default(),
        })
    }

    /// Hands commands to the workers. Blocks while one of them is too far behind.
    pub fn command(&self, commands: Vec<Command>) {
        let mut ledgers = self.ledgers.lock();
        let instructions: Arc<[_]> = commands.into_iter().map(|command| self.prepare(command, &mut ledgers)).collect();
        for Mailbox { sender, worker } in &self.mailboxes {
            // A worker that has gone is taking the process with it.
            let _ = sender.send(instructions.clone());
            worker.0.unpark();
        }
    }

    /// Does the part of a command that is not any one worker's.
    fn prepare(&self, command: Command, ledgers: &mut HashMap<Id, Arc<Ledger>>) -> Instruction {
        match command {
            Command::Create { dataflow, as_of, inputs, initial } => {
                let (id, workers) = (dataflow.id, self.mailboxes.len());
                self.forget(id, ledgers);
                let shelf =
                    matches!(dataflow.output, Output::Index { .. }).then(|| Arc::new(Shelf::new(workers, as_of)));
                shelf.iter().for_each(|shelf| self.shelves.add(id, shelf.clone()));
                let tally = self.accounting.open(id, dataflow.is_echo);
                let ledger = Arc::new(Ledger::new(id, workers, shelf, tally, self.reporter.clone()));
                ledgers.insert(id, ledger.clone());
                Instruction::Create(Box::new(Creation { dataflow, as_of, inputs, initial, ledger }))
            }
            Command::Feed { collection, runs } => Instruction::Feed { collection, runs },
            Command::Advance { dataflow, upper } => Instruction::Advance { dataflow, upper },
            Command::Compact { index, since } => {
                ledgers
                    .get(&index)
                    .and_then(|ledger| ledger.shelf.as_ref())
                    .inspect(|shelf| shelf.allow_compaction(since));
                Instruction::Compact { index, since }
            }
            Command::Drop { dataflow } => {
                self.forget(dataflow, ledgers);
                Instruction::Drop { dataflow }
            }
        }
    }

    fn forget(&self, id: Id, ledgers: &mut HashMap<Id, Arc<Ledger>>) {
        if let Some(ledger) = ledgers.remove(&id) {
            self.shelves.remove(id);
            self.accounting.close(id);
            ledger.close(&Error::new(SqlState::UNDEFINED_OBJECT, "an index was dropped while the query waited for it"));
        }
    }

    /// Reports the replica's accounts as they change, from the calling thread. Never returns.
    pub fn keep_accounts(&self) {
        self.accounting.keep_reporting(|accounts| (self.reporter)(Report::Accounts(accounts)));
    }

    /// Runs a query on the calling thread, once its indexes have caught up. An error from `interrupt`, which is asked
    /// now and then while it waits and while it runs, ends it.
    pub fn query(
        &self,
        query: Query,
        interrupt: &dyn Fn() -> Result<()>,
        emit: &mut dyn FnMut(&[u8], Diff) -> Result<()>,
    ) -> Result<()> {
        let Query { plan, context, time, stored, indexes } = query;
        self.accounting.note_query(indexes.iter().map(|(id, _)| *id));
        let snapshots: BTreeMap<_, _> = stored.into_iter().collect();
        let stored = StoredSources { blobs: &self.blobs, time, snapshots: &snapshots };
        let (mut shelves, mut read) = (Vec::new(), Vec::new());
        for (id, changed) in indexes {
            let shelf = self.shelves.find(id, interrupt)?;
            read.push(ReadIndex::new(id, shelf.read(time, changed, interrupt)?));
            shelves.push(shelf);
        }
        let sources = QuerySources::new(Some(stored), read, time, isize::MAX);
        let memory = QueryMemory::begin();
        let interrupt = &|| memory.check().and_then(|()| interrupt());
        let emit = &mut |row: &[u8], count| memory.check().and_then(|()| emit(row, count));
        let result = freshet_query::run_within(self.query_memory_bytes, &plan, &context, &sources, interrupt, emit);
        let is_small = snapshots.is_empty() && isize::MAX - sources.steps_left.get() <= SMALL_QUERY_STEPS;
        for (index, shelf) in sources.indexes.into_iter().zip(shelves) {
            shelf.note_skipped(index.skipped.get()).inspect(|skipped| self.charge(index.id, *skipped));
            if let Some(lender) = self.lender.as_ref().filter(|_| is_small && result.is_ok()) {
                lender.note_small_query(index.id, &shelf);
            }
        }
        result
    }

    /// Tells the workers of wasted steps, unless that would mean waiting for one.
    fn charge(&self, index: Id, skipped: usize) {
        let skipped = skipped.saturating_mul(UPDATES_PER_WASTED_STEP) / self.mailboxes.len();
        let instructions: Arc<[_]> = Arc::new([Instruction::Charge { index, skipped }]);
        for Mailbox { sender, worker } in &self.mailboxes {
            if sender.try_send(instructions.clone()).is_ok() {
                worker.0.unpark();
            }
        }
    }
}
