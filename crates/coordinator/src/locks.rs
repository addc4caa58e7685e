//! Row locks, by which the writers of one row take turns.
//!
//! They only spare transactions from failing. It is the check at commit that makes them serializable, so two rows may
//! share a lock, and a large write may take none.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_value::{Diff, Error, Id, Result, SqlState};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{POLL_INTERVAL, Waiter};

const DRAIN_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// A session's process id.
type Owner = i32;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RowLock {
    pub collection: Id,
    hash: u64,
}

impl RowLock {
    /// A row without a key stands for itself.
    pub fn new(collection: Id, key: &[u8], row: &[u8]) -> Self {
        let hash = foldhash::quality::FixedState::default().hash_one(if key.is_empty() { row } else { key });
        Self { collection, hash: hash.max(1) }
    }

    /// Whoever holds it keeps other transactions from taking their first lock in the collection.
    fn gate(collection: Id) -> Self {
        Self { collection, hash: 0 }
    }

    /// A new row without a key is in no one's way.
    pub fn of_change(collection: Id, key: &[u8], row: &[u8], diff: Diff) -> Option<Self> {
        (!key.is_empty() || diff < 0).then(|| Self::new(collection, key, row))
    }
}

#[derive(Default)]
pub struct Locks(Mutex<Table>);

#[derive(Default)]
struct Table {
    queues: foldhash::HashMap<RowLock, Queue>,
    /// What each session that waits is waiting for, and how to wake it.
    waits: HashMap<Owner, (RowLock, Arc<Condvar>)>,
}

struct Queue {
    holder: Owner,
    waiting: VecDeque<Owner>,
}

/// One transaction's locks, in the order in which it took them. Dropping it releases them.
pub struct HeldLocks {
    locks: Arc<Locks>,
    owner: Owner,
    held: Vec<RowLock>,
}

/// What one session holds and waits for.
#[derive(Default)]
pub struct LockReport {
    pub collections: HashSet<Id>,
    pub blocked_by: Option<Owner>,
}

impl Table {
    fn blocker(&self, owner: Owner) -> Option<Owner> {
        Some(self.queues.get(&self.waits.get(&owner)?.0)?.holder)
    }

    /// Each session waits for one other, and no cycle is ever let in, so the walk ends.
    fn waits_for(&self, from: Owner, target: Owner) -> bool {
        std::iter::successors(Some(from), |owner| self.blocker(*owner)).any(|owner| owner == target)
    }

    /// Hands the lock to whoever has waited longest.
    fn release(&mut self, lock: RowLock) {
        let Entry::Occupied(mut queue) = self.queues.entry(lock) else { return };
        match queue.get_mut().waiting.pop_front() {
            Some(next) => {
                queue.get_mut().holder = next;
                self.waits.remove(&next).into_iter().for_each(|(_, woken)| _ = woken.notify_one());
            }
            None => drop(queue.remove()),
        }
    }
}

impl Locks {
    pub fn report(&self) -> HashMap<Owner, LockReport> {
        let (table, mut reports) = (self.0.lock(), HashMap::<_, LockReport>::new());
        for (lock, queue) in &table.queues {
            reports.entry(queue.holder).or_default().collections.insert(lock.collection);
            for waiting in &queue.waiting {
                reports.entry(*waiting).or_default().blocked_by = Some(queue.holder);
            }
        }
        reports
    }
}

impl HeldLocks {
    pub fn new(locks: Arc<Locks>, owner: Owner) -> Self {
        Self { locks, owner, held: Vec::new() }
    }

    /// None, for the session's next transaction.
    pub fn successor(&self) -> Self {
        Self::new(self.locks.clone(), self.owner)
    }

    pub fn count(&self) -> usize {
        self.held.len()
    }

    /// Those that other transactions hold in a collection.
    pub fn contended(&self, collection: Id) -> HashSet<RowLock> {
        let table = self.locks.0.lock();
        let others = table.queues.iter().filter(|(lock, it)| lock.collection == collection && it.holder != self.owner);
        others.map(|(lock, _)| *lock).collect()
    }

    /// Takes each in turn, and says whether it had to wait. Fails with 40P01 rather than wait for a session that waits
    /// for this one, and with 55P03 once one wait has lasted for `timeout`.
    pub fn acquire(&mut self, wanted: &[RowLock], timeout: Option<Duration>, waiter: &mut dyn Waiter) -> Result<bool> {
        let (mut table, mut has_waited) = (self.locks.0.lock(), false);
        for &lock in wanted {
            let gate = RowLock::gate(lock.collection);
            if let Some(holder) = table.queues.get(&gate).map(|queue| queue.holder).filter(|it| *it != self.owner)
                && lock != gate
                && self.held.iter().all(|held| held.collection != lock.collection)
                && !table.waits_for(holder, self.owner)
            {
                wait(&mut table, (self.owner, gate), timeout, waiter)?;
                table.release(gate);
                has_waited = true;
            }
            let holder = match table.queues.entry(lock) {
                Entry::Occupied(queue) => queue.get().holder,
                Entry::Vacant(free) => {
                    free.insert(Queue { holder: self.owner, waiting: VecDeque::new() });
                    self.held.push(lock);
                    continue;
                }
            };
            if holder == self.owner {
                continue;
            }
            if table.waits_for(holder, self.owner) {
                return Err(deadlock(self.owner, holder));
            }
            wait(&mut table, (self.owner, lock), timeout, waiter)?;
            self.held.push(lock);
            has_waited = true;
        }
        Ok(has_waited)
    }

    /// Has other transactions wait before they lock a row of the collection, and gives those that have some the time to
    /// end, so that a write of many rows overtakes none of them.
    pub fn close_gate(&mut self, collection: Id, patience: Duration, waiter: &mut dyn Waiter) -> Result<()> {
        self.acquire(&[RowLock::gate(collection)], None, waiter)?;
        let began = Instant::now();
        while began.elapsed() < patience && !self.contended(collection).is_empty() {
            std::thread::sleep(DRAIN_POLL_INTERVAL);
        }
        Ok(())
    }

    /// Releases all but the first `count`.
    pub fn truncate(&mut self, count: usize) {
        if count < self.held.len() {
            let mut table = self.locks.0.lock();
            self.held.drain(count..).for_each(|lock| table.release(lock));
            if table.queues.len() < table.queues.capacity() / SPARSE {
                table.queues.shrink_to(KEPT_CAPACITY);
            }
        }
    }
}

/// The table gives memory back once it is this many times too large.
const SPARSE: usize = 16;
const KEPT_CAPACITY: usize = 1 << 14;

impl Drop for HeldLocks {
    fn drop(&mut self) {
        self.truncate(0);
    }
}

/// On `Ok` the lock has been handed over.
fn wait(
    table: &mut MutexGuard<Table>,
    (owner, lock): (Owner, RowLock),
    timeout: Option<Duration>,
    waiter: &mut dyn Waiter,
) -> Result<()> {
    let (woken, began) = (Arc::new(Condvar::new()), Instant::now());
    table.queues.get_mut(&lock).into_iter().for_each(|queue| queue.waiting.push_back(owner));
    table.waits.insert(owner, (lock, woken.clone()));
    let mut outcome = Ok(());
    while table.waits.contains_key(&owner) {
        let left = timeout.map_or(POLL_INTERVAL, |timeout| timeout.saturating_sub(began.elapsed()));
        if outcome.is_err() || left.is_zero() {
            let holder = table.blocker(owner).unwrap_or_default();
            table.waits.remove(&owner);
            table.queues.get_mut(&lock).into_iter().for_each(|queue| queue.waiting.retain(|it| *it != owner));
            return outcome.and(Err(timed_out(holder)));
        }
        if woken.wait_for(table, left.min(POLL_INTERVAL)).timed_out() {
            outcome = MutexGuard::unlocked(table, || waiter.check());
        }
    }
    // It was handed over while the statement was being cancelled.
    outcome.inspect_err(|_| table.release(lock))
}

fn deadlock(own: Owner, holder: Owner) -> Error {
    Error::new(SqlState::DEADLOCK_DETECTED, "deadlock detected")
        .with_detail(format!("Process {own} needs a row that process {holder} holds, which waits for process {own}."))
        .with_hint("Retry the transaction. Transactions that write their rows in one order do not deadlock.")
}

fn timed_out(holder: Owner) -> Error {
    Error::new(SqlState::LOCK_NOT_AVAILABLE, "canceling statement due to lock timeout")
        .with_detail(format!("Process {holder} holds the row."))
}
