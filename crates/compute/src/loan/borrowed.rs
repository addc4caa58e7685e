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
use crate::arrangement::{Batch, Batches};
use crate::reading::{QuerySources, ReadIndex, too_much_work};
use crate::shelf::Edition;

/// What a small query may hold, and return.
const SMALL_QUERY_BYTES: usize = 256 << 10;
/// It cannot be cancelled while it runs in the session.
const SMALL_QUERY_TIME: Duration = Duration::from_millis(50);

/// What one incarnation of a replica has lent.
#[derive(Default)]
pub struct Borrowed(Mutex<HashMap<Id, Arc<Taken>>>);

struct Taken {
    /// As in the loan. One is absent if it could not be mapped.
    batches: Vec<Option<Batch>>,
    /// Present if all the batches are.
    edition: Option<Edition>,
}

/// Some indexes, at one time.
pub struct BorrowedIndexes(QuerySources<'static>);

impl Borrowed {
    /// Takes a replica's loans, in their order. Letting go of the previous one may take a while.
    pub fn take(&self, Loan { index, contents }: Loan) {
        let previous = self.0.lock().get(&index).cloned();
        let Some(LentIndex { since, upper, batches, first_of_errors }) = contents else {
            return drop(self.0.lock().remove(&index));
        };
        let take = |batch| match batch {
            LentBatch::Kept(place) => previous.as_ref()?.batches.get(place).cloned()?,
            LentBatch::New(bytes) => postcard::from_bytes(&bytes).ok(),
        };
        let batches: Vec<Option<Batch>> = batches.into_iter().map(take).collect();
        let all = |batches: &[Option<Batch>]| batches.iter().cloned().collect::<Option<Batches>>();
        let parts = batches.split_at_checked(first_of_errors).and_then(|(rows, errors)| all(rows).zip(all(errors)));
        let edition = parts.map(|(rows, errors)| Edition { rows, errors, since, upper });
        if edition.is_none() {
            tracing::debug!(%index, "cannot map the batches of an index");
        }
        self.0.lock().insert(index, Arc::new(Taken { batches, edition }));
    }

    /// Lets go of everything, which may take a while.
    pub fn clear(&self) {
        let _loans = std::mem::take(&mut *self.0.lock());
    }

    /// The indexes at `time`, if the loan of each is right for it. They are as in [`freshet_protocol::Query`].
    pub fn read(&self, indexes: &[(Id, Timestamp)], time: Timestamp) -> Option<BorrowedIndexes> {
        let loans = self.0.lock();
        let read = |(id, changed): &(Id, Timestamp)| {
            let edition = loans.get(id)?.edition.as_ref()?;
            (edition.since <= time && edition.upper > *changed).then(|| ReadIndex::new(*id, edition.clone()))
        };
        let indexes = indexes.iter().map(read).collect::<Option<_>>()?;
        Some(BorrowedIndexes(QuerySources::new(None, indexes, time, SMALL_QUERY_STEPS)))
    }
}

impl BorrowedIndexes {
    /// The answer, if the query is small and succeeds. Otherwise it is for a replica to run.
    pub fn run(mut self, plan: &QueryPlan, context: &Context) -> Option<Rows> {
        self.0.deadline = Some(Instant::now() + SMALL_QUERY_TIME);
        let mut rows = Rows::new();
        let emit = &mut |row: &[u8], count| {
            rows.push(row, count);
            if rows.bytes() > SMALL_QUERY_BYTES { Err(too_much_work()) } else { Ok(()) }
        };
        freshet_query::run_within(SMALL_QUERY_BYTES, plan, context, &self.0, &|| Err(too_much_work()), emit).ok()?;
        Some(rows)
    }
}
