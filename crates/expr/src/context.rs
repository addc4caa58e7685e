//! What an expression can read besides its row.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use freshet_value::{Arena, Datum, Error, Result, Row, TimeZone, Timestamp, row};
use serde::{Deserialize, Serialize};

use crate::Directory;

/// What stays fixed while a statement runs, or while a dataflow lives.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Context {
    pub zone: TimeZone,
    /// `now()`, as a `timestamptz`: microseconds since 2000.
    pub now: i64,
    /// The time at which the statement reads. Without one, `mz_now()` fails.
    pub mz_now: Option<Timestamp>,
    pub parameters: Parameters,
    pub session: Arc<Session>,
    #[serde(skip)]
    pub sequences: crate::Sequences,
}

/// The values of `$1`, `$2` and so on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameters {
    values: Row,
    /// Where each full stride of values ends, so that thousands of them are not each sought from the first.
    stride_ends: Vec<usize>,
}

impl Parameters {
    const STRIDE: usize = 16;

    #[inline]
    pub fn get(&self, index: usize) -> Option<Datum<'_>> {
        let start = (index / Self::STRIDE).checked_sub(1).map_or(Some(&0), |stride| self.stride_ends.get(stride))?;
        row::iter(&self.values[*start..]).nth(index % Self::STRIDE)
    }
}

impl From<Row> for Parameters {
    fn from(values: Row) -> Self {
        let mut rest = values.iter();
        let next_end = || rest.nth(Self::STRIDE - 1).map(|_| values.len() - rest.rest().len());
        Self { stride_ends: std::iter::from_fn(next_end).collect(), values }
    }
}

/// What functions tell of the session. It changes rarely, so statements share it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    /// Whose rights it has.
    pub user: String,
    /// Who logged in.
    pub session_user: String,
    pub database: String,
    /// The schemas of the search path that exist, in order.
    pub schemas: Vec<String>,
    pub backend_pid: i32,
    /// Each setting as SHOW gives it, by its name in lower case.
    pub settings: BTreeMap<String, String>,
    pub directory: Directory,
    #[serde(skip)]
    pub assignments: Assignments,
}

/// A setting, its value, and whether that lasts only for the transaction.
type Assignment = (String, String, bool);

/// What `set_config` has asked for. Only a plan that runs in the session can ask.
#[derive(Clone, Debug, Default)]
pub struct Assignments(Option<Arc<Mutex<Vec<Assignment>>>>);

impl Assignments {
    pub fn allowed() -> Self {
        Self(Some(Arc::default()))
    }

    pub(crate) fn push(&self, name: &str, value: &str, local: bool) -> Result<()> {
        let refused = || Error::unsupported("set_config() in this place").with_hint("Use SET.");
        let mut asked = self.0.as_ref().ok_or_else(refused)?.lock().unwrap_or_else(PoisonError::into_inner);
        asked.push((name.into(), value.into(), local));
        Ok(())
    }

    pub fn take(&self) -> Vec<Assignment> {
        let take = |asked: &Mutex<_>| std::mem::take(&mut *asked.lock().unwrap_or_else(PoisonError::into_inner));
        self.0.as_deref().map(take).unwrap_or_default()
    }
}

/// They are an output, and so tell no two contexts apart.
impl PartialEq for Assignments {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Assignments {}

/// Everything that one evaluation borrows. Make one for each row, after resetting the arena.
#[derive(Clone, Copy)]
pub struct Env<'a> {
    pub context: &'a Context,
    pub arena: &'a Arena,
    /// What [`crate::Scalar::Outer`] reads at level 0.
    pub outer: Option<&'a OuterRow<'a>>,
}

/// The packed row that an `Apply` is visiting, and those of the ones around it.
#[derive(Clone, Copy, Debug)]
pub struct OuterRow<'a> {
    pub row: &'a [u8],
    pub parent: Option<&'a OuterRow<'a>>,
}

/// What stays the same for all the rows of a batch.
#[derive(Clone, Copy)]
pub struct Bindings<'a> {
    pub context: &'a Context,
    pub outer: Option<&'a OuterRow<'a>>,
}

impl<'a> Bindings<'a> {
    /// The environment for one row. Frees what the last one left in `arena`.
    #[inline]
    pub fn env(self, arena: &'a mut Arena) -> Env<'a> {
        arena.reset();
        Env { context: self.context, arena, outer: self.outer }
    }
}

impl<'a> Env<'a> {
    /// With no outer rows.
    #[inline]
    pub fn new(context: &'a Context, arena: &'a Arena) -> Self {
        Self { context, arena, outer: None }
    }
}
