//! The replica's side of a loan: a thread that lends an index once that pays, and ends a loan that is out of date.
//!
//! Queries pay for a loan in advance, so lending costs no more than the crossings that it would have saved. The lender
//! holds the files that it has lent, so that the disk that the server keeps in use is counted as the replica's.

use std::io;
use std::rc::Rc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use freshet_protocol::{LentBatch, LentIndex, Loan, Report};
use freshet_value::{Id, Result, Timestamp};

use super::file::LentFile;
use crate::arrangement::Batch;
use crate::ledger::Reporter;
use crate::shelf::{Edition, Shelf};

/// An index that changes more often than once in so many small queries is not lent.
const QUERIES_PER_REQUEST: usize = 16;
/// Lending so much takes about as long as one query's crossing.
const BYTES_PER_QUERY: usize = 32 << 10;
/// After a change, the server keeps its mappings this long, for the next loan to use.
const GRACE: Duration = Duration::from_millis(100);
/// Bounds the server's copies of small batches.
const MAX_INDEXES: usize = 128;

/// The thread ends soon after this is dropped.
pub struct Lender(Arc<Sender<Event>>);

enum Event {
    Requested(Id, Arc<Shelf>),
    Changed(Id),
}

struct Lending {
    accounts: HashMap<Id, Account>,
    events: Weak<Sender<Event>>,
    reporter: Reporter,
}

struct Account {
    shelf: Arc<Shelf>,
    /// What the server has, and its upper.
    lent: Vec<Batch>,
    files: Vec<Option<Rc<LentFile>>>,
    upper: Timestamp,
    paid_bytes: usize,
    requested: Instant,
    /// Absent while the shelf is watched for a change.
    review: Option<Instant>,
}

impl Lender {
    pub fn start(reporter: Reporter) -> Result<Self> {
        let (sender, events) = channel();
        let sender = Arc::new(sender);
        let own = Arc::downgrade(&sender);
        let lend = move || Lending { accounts: HashMap::default(), events: own, reporter }.run(&events);
        thread::Builder::new().name("lender".into()).spawn(lend)?;
        Ok(Self(sender))
    }

    /// Notes a query that the server could have answered with a loan.
    pub fn note_small_query(&self, index: Id, shelf: &Arc<Shelf>) {
        if shelf.count_query().is_multiple_of(QUERIES_PER_REQUEST) {
            // Without the thread there are no loans, and queries go on as they are.
            let _ = self.0.send(Event::Requested(index, shelf.clone()));
        }
    }
}

impl Lending {
    fn run(mut self, events: &Receiver<Event>) {
        loop {
            let reviews = self.accounts.iter().filter_map(|(index, account)| Some((account.review?, *index)));
            let event = match reviews.min() {
                Some((due, index)) if due <= Instant::now() => {
                    self.review(index);
                    continue;
                }
                Some((due, _)) => events.recv_timeout(due.saturating_duration_since(Instant::now())),
                None => events.recv().map_err(RecvTimeoutError::from),
            };
            match event {
                Ok(Event::Requested(index, shelf)) => self.consider(index, shelf),
                Ok(Event::Changed(index)) => {
                    if let Some(account) = self.accounts.get_mut(&index) {
                        account.review.get_or_insert_with(|| Instant::now() + GRACE);
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    /// What is on the shelf now. Its next change is an event.
    fn watch(&self, index: Id, shelf: &Shelf) -> Option<Edition> {
        let events = self.events.clone();
        shelf.watch(move || drop(events.upgrade().map(|events| events.send(Event::Changed(index)))))
    }

    /// Lends the index, if the queries so far have paid for that.
    fn consider(&mut self, index: Id, shelf: Arc<Shelf>) {
        let Some(edition) = self.watch(index, &shelf) else { return };
        let account = self.account(index, shelf);
        let batches: Vec<Batch> = edition.batches().cloned().collect();
        let new = batches.iter().filter(|batch| batch.place_among(&account.lent).is_none());
        let price_bytes: usize = new.map(|batch| batch.bytes).sum();
        if price_bytes == 0 && edition.upper == account.upper {
            return;
        }
        account.paid_bytes += QUERIES_PER_REQUEST * BYTES_PER_QUERY;
        if account.paid_bytes < price_bytes {
            return;
        }
        let lend = |batch: &Batch| -> io::Result<_> {
            if let Some(place) = batch.place_among(&account.lent) {
                return Ok((LentBatch::Kept(place), account.files[place].clone()));
            }
            let mut file = None;
            let packed = batch.pack(|parts| file.insert(Rc::new(LentFile::write(parts)?)).name())?;
            Ok((LentBatch::New(postcard::to_stdvec(&packed).map_err(io::Error::other)?.into()), file))
        };
        // It fails when the disk is full.
        let Ok((lent, files)) = batches.iter().map(lend).collect() else { return self.end(index) };
        account.files = files;
        let Edition { since, upper, .. } = edition;
        (account.lent, account.upper, account.paid_bytes, account.review) = (batches, upper, 0, None);
        let contents = LentIndex { since, upper, batches: lent, first_of_errors: edition.rows.len() };
        (self.reporter)(Report::Loan(Loan { index, contents: Some(contents) }));
    }

    fn account(&mut self, index: Id, shelf: Arc<Shelf>) -> &mut Account {
        let replaced = match self.accounts.get(&index) {
            Some(account) => (!Arc::ptr_eq(&account.shelf, &shelf)).then_some(index),
            None if self.accounts.len() < MAX_INDEXES => None,
            None => self.accounts.iter().min_by_key(|(_, account)| account.requested).map(|(index, _)| *index),
        };
        replaced.into_iter().for_each(|index| self.end(index));
        let requested = Instant::now();
        let open = || Account {
            shelf,
            lent: Vec::new(),
            files: Vec::new(),
            upper: Timestamp::MIN,
            paid_bytes: 0,
            requested,
            review: None,
        };
        self.accounts.entry(index).and_modify(|account| account.requested = requested).or_insert_with(open)
    }

    /// Ends the loan if it keeps a batch alive that the index has no more use for.
    fn review(&mut self, index: Id) {
        let present = self.watch(index, &self.accounts[&index].shelf);
        let present: Option<Vec<_>> = present.map(|edition| edition.batches().cloned().collect());
        let Some(account) = self.accounts.get_mut(&index) else { return };
        account.review = None;
        if !present.is_some_and(|present| account.lent.iter().all(|batch| batch.place_among(&present).is_some())) {
            self.end(index);
        }
    }

    fn end(&mut self, index: Id) {
        if self.accounts.remove(&index).is_some_and(|account| account.upper > Timestamp::MIN) {
            (self.reporter)(Report::Loan(Loan { index, contents: None }));
        }
    }
}
