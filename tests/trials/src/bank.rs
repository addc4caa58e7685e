//! A bank: accounts, the transfers between them, and views of both, each in SQL and again in Rust.

use std::cmp::Reverse;

pub const ACCOUNTS: usize = 16;
pub const TELLERS: usize = 2;
pub const OPENING_BALANCE: i64 = 100;
const BRANCHES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bank {
    /// In tables.
    Local,
    /// In PostgreSQL, and seen through a source.
    Upstream,
}

impl Bank {
    pub const ALL: [Self; 2] = [Self::Local, Self::Upstream];

    pub fn schema(self) -> &'static str {
        match self {
            Self::Local => "here",
            Self::Upstream => "there",
        }
    }
}

/// A teller makes one at a time, so any state of the bank has the first so many of each teller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Transfer {
    pub teller: usize,
    pub number: usize,
    pub payer: usize,
    pub payee: usize,
    pub amount: i64,
}

/// The sum of some transfers.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    paid: [i64; ACCOUNTS],
    received: [i64; ACCOUNTS],
    transfers: [i64; TELLERS],
    turnover: [i64; TELLERS],
}

impl Totals {
    pub fn with(mut self, transfer: &Transfer) -> Self {
        self.paid[transfer.payer] += transfer.amount;
        self.received[transfer.payee] += transfer.amount;
        self.transfers[transfer.teller] += 1;
        self.turnover[transfer.teller] += transfer.amount;
        self
    }

    pub fn plus(self, other: Self) -> Self {
        fn add<const N: usize>(left: [i64; N], right: [i64; N]) -> [i64; N] {
            std::array::from_fn(|index| left[index] + right[index])
        }
        Self {
            paid: add(self.paid, other.paid),
            received: add(self.received, other.received),
            transfers: add(self.transfers, other.transfers),
            turnover: add(self.turnover, other.turnover),
        }
    }

    fn balance(&self, account: usize) -> i64 {
        OPENING_BALANCE + self.received[account] - self.paid[account]
    }

    /// What the views have, in order.
    pub fn rows(&self, views: &[usize]) -> Vec<Row> {
        let rows_of = |&view: &usize| (VIEWS[view].rows)(self).into_iter().map(move |values| Row { view, values });
        let mut rows: Vec<_> = views.iter().flat_map(rows_of).collect();
        rows.sort_unstable();
        rows
    }
}

/// A row of one of the [`VIEWS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub view: usize,
    pub values: [i64; 3],
}

/// Each has the columns `(key, a, b)`.
pub struct View {
    pub name: &'static str,
    /// Where it is materialized, if it is.
    pub cluster: Option<&'static str>,
    pub is_indexed: bool,
    /// `$` stands for the bank's schema.
    query: &'static str,
    rows: fn(&Totals) -> Vec<[i64; 3]>,
}

impl View {
    pub fn query(&self, bank: Bank) -> String {
        let query = self.query.replace('$', bank.schema());
        format!("SELECT key::int8, a::int8, b::int8 FROM ({query}) AS q (key, a, b)")
    }
}

/// The view that counts each teller's transfers. Whatever is read with it can be computed from it.
pub const TALLIES: usize = 0;

pub const VIEWS: &[View] = &[
    View {
        name: "tallies",
        cluster: Some("transform"),
        is_indexed: true,
        query: "SELECT teller, count(*), sum(amount) FROM $.transfers GROUP BY teller",
        rows: |totals| {
            let busy = (0..TELLERS).filter(|teller| totals.transfers[*teller] > 0);
            busy.map(|teller| [teller as i64, totals.transfers[teller], totals.turnover[teller]]).collect()
        },
    },
    View {
        name: "balances",
        cluster: None,
        is_indexed: false,
        query: "SELECT id, balance, 0 FROM $.accounts",
        rows: |totals| (0..ACCOUNTS).map(|id| [id as i64, totals.balance(id), 0]).collect(),
    },
    View {
        name: "branches",
        cluster: Some("transform"),
        is_indexed: false,
        query: "SELECT id % 4, sum(balance), min(balance) FROM $.accounts GROUP BY 1",
        rows: |totals| {
            let balances = |branch| (branch..ACCOUNTS).step_by(BRANCHES).map(|id| totals.balance(id));
            (0..BRANCHES).map(|it| [it as i64, balances(it).sum(), balances(it).min().unwrap()]).collect()
        },
    },
    View {
        name: "total",
        cluster: Some("serving"),
        is_indexed: false,
        query: "SELECT 0, sum(a), min(b) FROM $.branches",
        rows: |totals| {
            vec![[0, OPENING_BALANCE * ACCOUNTS as i64, (0..ACCOUNTS).map(|id| totals.balance(id)).min().unwrap()]]
        },
    },
    View {
        name: "richest",
        cluster: None,
        is_indexed: true,
        query: "SELECT id, balance, 0 FROM $.accounts ORDER BY balance DESC, id LIMIT 3",
        rows: |totals| {
            let mut ids = Vec::from_iter(0..ACCOUNTS);
            ids.sort_by_key(|id| Reverse(totals.balance(*id)));
            ids[..3].iter().map(|id| [*id as i64, totals.balance(*id), 0]).collect()
        },
    },
    View {
        name: "spending",
        cluster: Some("transform"),
        is_indexed: true,
        query: "SELECT id, balance, coalesce(paid, 0) FROM $.accounts
                LEFT JOIN (SELECT payer, sum(amount) AS paid FROM $.transfers GROUP BY payer) AS p ON payer = id",
        rows: |totals| (0..ACCOUNTS).map(|id| [id as i64, totals.balance(id), totals.paid[id]]).collect(),
    },
];

pub fn all_views() -> Vec<usize> {
    (0..VIEWS.len()).collect()
}
