//! The groups of a reduction: in a hash table, and in an arrangement when memory is short.
//!
//! A hash table cannot spill, so one that is about to outgrow the replica is emptied into an arrangement, which can.
//! A group comes back when it is touched. It is in one place or the other, never both.

use foldhash::fast::RandomState;
use freshet_expr::Accumulator;
use freshet_value::{Datum, Diff, Timestamp, row};
use hashbrown::hash_map::{EntryRef, HashMap, IntoIter};
use smallvec::SmallVec;

use super::operator::Fuel;
use super::shard::Shard;
use crate::accounting::Gauge;
use crate::arrangement::{Batch, Lookup, Scan, Trace};
use crate::chunk::Chunk;
use crate::memory::{bunch_bytes, should_evict};

const INLINE_BYTES: usize = 16;
/// More groups than this do not stay in the processor's cache.
const CACHED_GROUPS: usize = 8192;

type Bytes = SmallVec<[u8; INLINE_BYTES]>;

pub struct Group {
    has_changed: bool,
    /// The ways in which the group's rows display its columns (1.0, 1.00), with their counts. None is zero.
    pub spellings: SmallVec<[(Bytes, Diff); 1]>,
    pub accumulators: Box<[Accumulator]>,
    /// The row or packed error last emitted. Neither is ever empty.
    pub output: Box<[u8]>,
}

impl Group {
    fn new(accumulators: usize) -> Self {
        let accumulators = vec![Accumulator::default(); accumulators].into();
        Self { has_changed: false, spellings: SmallVec::new(), accumulators, output: Box::default() }
    }

    /// Appends the group as a row, with `has_changed` first.
    fn encode(&self, out: &mut Vec<u8>) {
        let accumulators = postcard::to_stdvec(&self.accumulators).expect("accumulators encode");
        let fixed = [Datum::Bool(self.has_changed), Datum::Bytes(&accumulators), Datum::Bytes(&self.output)];
        let spellings = self.spellings.iter().flat_map(|(bytes, count)| [Datum::Bytes(bytes), Datum::Int(*count)]);
        fixed.into_iter().chain(spellings).for_each(|datum| row::push(out, datum));
    }

    fn decode(encoded: &[u8]) -> Option<Self> {
        let mut datums = row::iter(encoded);
        let fixed = (datums.next()?, datums.next()?, datums.next()?);
        let (Datum::Bool(has_changed), Datum::Bytes(accumulators), Datum::Bytes(output)) = fixed else { return None };
        let mut spellings = SmallVec::new();
        while let (Some(Datum::Bytes(bytes)), Some(Datum::Int(count))) = (datums.next(), datums.next()) {
            spellings.push((bytes.into(), count));
        }
        Some(Self {
            has_changed,
            spellings,
            accumulators: postcard::from_bytes(accumulators).ok()?,
            output: output.into(),
        })
    }

    fn is_empty(&self) -> bool {
        self.spellings.is_empty() && self.accumulators.iter().all(Accumulator::is_zero)
    }

    /// Roughly what it holds outside the table. Its spelling is about as long as its key.
    fn outside_bytes(&self, key: &[u8]) -> usize {
        size_of_val(&*self.accumulators) + self.output.len() + if key.len() > INLINE_BYTES { 2 * key.len() } else { 0 }
    }
}

pub struct Groups {
    table: HashMap<Bytes, Group, RandomState>,
    outside_bytes: usize,
    /// The keys of the groups in `table` that changed.
    changed: Vec<Bytes>,
    /// From [`Self::resume_settling`] until [`Self::settle_next`] runs out.
    is_settling: bool,
    evicted: Evicted,
    accumulators: usize,
    gauge: Gauge,
}

struct Evicted {
    trace: Trace,
    is_used: bool,
    /// Groups that came and went, and are yet to be put in `trace`.
    pending: Chunk,
    /// What is left of a table that is being evicted.
    leaving: Option<IntoIter<Bytes, Group>>,
    /// Whether a group was evicted before it had been settled.
    has_changed: bool,
    /// Looks for such groups.
    search: Option<Box<Scan>>,
}

impl Evicted {
    #[inline]
    fn take(&mut self, key: &[u8]) -> Option<Group> {
        if !self.is_used {
            return None;
        }
        let mut lookup = Lookup::new(self.trace.batches(), Timestamp::MAX);
        Some(recall(key, lookup.find(key).next_present()?.0, &mut self.pending))
    }

    fn flush(&mut self) {
        if !self.pending.is_empty() {
            self.trace.insert(Batch::sort(&[std::mem::take(&mut self.pending)], Timestamp::MIN));
        }
    }
}

fn recall(key: &[u8], encoded: &[u8], pending: &mut Chunk) -> Group {
    pending.push(key, encoded, -1);
    Group::decode(encoded).expect("an evicted group decodes")
}

impl Groups {
    /// Each group has so many accumulators.
    pub fn new(shard: &Shard, accumulators: usize) -> Self {
        let (trace, pending) = (shard.new_trace(), Chunk::default());
        Self {
            table: HashMap::default(),
            outside_bytes: 0,
            changed: Vec::new(),
            is_settling: false,
            evicted: Evicted { trace, is_used: false, pending, leaving: None, has_changed: false, search: None },
            accumulators,
            gauge: shard.new_gauge(),
        }
    }

    /// Brings groups into the processor's cache. A loop that only looks them up has several misses under way at once.
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        if self.table.len() > CACHED_GROUPS {
            let totals = keys.filter_map(|key| self.table.get(key)).flat_map(|group| &group.accumulators);
            std::hint::black_box(totals.map(|total| usize::from(total.is_zero())).sum::<usize>());
        }
    }

    /// The group with this key, marked as changed.
    #[inline]
    pub fn touch(&mut self, key: &[u8]) -> &mut Group {
        let (group, was_listed) = match self.table.entry_ref(key) {
            EntryRef::Occupied(entry) => (entry.into_mut(), true),
            EntryRef::Vacant(entry) => {
                let group = self.evicted.take(key).unwrap_or_else(|| Group::new(self.accumulators));
                self.outside_bytes += group.outside_bytes(key);
                (entry.insert(group), false)
            }
        };
        if !(std::mem::replace(&mut group.has_changed, true) && was_listed) {
            self.changed.push(key.into());
        }
        group
    }

    /// Evicts the table if memory is short, while there is fuel. Until it returns true, nothing else may be called.
    pub fn make_room(&mut self, fuel: &mut Fuel) -> bool {
        if !self.is_settling && should_evict(self.bytes()) {
            self.evicted.leaving = Some(std::mem::take(&mut self.table).into_iter());
            (self.outside_bytes, self.changed, self.evicted.is_used) = (0, Vec::new(), true);
        }
        let Evicted { leaving, pending, has_changed, .. } = &mut self.evicted;
        if let Some(groups) = leaving {
            let full_bytes = bunch_bytes();
            while fuel.remains()
                && pending.bytes() < full_bytes
                && let Some((key, group)) = groups.next()
            {
                fuel.spend(1);
                *has_changed |= group.has_changed;
                pending.buffer().extend_from_slice(&key);
                group.encode(pending.buffer());
                pending.finish_change(key.len(), 1);
            }
            leaving.take_if(|groups| groups.len() == 0);
        }
        self.evicted.flush();
        self.gauge.set(self.bytes(), self.table.len(), 0);
        self.evicted.leaving.is_none()
    }

    /// Gives [`Self::settle_next`] more to do if it has run out, and evicted groups have changed.
    pub fn resume_settling(&mut self, fuel: &mut Fuel) {
        if std::mem::replace(&mut self.is_settling, true) || !self.changed.is_empty() {
            return;
        }
        let Evicted { trace, pending, has_changed, search, .. } = &mut self.evicted;
        if std::mem::take(has_changed) {
            *search = Some(Box::new(Scan::all(trace.batches(), Timestamp::MAX)));
        }
        let full_bytes = bunch_bytes();
        while let Some(scan) = search.as_mut().filter(|_| fuel.remains() && pending.bytes() < full_bytes) {
            fuel.spend(1);
            match scan.next_row() {
                Some((key, encoded, _)) if row::iter(encoded).next() == Some(Datum::Bool(true)) => {
                    let group = recall(key, encoded, pending);
                    self.outside_bytes += group.outside_bytes(key);
                    self.table.insert(key.into(), group);
                    self.changed.push(key.into());
                }
                Some(_) => {}
                None => *search = None,
            }
        }
    }

    /// Has the changed groups that are at hand settled in key order.
    pub fn sort_changed(&mut self) {
        self.changed.sort_unstable_by(|one, other| other[..].cmp(&one[..]));
    }

    /// Has `settle` bring the output of one changed group up to date. Returns false if none is at hand.
    #[inline]
    pub fn settle_next(&mut self, settle: impl FnOnce(&[u8], &mut Group)) -> bool {
        let Some(key) = self.changed.pop() else {
            (self.changed, self.is_settling) = (Vec::new(), false);
            if self.table.len() < self.table.capacity() / 8 {
                self.table.shrink_to_fit();
            }
            self.gauge.set(self.bytes(), self.table.len(), 0);
            return false;
        };
        if let Some(group) = self.table.get_mut(&key) {
            self.outside_bytes -= group.outside_bytes(&key);
            settle(&key, group);
            group.has_changed = false;
            if group.is_empty() {
                self.table.remove(&key);
            } else {
                self.outside_bytes += group.outside_bytes(&key);
            }
        }
        true
    }

    /// Whether changed groups are among the evicted.
    pub fn has_evicted_changes(&self) -> bool {
        self.evicted.has_changed || self.evicted.search.is_some()
    }

    fn bytes(&self) -> usize {
        self.table.allocation_size() + self.outside_bytes + size_of_val(self.changed.as_slice())
    }
}
