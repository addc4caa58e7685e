//! What the clients of a soak asked, and what they were told.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::bank::{Bank, Row, Transfer};

/// From before a request was sent until after its answer came, since the start of the run.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: Duration,
    pub end: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Committed,
    Aborted,
    /// The answer to its commit was lost.
    Unknown,
}

pub type Key = i32;
/// No two appends have the same.
pub type Item = i32;

#[derive(Clone, Debug)]
pub enum Step {
    Append(Key, Item),
    /// With the name of the way by which the list was read.
    Read(Key, Vec<Item>, &'static str),
}

#[derive(Clone, Debug)]
pub struct Transaction {
    pub steps: Vec<Step>,
    pub fate: Fate,
    pub span: Span,
}

#[derive(Clone, Debug, Default)]
pub struct Lists {
    pub transactions: Vec<Transaction>,
    /// As they were once every client had stopped.
    pub last: BTreeMap<Key, Vec<Item>>,
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub transfer: Transfer,
    pub fate: Fate,
    pub span: Span,
}

/// Views that were read at one time. The tallies are among them.
#[derive(Clone, Debug)]
pub struct Audit {
    pub views: Vec<usize>,
    pub rows: Vec<Row>,
    pub span: Span,
}

/// What one subscription or sink gave. The tallies are among its views.
#[derive(Clone, Debug)]
pub struct Feed {
    pub name: String,
    pub views: Vec<usize>,
    pub start: Duration,
    pub events: Vec<Event>,
    /// It was followed until after the last transfer.
    pub is_whole: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub time: u64,
    /// Absent if the event only says that no earlier time follows.
    pub change: Option<(Row, i64)>,
}

#[derive(Clone, Debug, Default)]
pub struct Banking {
    pub attempts: Vec<Attempt>,
    pub audits: Vec<Audit>,
    pub feeds: Vec<Feed>,
    /// The table of transfers, once every client had stopped.
    pub ledger: Vec<Transfer>,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub lists: Lists,
    /// By [`Bank`].
    pub banks: [Banking; 2],
    /// How often each kind of fault was made.
    pub faults: BTreeMap<&'static str, u64>,
    /// How often each kind of work succeeded.
    pub progress: BTreeMap<String, u64>,
    /// How often each SQLSTATE that a fault explains was given.
    pub errors: BTreeMap<String, u64>,
    /// Errors that no fault explains, and signs of bugs in the log.
    pub alarms: Vec<String>,
    /// The work that did not go on once the faults had been undone.
    pub stalls: Vec<String>,
    pub duration: Duration,
}

impl History {
    pub fn bank(&mut self, bank: Bank) -> &mut Banking {
        &mut self.banks[bank as usize]
    }
}

impl fmt::Display for History {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let faults: u64 = self.faults.values().sum();
        writeln!(formatter, "{faults} faults in {:.0?}: {:#?}", self.duration, self.faults)?;
        writeln!(formatter, "done: {:#?}\nerrors: {:?}", self.progress, self.errors)?;
        let transfers = self.banks.iter().flat_map(|bank| &bank.attempts).map(|attempt| attempt.fate);
        let fates: Vec<_> = self.lists.transactions.iter().map(|it| it.fate).chain(transfers).collect();
        for fate in [Fate::Committed, Fate::Aborted, Fate::Unknown] {
            writeln!(formatter, "transactions {fate:?}: {}", fates.iter().filter(|it| **it == fate).count())?;
        }
        let feeds = || self.banks.iter().flat_map(|bank| &bank.feeds);
        let changes = feeds().flat_map(|feed| &feed.events).filter(|event| event.change.is_some()).count();
        write!(formatter, "{changes} changes in {} subscriptions and sinks", feeds().count())
    }
}
