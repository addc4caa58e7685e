//! Every collection, what it is computed from, and how far it is known.
//!
//! Nothing ticks. A write marks everything downstream of it as *changed* at its time. A dataflow whose output has
//! passed its last change is *settled*: its upper is the timeline's, and it does no work to keep up. The others have a
//! *demand*, a time that they must be advanced past.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use freshet_protocol::Dataflow;
use freshet_value::{Id, Timestamp};

use crate::holds::Limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Index,
    /// Its output is stored.
    View,
    /// Its output goes to a session, with or without the contents at its first time.
    Subscription {
        snapshot: bool,
    },
    /// Its output is kept back until it takes over the view.
    Successor {
        of: Id,
    },
}

pub struct Collection {
    /// Its place in an order in which inputs come before their readers.
    pub rank: u64,
    pub inputs: Vec<Id>,
    pub readers: BTreeSet<Id>,
    /// The latest time of a write to it, or to anything that it is computed from.
    pub changed: Timestamp,
    pub since: Timestamp,
    /// The first time that its retained history has; or `since`, if it has none.
    pub history_since: Timestamp,
    /// The time at which its dataflow was last saved. An index can only be restored as of that, or later.
    saved_at: Timestamp,
    /// Covers the times at which it is not right, because a view that it is computed from was restarted while behind.
    pub gap: Range<Timestamp>,
    /// The since that its store or replicas were last told.
    compacted: Timestamp,
    /// The size of its changes since the last compaction. An index is taken to change by as much as its inputs.
    recent_bytes: usize,
    /// The same, since `since` last moved.
    history_bytes: usize,
    /// It or one of its inputs reads `mz_now()`, so it may change with no write, and is never settled.
    pub temporal: bool,
    /// Absent for a table.
    pub flow: Option<Flow>,
}

pub struct Flow {
    pub cluster: Id,
    /// Its id is the collection's, unless the view had it from a successor or was restarted.
    pub dataflow: Arc<Dataflow>,
    pub role: Role,
    /// The first time of its output.
    pub start: Timestamp,
    /// Its output is known before this time, from whichever replica was first. `MIN` until one has hydrated.
    pub upper: Timestamp,
    pub demand: Timestamp,
    /// The upper that its replicas were last advanced to.
    pub advanced: Timestamp,
    pub next_expiry: Option<Timestamp>,
    /// A replica has computed it. Until then, a view's stored contents may differ from what its plan gives.
    pub verified: bool,
    /// A dropped index lives on while other dataflows read it.
    pub dropped: bool,
}

impl Flow {
    pub fn new(cluster: Id, dataflow: Arc<Dataflow>, role: Role, start: Timestamp) -> Self {
        Self {
            cluster,
            dataflow,
            role,
            start,
            upper: Timestamp::MIN,
            demand: Timestamp::MIN,
            advanced: Timestamp::MIN,
            next_expiry: None,
            verified: false,
            dropped: false,
        }
    }
}

impl Collection {
    pub fn is_index(&self) -> bool {
        self.flow.as_ref().is_some_and(|flow| flow.role == Role::Index)
    }

    fn is_settled(&self) -> bool {
        !self.temporal && self.flow.as_ref().is_none_or(|flow| flow.upper > self.changed)
    }

    /// The time at which a new replica starts the dataflow, and at which its inputs must stay readable.
    pub fn as_of(&self) -> Timestamp {
        match &self.flow {
            Some(flow) if flow.role != Role::Index => flow.upper.previous().max(flow.start),
            _ => self.since,
        }
    }
}

pub struct Graph {
    collections: HashMap<Id, Collection>,
    order: BTreeMap<u64, Id>,
    ranks: u64,
    /// The dataflows that have not been advanced past their demand.
    behind: BTreeSet<Id>,
    /// The flows that may have changed since the last [`Self::advance`], and the time that was closed then.
    touched: BTreeSet<Id>,
    advanced_at: Timestamp,
    /// Every table's upper is the time after this.
    pub closed: Timestamp,
}

impl Graph {
    pub fn new(closed: Timestamp) -> Self {
        let (collections, order, behind, touched) = Default::default();
        Self { collections, order, ranks: 0, behind, touched, advanced_at: closed, closed }
    }

    pub fn get(&self, id: Id) -> Option<&Collection> {
        self.collections.get(&id)
    }

    pub fn flow_mut(&mut self, id: Id) -> Option<&mut Flow> {
        self.touched.insert(id);
        self.collections.get_mut(&id)?.flow.as_mut()
    }

    /// Inputs first.
    pub fn flows(&self) -> impl Iterator<Item = (Id, &Collection, &Flow)> {
        self.order.values().filter_map(|id| {
            let collection = &self.collections[id];
            Some((*id, collection, collection.flow.as_ref()?))
        })
    }

    /// Inputs first.
    pub fn order(&self) -> Vec<Id> {
        self.order.values().copied().collect()
    }

    /// Says what a collection that has just been added has kept from before the server's start.
    pub fn lower_since(&mut self, id: Id, history_since: Timestamp, since: Timestamp) {
        self.collections.entry(id).and_modify(|it| (it.history_since, it.since) = (history_since, since));
    }

    pub fn note_saved(&mut self, id: Id, time: Timestamp) {
        self.collections.entry(id).and_modify(|collection| collection.saved_at = time);
    }

    /// Adds a collection that is readable from `start`. Its inputs must be there.
    pub fn insert(&mut self, id: Id, start: Timestamp, inputs: Vec<Id>, mut temporal: bool, flow: Option<Flow>) {
        let mut changed = start;
        for input in &inputs {
            let input = self.collections.get_mut(input).expect("a dataflow's inputs are added before it");
            input.readers.insert(id);
            changed = changed.max(input.changed);
            temporal |= input.temporal;
        }
        self.ranks += 1;
        self.order.insert(self.ranks, id);
        let (rank, readers, gap, compacted) = (self.ranks, BTreeSet::new(), Range::default(), Timestamp::MIN);
        let collection = Collection {
            rank,
            inputs,
            readers,
            changed,
            since: start,
            history_since: start,
            saved_at: Timestamp::MIN,
            gap,
            compacted,
            recent_bytes: 0,
            history_bytes: 0,
            temporal,
            flow,
        };
        self.collections.insert(id, collection);
        self.demand(id, changed);
    }

    pub fn remove(&mut self, id: Id) -> Option<Collection> {
        let collection = self.collections.remove(&id)?;
        self.order.remove(&collection.rank);
        self.behind.remove(&id);
        for input in &collection.inputs {
            if let Some(input) = self.collections.get_mut(input) {
                input.readers.remove(&id);
            }
        }
        Some(collection)
    }

    /// The successor that a view has been handed to, until that takes over. Meanwhile the view has no dataflow.
    pub fn heir(&self, view: Id) -> Option<Id> {
        Some(self.get(view)?.flow.as_ref()?.dataflow.id).filter(|id| *id != view && self.collections.contains_key(id))
    }

    /// Gives a view other inputs, and returns those that it had. Nothing downstream of it may be settled.
    pub fn reconnect(&mut self, view: Id, inputs: Vec<Id>) -> Vec<Id> {
        let Some(collection) = self.collections.get_mut(&view) else { return Vec::new() };
        let former = std::mem::replace(&mut collection.inputs, inputs.clone());
        self.advanced_at = Timestamp::MIN;
        for input in &former {
            self.collections.entry(*input).and_modify(|input| _ = input.readers.remove(&view));
        }
        for input in inputs {
            self.collections.entry(input).and_modify(|input| _ = input.readers.insert(view));
        }
        let mut unranked = self.downstream(view);
        while let Some(&first) = unranked.first() {
            let is_next = |id: &&Id| !self.collections[*id].inputs.iter().any(|input| unranked.contains(input));
            // Between two handovers of one commit there may be a cycle, which the second ends.
            let id = unranked.iter().find(is_next).copied().unwrap_or(first);
            unranked.remove(&id);
            let Collection { inputs, flow, .. } = &self.collections[&id];
            let temporal = flow.as_ref().is_some_and(|flow| flow.dataflow.plan.reads_clock())
                || inputs.iter().any(|input| self.collections[input].temporal);
            let Some(collection) = self.collections.get_mut(&id) else { continue };
            self.ranks += 1;
            self.order.remove(&std::mem::replace(&mut collection.rank, self.ranks));
            self.order.insert(self.ranks, id);
            collection.temporal = temporal;
        }
        former
    }

    /// Those of `times` that the collection has not stored. After a crash, a view may have times that its input lost.
    pub fn unreached(&self, id: Id, times: &Range<Timestamp>) -> Range<Timestamp> {
        let view = self.get(id).and_then(|it| it.flow.as_ref()).filter(|flow| flow.role == Role::View);
        view.map_or(times.start, |flow| flow.upper.max(times.start))..times.end
    }

    /// Gives the view and all that is computed from it a gap, and returns them.
    pub fn skip(&mut self, view: Id, gap: &Range<Timestamp>) -> BTreeSet<Id> {
        let (downstream, mut postponed) = (self.downstream(view), BTreeSet::new());
        let mut ranked: Vec<_> = downstream.iter().map(|id| (self.collections[id].rank, *id)).collect();
        ranked.sort();
        for (_, id) in ranked {
            let (collection, as_of) = (&self.collections[&id], self.collections[&id].as_of());
            let is_awaited = |input: &Id| match self.collections[input].is_index() {
                true => postponed.contains(input),
                false => downstream.contains(input) && self.upper(*input) <= as_of,
            };
            // What waits to start in the gap starts after it, since the rows in it may have an earlier form.
            let is_postponed = gap.contains(&as_of) && collection.inputs.iter().any(is_awaited);
            let own = self.unreached(id, gap);
            let Some(collection) = self.collections.get_mut(&id) else { continue };
            let earlier = Some(&collection.gap).filter(|earlier| earlier.end > collection.since);
            if !own.is_empty() {
                collection.gap = earlier.map_or(own.clone(), |it| it.start.min(own.start)..it.end.max(own.end));
            }
            if let Some(flow) = collection.flow.as_mut().filter(|flow| is_postponed && !flow.verified) {
                flow.start = gap.end;
                if flow.role == Role::Index {
                    (collection.since, collection.history_since) = (gap.end, gap.end);
                }
                postponed.insert(id);
            }
        }
        downstream
    }

    /// Moves the flow of a view's heir to the view, which it returns.
    pub fn absorb(&mut self, view: Id, heir: Id) -> Option<&Collection> {
        let new = self.remove(heir)?.flow?;
        let flow = self.flow_mut(view)?;
        let demand = flow.demand.max(new.demand);
        *flow = Flow { role: Role::View, start: flow.start, demand: Timestamp::MIN, ..new };
        self.behind.remove(&view);
        self.demand(view, demand);
        self.get(view)
    }

    /// The first time at which the collection is not yet known.
    pub fn upper(&self, id: Id) -> Timestamp {
        match self.collections.get(&id) {
            Some(collection @ Collection { flow: Some(flow), .. }) if !collection.is_settled() => flow.upper,
            Some(Collection { flow: Some(flow), .. }) => flow.upper.max(self.closed.next()),
            Some(_) => self.closed.next(),
            None => Timestamp::MIN,
        }
    }

    /// The first time at which one of the dataflow's stored inputs is not yet known.
    pub fn input_upper(&self, collection: &Collection) -> Timestamp {
        let stored = collection.inputs.iter().filter(|input| !self.get(**input).is_some_and(Collection::is_index));
        stored.map(|input| self.upper(*input)).fold(self.closed.next(), Timestamp::min)
    }

    /// Records that `id`, and so everything downstream, may change at `time`.
    pub fn change(&mut self, id: Id, time: Timestamp) {
        let mut unvisited = vec![id];
        while let Some(id) = unvisited.pop() {
            let Some(collection) = self.collections.get_mut(&id) else { continue };
            if collection.changed >= time {
                continue;
            }
            let settled = collection.is_settled();
            if let Some(flow) = collection.flow.as_mut().filter(|_| settled) {
                flow.upper = flow.upper.max(time);
            }
            collection.changed = time;
            unvisited.extend(&collection.readers);
            // A read that is under way at the handover must not take the view to be unchanged by this.
            if let Some(Flow { role: Role::Successor { of }, .. }) = collection.flow
                && time > self.closed
            {
                unvisited.push(of);
            }
            self.demand(id, time);
        }
    }

    /// Asks that the dataflow be advanced past `time`, along with the inputs that it cannot pass without.
    pub fn demand(&mut self, id: Id, time: Timestamp) {
        let mut unvisited = vec![id];
        while let Some(id) = unvisited.pop() {
            let Some(flow) = self.flow_mut(id).filter(|flow| flow.demand < time) else { continue };
            flow.demand = time;
            if flow.advanced <= time {
                self.behind.insert(id);
            }
            let needed = |input: &&Id| self.get(**input).is_some_and(|input| input.is_index() || input.temporal);
            unvisited.extend(self.collections[&id].inputs.iter().filter(needed));
        }
    }

    pub fn has_demand(&self) -> bool {
        !self.behind.is_empty()
    }

    /// Whether dataflows wait for a later time, and each has yet to finish the earlier ones, or its inputs have.
    pub fn is_busy(&self) -> bool {
        let is_busy = |collection: &Collection| {
            let is_working = collection.flow.as_ref().is_some_and(|flow| flow.upper < flow.advanced);
            is_working || self.input_upper(collection) <= self.closed
        };
        self.has_demand() && self.behind.iter().all(|id| is_busy(&self.collections[id]))
    }

    /// Advances each dataflow that is behind as far as its inputs allow. Returns its cluster, id and new upper.
    pub fn advance(&mut self) -> Vec<(Id, Id, Timestamp)> {
        // Looking at all that wait, each time that one moves, would make a chain of views cost its length squared.
        let touched = std::mem::take(&mut self.touched);
        let readers = touched.iter().filter_map(|id| self.collections.get(id)).flat_map(|it| &it.readers);
        let candidates: BTreeSet<&Id> = match std::mem::replace(&mut self.advanced_at, self.closed) == self.closed {
            true => readers.chain(&touched).filter(|id| self.behind.contains(id)).collect(),
            false => self.behind.iter().collect(),
        };
        let reachable = Vec::from_iter(candidates.into_iter().map(|id| (*id, self.input_upper(&self.collections[id]))));
        let mut advanced = Vec::new();
        for (id, upper) in reachable {
            advanced.extend(self.note_advanced(id, upper).map(|cluster| (cluster, id, upper)));
        }
        advanced
    }

    /// Returns the dataflow's cluster, unless it had been advanced that far.
    pub fn note_advanced(&mut self, id: Id, upper: Timestamp) -> Option<Id> {
        let flow = self.collections.get_mut(&id)?.flow.as_mut().filter(|flow| flow.advanced < upper)?;
        flow.advanced = upper;
        if upper > flow.demand {
            self.behind.remove(&id);
        }
        Some(flow.cluster)
    }

    pub fn count_changes(&mut self, id: Id, bytes: usize) {
        self.collections.entry(id).and_modify(|it| it.recent_bytes = it.recent_bytes.saturating_add(bytes));
    }

    /// Moves every since as far as holds and readers allow. Returns the collections that have history to give up, each
    /// with the times that it gives up, and whether any still has some.
    pub fn compact(&mut self, mut limits: Limits) -> (Vec<(Id, Range<Timestamp>)>, bool) {
        // An index needs no history of its own, so it follows its inputs even while no replica runs it.
        let mut reachable = HashMap::with_capacity(self.order.len());
        for id in self.order.values() {
            let collection = &self.collections[id];
            let upper = match collection.is_index() {
                true => collection.inputs.iter().filter_map(|input| reachable.get(input)).min().copied(),
                false => Some(self.upper(*id)),
            };
            reachable.insert(*id, upper.unwrap_or(Timestamp::MAX).min(self.closed.next()));
            if collection.is_index() {
                let inputs = collection.inputs.iter().filter_map(|input| self.collections.get(input));
                let bytes = inputs.map(|input| input.recent_bytes).fold(0, usize::saturating_add);
                self.collections.entry(*id).and_modify(|index| index.recent_bytes = bytes);
            }
        }
        let (mut released, mut history_left) = (Vec::new(), false);
        for id in self.order.values().rev() {
            let Some(collection) = self.collections.get_mut(id) else { continue };
            let settled = collection.is_settled();
            if let Some(flow) = collection.flow.as_mut().filter(|flow| settled && flow.role != Role::Index) {
                flow.upper = flow.upper.max(self.closed.next());
            }
            let recent_bytes = std::mem::take(&mut collection.recent_bytes);
            collection.history_bytes = collection.history_bytes.saturating_add(recent_bytes);
            let (former, limit) = (collection.since, limits.of(*id, collection.since, collection.history_bytes));
            // Past its last change there is nothing to gain, and a read at a stalled view's time may still want it.
            let useful =
                collection.changed.max(if collection.is_index() { collection.saved_at } else { Timestamp::MIN });
            let limit = if collection.temporal { limit } else { limit.min(useful) };
            collection.since = collection.since.max(limit.min(reachable[id].previous()));
            let history_since = collection.history_since.max(limits.of_history(*id)).min(collection.since);
            let is_history_moved = std::mem::replace(&mut collection.history_since, history_since) < history_since;
            collection.inputs.iter().for_each(|input| limits.hold_back(*input, collection.as_of()));
            let is_moved = (former < collection.since || is_history_moved) && !collection.is_index();
            if is_moved || collection.compacted < collection.changed.min(collection.since) {
                collection.compacted = collection.since;
                if former < collection.since || !is_history_moved {
                    collection.history_bytes = if collection.since < collection.changed { recent_bytes } else { 0 };
                }
                released.push((*id, former..collection.since));
            }
            history_left |= collection.compacted < collection.changed;
        }
        (released, history_left)
    }

    /// `id` and everything that it is computed from.
    pub fn upstream(&self, id: Id) -> BTreeSet<Id> {
        self.reachable(id, |collection| collection.inputs.iter())
    }

    /// `id` and everything that is computed from it.
    pub fn downstream(&self, id: Id) -> BTreeSet<Id> {
        self.reachable(id, |collection| collection.readers.iter())
    }

    fn reachable<'a, I: Iterator<Item = &'a Id>>(&'a self, id: Id, next: impl Fn(&'a Collection) -> I) -> BTreeSet<Id> {
        let (mut found, mut unvisited) = (BTreeSet::new(), vec![id]);
        while let Some(id) = unvisited.pop() {
            if let Some(collection) = self.get(id).filter(|_| found.insert(id)) {
                unvisited.extend(next(collection));
            }
        }
        found
    }
}
