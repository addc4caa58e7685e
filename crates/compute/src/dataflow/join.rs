//! The join: each side's changes are looked up in what the other side holds.
//!
//! Two sides with arrangements of their own may take turns in any order, since each bunch is matched with exactly the
//! bunches before it. An index already holds all its changes at the time. So where there is one, time decides: of two
//! changes at the same time, one side sees the other and the other does not. A step of a delta join is a join whose
//! left side keeps nothing and whose right side has no changes.
//!
//! In a join with spans, each value begins with its [`Span`], and a change seeks those that overlap its own.

use std::ops::Range;
use std::rc::Rc;

use freshet_batch::{BATCH_BYTES, Rows};
use freshet_expr::{Evaluator, Span};
use freshet_plan::UnmatchedKeys;
use freshet_value::{Diff, Error, Result, SqlState, Timestamp, row};

use super::inbox::Bunch;
use super::index::Index;
use super::operator::{Operator, Turn};
use super::time::Time;
use crate::arrangement::{Batch, Lookup, Trace};
use crate::memory::bunch_bytes;

/// A wider pair is evaluated where its rows lie, and not as part of a batch.
const WIDEST_COPIED_PAIR: usize = 256;
/// Stepping over so many spans costs about as much as a seek.
const STEPS_PER_SEEK: usize = 4;

/// Where one side's rows are.
pub enum Memory {
    Nowhere,
    Own(Trace),
    Shared(Rc<Index>),
}

pub struct Side {
    pub memory: Memory,
    /// Whether the other side's changes see this one as it was before their time. At `as_of` they never do.
    pub lags: bool,
    /// Whether it has only keys, each of which is one row if its count is positive.
    pub is_distinct: bool,
}

impl Side {
    fn trace(&self) -> Option<&Trace> {
        match &self.memory {
            Memory::Nowhere => None,
            Memory::Own(trace) => Some(trace),
            Memory::Shared(index) => Some(&index.rows),
        }
    }
}

/// Takes the left side's keyed changes on port 0, and the right side's on port 1.
pub struct Join {
    sides: [Side; 2],
    pairing: Pairing,
    as_of: Timestamp,
    probe: Option<Probe>,
}

pub struct Pairing {
    pub linear: Evaluator,
    /// The columns to take of left rows that may have more.
    pub left_arity: Option<usize>,
    pub unmatched: UnmatchedKeys,
    pub has_spans: bool,
}

/// One side's changes, part of the way through being looked up.
struct Probe {
    time: Time,
    side: usize,
    changes: Batch,
    /// The number of keys begun.
    keys: usize,
    /// The changes to the key begun last.
    updates: Range<usize>,
    lookup: Lookup,
    /// With spans, the first of `updates` has been paired with the values before this.
    from: Vec<u8>,
    /// Whether the side that it looks into is distinct.
    finds_one: bool,
    /// If its own side is distinct: that side before the changes, and whether the key begun last came or went.
    presence: Option<(Lookup, Diff)>,
}

pub fn too_many_copies() -> Error {
    Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "a row occurs too many times to be counted")
}

impl Join {
    pub fn new(sides: [Side; 2], pairing: Pairing, as_of: Timestamp) -> Self {
        Self { sides, pairing, as_of, probe: None }
    }

    /// The time at which changes at `time` see `side`.
    fn seen_at(&self, side: &Side, time: Timestamp) -> Timestamp {
        if side.lags { time.previous().max(self.as_of) } else { time }
    }

    /// Arranges a bunch, and returns the work of looking it up, if there is any.
    fn absorb(&self, bunch: &Bunch) -> Option<Probe> {
        let (own, other, time) = (&self.sides[bunch.port], &self.sides[1 - bunch.port], bunch.time.timestamp);
        let changes = Batch::sort(&bunch.chunks, time);
        let presence = own.trace().filter(|_| own.is_distinct).map(|trace| (Lookup::new(trace.batches(), time), 0));
        if let Memory::Own(trace) = &own.memory {
            trace.compact(self.seen_at(own, time));
            trace.insert_lazily(changes.clone());
        }
        let batches = Some(other.trace()?.batches()).filter(|batches| !batches.is_empty())?;
        let lookup = Lookup::new(batches, self.seen_at(other, time));
        Some(Probe {
            time: bunch.time,
            side: bunch.port,
            changes,
            keys: 0,
            updates: 0..0,
            lookup,
            from: Vec::new(),
            finds_one: other.is_distinct,
            presence,
        })
    }
}

impl Pairing {
    /// Takes a changed row of that `side` and a row of the other, each with its count.
    #[inline(always)]
    fn add(
        &self,
        side: usize,
        [(changed, diff), (held, count)]: [(&[u8], Diff); 2],
        pairs: &mut Rows,
        turn: &mut Turn,
    ) {
        let (left, right) = if side == 0 { (changed, held) } else { (held, changed) };
        let left = self.left_arity.map_or(left, |arity| row::split_at(left, arity).0);
        match diff.checked_mul(count) {
            Some(product) if left.len() + right.len() > WIDEST_COPIED_PAIR => {
                turn.output.write(product, |out| self.linear.apply_pair(left, right, &turn.scratch.env(), out));
            }
            Some(product) => pairs.push_with(left, 0, product, |out| out.extend_from_slice(right)),
            None => turn.output.error(&too_many_copies(), diff.signum() * count.signum()),
        }
        if pairs.bytes() >= BATCH_BYTES {
            self.emit(std::mem::replace(pairs, pairs.with_same_capacity()), turn);
        }
    }

    fn emit(&self, pairs: Rows, turn: &mut Turn) {
        let columns = self.linear.unpack(&pairs).map(freshet_batch::Batch::Columns);
        turn.evaluate(&self.linear, columns.unwrap_or(freshet_batch::Batch::Rows(pairs)));
    }
}

impl Probe {
    /// Returns whether it has finished.
    fn work(&mut self, pairing: &Pairing, turn: &mut Turn) -> bool {
        turn.output.at(self.time);
        let mut pairs = Rows::new();
        let is_finished = match pairing.has_spans {
            true => self.find_overlaps(pairing, &mut pairs, turn),
            false => self.find_pairs(pairing, &mut pairs, turn),
        };
        pairing.emit(pairs, turn);
        is_finished
    }

    #[inline]
    fn begin_key(&mut self, pairing: &Pairing) {
        let key = self.changes.key(self.keys);
        self.updates = self.changes.updates(self.keys);
        self.keys += 1;
        if !pairing.unmatched.contains(key)
            && !self.lookup.find(key).is_exhausted()
            && let Some((earlier, diff)) = &mut self.presence
        {
            let before = earlier.find(key).next_value().map_or(0, |(_, count)| count);
            *diff = before.wrapping_add(self.changes.diff(self.updates.start)).clamp(0, 1) - before.clamp(0, 1);
            if *diff == 0 {
                self.lookup.values.exhaust();
            }
        }
    }

    /// Leaves the last of them, which are too few for a batch, in `pairs`.
    fn find_pairs(&mut self, pairing: &Pairing, pairs: &mut Rows, turn: &mut Turn) -> bool {
        while turn.fuel.remains() {
            let Some((held, count)) = self.lookup.values.next_value() else {
                self.keys = self.lookup.skip(&self.changes, self.keys);
                if self.keys == self.changes.key_count() {
                    return true;
                }
                self.begin_key(pairing);
                turn.fuel.spend(1);
                continue;
            };
            let count = if self.finds_one { count.clamp(0, 1) } else { count };
            turn.fuel.spend(self.updates.len());
            for update in self.updates.clone().filter(|_| count != 0) {
                let changed = self.changes.value(update);
                let diff = self.presence.as_ref().map_or_else(|| self.changes.diff(update), |(_, diff)| *diff);
                pairing.add(self.side, [(changed, diff), (held, count)], pairs, turn);
            }
        }
        false
    }

    /// The same, for a join with spans. Neither of its sides is distinct.
    fn find_overlaps(&mut self, pairing: &Pairing, pairs: &mut Rows, turn: &mut Turn) -> bool {
        while turn.fuel.remains() {
            turn.fuel.spend(1);
            if self.updates.is_empty() || self.lookup.values.is_exhausted() {
                self.lookup.values.exhaust();
                self.keys = self.lookup.skip(&self.changes, self.keys);
                if self.keys == self.changes.key_count() {
                    return true;
                }
                self.begin_key(pairing);
            } else {
                self.from = self.pair_overlaps(pairing, pairs, turn).unwrap_or_default();
                self.updates.start += usize::from(self.from.is_empty());
            }
        }
        false
    }

    /// Pairs the first of `updates` until it is time to seek or to yield. Returns where to go on, if anywhere.
    fn pair_overlaps(&self, pairing: &Pairing, pairs: &mut Rows, turn: &mut Turn) -> Option<Vec<u8>> {
        let (span, changed) = Span::split(self.changes.value(self.updates.start))?;
        let (diff, mut steps) = (self.changes.diff(self.updates.start), 0);
        for (value, count) in self.lookup.values.onwards(&self.from) {
            if !turn.fuel.remains() && *value > *self.from {
                return Some(value.to_vec());
            }
            turn.fuel.spend(1);
            let (other, held) = Span::split(value)?;
            if span.overlaps(other) {
                pairing.add(self.side, [(changed, diff), (held, count)], pairs, turn);
            } else if let Some(next) = span.next_after(other) {
                steps += 1;
                if steps >= STEPS_PER_SEEK {
                    return Some(next.to_vec());
                }
            }
        }
        None
    }
}

impl Operator for Join {
    fn run(&mut self, turn: &mut Turn) -> Result<()> {
        while turn.fuel.remains() {
            if let Some(probe) = &mut self.probe {
                if probe.work(&self.pairing, turn) {
                    self.sides[1 - probe.side].trace().inspect(|trace| trace.charge_for(&probe.lookup));
                    if let (Some(trace), Some((earlier, _))) = (self.sides[probe.side].trace(), &probe.presence) {
                        trace.charge_for(earlier);
                    }
                    self.probe = None;
                }
            } else if let Some(bunch) = turn.inbox.take_ready(turn.frontier, bunch_bytes()) {
                turn.fuel.spend(bunch.len());
                self.probe = self.absorb(&bunch);
            } else {
                break;
            }
        }
        for side in &self.sides {
            if let Memory::Own(trace) = &side.memory {
                trace.compact(self.seen_at(side, turn.taken().timestamp));
            }
        }
        Ok(())
    }

    fn held(&self) -> Option<Time> {
        self.probe.as_ref().map(|probe| probe.time)
    }
}
