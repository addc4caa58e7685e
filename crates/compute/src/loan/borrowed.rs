//! The server's side of a loan: the indexes that it has of one replica, and running a small query over them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use freshet_batch::Rows;
use freshet_expr::Context;
use freshet_plan::QueryPlan;
use freshet_protocol::{LentBatch, LentIndex, Loan};
use freshet_value::{Id, Timestamp};
use parking_lot::Mutex;

use super::SMALL_QUERY_STEPS;
use super::file::FileName;
use crate::arrangement::{Batch, Batches, Packed};
use crate::reading::{QuerySources, ReadIndex, too_much_work};
use crate::shelf::Edition;
use crate::throttle::Throttle;

/// What a small query may hold, and return.
const SMALL_QUERY_BYTES: usize = 256 << 10;
const SMALLEST_CHARGE: Duration = Duration::from_millis(5);
/// A query is timed by the wall clock, since reading its thread's takes a system call, which costs as much as a lookup.
/// Past this for each of its steps, its thread was not running.
const LONGEST_STEP: Duration = Duration::from_micros(10);

/// What one incarnation of a replica has lent.
pub struct Borrowed {
    loans: Mutex<HashMap<Id, Arc<Taken>>>,
    /// Holds the sessions to the replica's cores.
    throttle: Throttle,
    /// What they have spent, and the replica has not been told of.
    uncharged: Mutex<Duration>,
}

struct Taken {
    /// As in the loan. One is absent if it could not be mapped.
    batches: Vec<Option<Batch>>,
    /// Present if all the batches are.
    edition: Option<Edition>,
}

/// Some indexes, at one time.
pub struct BorrowedIndexes(QuerySources<'static>, Arc<Borrowed>);

impl Borrowed {
    pub fn new(cores: usize) -> Self {
        Self { loans: Mutex::default(), throttle: Throttle::new(cores), uncharged: Mutex::default() }
    }

    /// What the replica is to count as its own, once that is worth a message.
    pub fn take_charge(&self) -> Option<Duration> {
        let mut uncharged = self.uncharged.lock();
        (*uncharged >= SMALLEST_CHARGE).then(|| std::mem::take(&mut *uncharged))
    }

    /// Takes a replica's loans, in their order. Letting go of the previous one may take a while.
    pub fn take(&self, Loan { index, contents }: Loan) {
        let previous = self.loans.lock().get(&index).cloned();
        let Some(LentIndex { since, upper, batches, first_of_errors }) = contents else {
            return drop(self.loans.lock().remove(&index));
        };
        let take = |batch| match batch {
            LentBatch::Kept(place) => previous.as_ref()?.batches.get(place).cloned()?,
            LentBatch::New(bytes) => postcard::from_bytes::<Packed<FileName>>(&bytes).ok()?.unpack(FileName::map),
        };
        let batches: Vec<Option<Batch>> = batches.into_iter().map(take).collect();
        let all = |batches: &[Option<Batch>]| batches.iter().cloned().collect::<Option<Batches>>();
        let parts = batches.split_at_checked(first_of_errors).and_then(|(rows, errors)| all(rows).zip(all(errors)));
        let edition = parts.map(|(rows, errors)| Edition { rows, errors, since, upper });
        if edition.is_none() {
            tracing::debug!(%index, "cannot map the batches of an index");
        }
        self.loans.lock().insert(index, Arc::new(Taken { batches, edition }));
    }

    /// Lets go of everything, which may take a while.
    pub fn clear(&self) {
        let _loans = std::mem::take(&mut *self.loans.lock());
    }

    /// The indexes at `time`, if the loan of each is right for it. They are as in [`freshet_protocol::Query`].
    pub fn read(self: &Arc<Self>, indexes: &[(Id, Timestamp)], time: Timestamp) -> Option<BorrowedIndexes> {
        if self.throttle.is_overdrawn() {
            return None;
        }
        let loans = self.loans.lock();
        let read = |(id, changed): &(Id, Timestamp)| {
            let edition = loans.get(id)?.edition.as_ref()?;
            (edition.since <= time && edition.upper > *changed).then(|| ReadIndex::new(*id, edition.clone()))
        };
        let indexes = indexes.iter().map(read).collect::<Option<_>>()?;
        Some(BorrowedIndexes(QuerySources::new(None, indexes, time, SMALL_QUERY_STEPS), self.clone()))
    }
}

impl BorrowedIndexes {
    /// The answer, if the query is small and succeeds. Otherwise it is for a replica to run. It cannot be cancelled, so
    /// the plan must be [light](QueryPlan::is_light).
    pub fn run(self, plan: &QueryPlan, context: &Context) -> Option<Rows> {
        let (began, mut rows) = (Instant::now(), Rows::new());
        let emit = &mut |row: &[u8], count| {
            rows.push(row, count);
            if rows.bytes() > SMALL_QUERY_BYTES { Err(too_much_work()) } else { Ok(()) }
        };
        let ran = freshet_query::run_within(SMALL_QUERY_BYTES, plan, context, &self.0, &|| Err(too_much_work()), emit);
        let steps = SMALL_QUERY_STEPS - self.0.steps_left.get().max(0);
        let spent = began.elapsed().min(LONGEST_STEP * (1 + steps as u32));
        self.1.throttle.add(spent);
        *self.1.uncharged.lock() += spent;
        ran.ok().map(|()| rows)
    }
}
