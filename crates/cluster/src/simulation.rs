//! The controller under seeded orders of writes, reports, crashes, saves and compaction.
//!
//! Every dataflow is the union of its inputs, and only the number of rows matters, so the right answer at any time is
//! a sum over the tables. A view that is replaced or restarted is the union of other inputs from some time on.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use freshet_plan::{Plan, Source};
use freshet_protocol::{Command, Dataflow, Initial, Report, Saved};
use freshet_store::{Blob, BlobLocation, BlobStore, Mark, Run, SavedPart, SavedState, Snapshot, Updates};
use freshet_value::{Diff, Id, Timestamp};

use crate::{Controller, Role, Storage};

const TABLES: [Id; 3] = [Id::User(1), Id::User(2), Id::User(3)];
const CLUSTERS: [Id; 2] = [Id::User(10), Id::User(11)];

static BLOB: LazyLock<Blob> = LazyLock::new(|| {
    let directory = tempfile::tempdir().unwrap();
    Blob::write(&BlobStore::open(&BlobLocation::Directory(directory.path().into()), "test").unwrap(), &[]).unwrap()
});

/// How many rows were added at each time.
type History = Vec<(Timestamp, Diff)>;

fn run(time: Timestamp, rows: Diff) -> Run {
    let mut updates = Updates::new();
    (0..rows.abs()).for_each(|row| updates.push(&[], &row.to_be_bytes(), time, rows.signum()));
    Run::new(updates)
}

fn history(runs: &[Run]) -> History {
    let rows = |run: &Run| run.len() as Diff * if run.only_retracts() { -1 } else { 1 };
    runs.iter().filter(|run| !run.is_empty()).map(|run| (*run.times().start(), rows(run))).collect()
}

fn total(history: &[(Timestamp, Diff)], at: Timestamp) -> Diff {
    history.iter().filter(|(time, _)| *time <= at).map(|(_, rows)| rows).sum()
}

/// Compacts at once, so that whoever reads too early gets a wrong answer. It keeps times apart only at the marks.
#[derive(Default)]
struct Store {
    runs: RefCell<BTreeMap<Id, Vec<Run>>>,
    saving: RefCell<BTreeMap<Id, Mark>>,
    saved: RefCell<BTreeMap<Id, SavedState>>,
}

impl Store {
    fn all(&self, id: Id) -> Snapshot {
        self.snapshot(id, Timestamp::MAX)
    }
}

impl Storage for Store {
    fn snapshot(&self, id: Id, _: Timestamp) -> Snapshot {
        Snapshot { runs: self.runs.borrow().get(&id).cloned().unwrap_or_default() }
    }

    fn append_derived(&self, id: Id, runs: Vec<Run>, _: Timestamp) {
        self.runs.borrow_mut().entry(id).or_default().extend(runs);
    }

    fn add_gap(&self, _: Id, _: Range<Timestamp>) {}

    fn allow_compaction(&self, id: Id, since: Timestamp, _: Timestamp) {
        let (saving, saved) = (self.saving.borrow(), self.saved.borrow());
        let marks = saving.values().chain(saved.values().map(|it| &it.mark)).filter(|it| it.collections.contains(&id));
        for run in self.runs.borrow_mut().entry(id).or_default() {
            let time = *run.times().start();
            let floor = marks.clone().map(|mark| mark.time).filter(|mark| *mark >= time).fold(since, Timestamp::min);
            *run = run.at(floor.max(time));
        }
    }

    fn saved(&self, id: Id) -> Option<SavedState> {
        self.saved.borrow().get(&id).cloned()
    }

    fn set_saving(&self, id: Id, mark: Option<Mark>) {
        self.saving.borrow_mut().remove(&id);
        self.saving.borrow_mut().extend(mark.map(|mark| (id, mark)));
    }

    fn set_saved(&self, states: Vec<(Id, Option<SavedState>)>) {
        for (id, state) in states {
            self.set_saving(id, None);
            self.saved.borrow_mut().remove(&id);
            self.saved.borrow_mut().extend(state.map(|state| (id, state)));
        }
    }

    fn fingerprint(&self, _: &Dataflow) -> [u8; 32] {
        [0; 32]
    }
}

struct Running {
    dataflow: Arc<Dataflow>,
    as_of: Timestamp,
    since: Timestamp,
    /// How many rows to leave out at `as_of`; all of them if absent.
    known: Option<Diff>,
    stored: History,
    advanced: Timestamp,
    reported: Timestamp,
    saving: Option<Timestamp>,
}

/// Saved state is how many rows a dataflow has read from the store, and how many it has given, in its checksum.
fn saved_rows(part: &SavedPart) -> [Diff; 2] {
    [part.root_checksum >> 16, part.root_checksum & 0xffff].map(Diff::from)
}

#[derive(Default)]
struct Replica {
    commands: VecDeque<Command>,
    reports: VecDeque<Report>,
    running: BTreeMap<Id, Running>,
    restores: usize,
}

fn indexes(dataflow: &Dataflow) -> impl Iterator<Item = Id> {
    dataflow
        .plan
        .sources()
        .into_iter()
        .filter_map(|source| if let Source::Index(id) = source { Some(id) } else { None })
}

impl Replica {
    fn obey(&mut self, command: Command) {
        match command {
            Command::Create { dataflow, as_of, inputs, initial, saved } => {
                let from = saved.as_ref().map_or(as_of, |saved| saved.time);
                assert!(indexes(&dataflow).all(|index| self.running[&index].since <= from), "an import is compacted");
                let [read, given] = saved.as_ref().map_or([0, 0], |saved| saved_rows(&saved.parts[0]));
                let later = inputs.iter().flat_map(|(_, snapshot)| history(&snapshot.runs));
                let stored = later.chain([(from, read)]).collect();
                let known = if let Initial::DifferenceFrom(stored) = initial {
                    Some(given + total(&history(&stored.runs), as_of))
                } else {
                    None
                };
                let (advanced, reported, saving) = (as_of.next(), as_of, None);
                self.restores += usize::from(saved.is_some());
                self.running.insert(
                    dataflow.id,
                    Running { dataflow, as_of, since: from, known, stored, advanced, reported, saving },
                );
            }
            Command::Save { dataflow, time } => {
                let running = self.running.get_mut(&dataflow).unwrap();
                assert!(running.advanced <= time.next(), "it is past the time to save");
                running.saving = Some(time);
            }
            Command::Charge { .. } => {}
            Command::Feed { collection, runs } => {
                let reads = |it: &&mut Running| it.dataflow.plan.sources().contains(&Source::Stored(collection));
                for running in self.running.values_mut().filter(reads) {
                    assert!(history(&runs).iter().all(|(time, _)| *time >= running.advanced), "a change came late");
                    running.stored.extend(history(&runs));
                }
            }
            Command::Advance { dataflow, upper } => {
                let running = self.running.get_mut(&dataflow).unwrap();
                running.advanced = running.advanced.max(upper);
            }
            Command::Compact { index, since } => self.running.get_mut(&index).unwrap().since = since,
            Command::Drop { dataflow } => {
                self.running.remove(&dataflow).unwrap();
                assert!(self.running.values().all(|it| indexes(&it.dataflow).all(|index| index != dataflow)));
            }
        }
        for id in self.running.keys().copied().collect::<Vec<_>>() {
            self.report(id);
        }
    }

    fn output(&self, id: Id) -> (History, Timestamp) {
        let running = &self.running[&id];
        let (mut changes, mut upper) = (running.stored.clone(), running.advanced);
        for (imported, imported_upper) in indexes(&running.dataflow).map(|index| self.output(index)) {
            changes.extend(imported);
            upper = upper.min(imported_upper);
        }
        (changes.into_iter().map(|(time, rows)| (time.max(running.as_of), rows)).collect(), upper)
    }

    fn report(&mut self, id: Id) {
        let (mut changes, upper) = self.output(id);
        let running = self.running.get_mut(&id).unwrap();
        if let Some(time) = running.saving.take_if(|time| *time < upper) {
            let root_checksum = (total(&running.stored, time) << 16 | total(&changes, time)) as u32;
            let part = Ok(SavedPart { root: BLOB.clone(), root_checksum, files: Vec::new() });
            let saved = Saved { dataflow: id, time, worker: 0, workers: 1, part, took: Default::default() };
            self.reports.push_back(Report::Saved(saved));
        }
        if upper <= running.reported {
            return;
        }
        let initial = running.known.map_or(0, |known| total(&changes, running.as_of) - known);
        changes.retain(|(time, _)| *time > running.as_of);
        changes.push((running.as_of, initial));
        changes.retain(|(time, rows)| (running.reported..upper).contains(time) && *rows != 0);
        changes.sort();
        running.reported = upper;
        let changes = changes.into_iter().map(|(time, rows)| run(time, rows)).collect();
        self.reports.push_back(Report::Progress { dataflow: id, upper, changes, next_expiry: None });
    }
}

/// A view's new definition on its way.
struct Replacement {
    view: Id,
    successor: Id,
    cluster: Id,
    inputs: Vec<Id>,
    /// The number of rows in the successor's base.
    base_rows: Diff,
    is_committed: bool,
}

struct World {
    chance: fastrand::Rng,
    controller: Controller,
    store: Store,
    closed: Timestamp,
    written: BTreeMap<Id, History>,
    /// Each dataflow's cluster, role and inputs.
    flows: BTreeMap<Id, (Id, Role, Vec<Id>)>,
    /// The inputs that a view had before each time at which it was replaced.
    former: BTreeMap<(Id, Timestamp), Vec<Id>>,
    replacement: Option<Replacement>,
    /// How often a view has skipped times.
    gaps: usize,
    restores: usize,
    speculations: usize,
    ids: u64,
    dropped: Vec<Id>,
    delivered: BTreeMap<Id, History>,
    replicas: BTreeMap<(Id, Id), Replica>,
}

impl World {
    fn new(seed: u64) -> Self {
        let (closed, mut controller) = (Timestamp(1), Controller::new(Timestamp(1)));
        TABLES.iter().for_each(|table| controller.add_table(*table, closed));
        let mut world = Self {
            chance: fastrand::Rng::with_seed(seed),
            controller,
            store: Store::default(),
            closed,
            written: TABLES.map(|table| (table, History::new())).into(),
            flows: BTreeMap::new(),
            former: BTreeMap::new(),
            replacement: None,
            gaps: 0,
            restores: 0,
            speculations: 0,
            ids: 100,
            dropped: Vec::new(),
            delivered: BTreeMap::new(),
            replicas: BTreeMap::new(),
        };
        (0..4).for_each(|number| world.restart((CLUSTERS[number % 2], Id::User(20 + number as u64))));
        world
    }

    fn restart(&mut self, key @ (cluster, replica): (Id, Id)) {
        self.controller.replica_lost(cluster, replica);
        self.restores += self.replicas.insert(key, Replica::default()).map_or(0, |lost| lost.restores);
        self.controller.replica_connected(cluster, replica);
    }

    fn write(&mut self, table: Id) {
        let (time, rows) = (self.closed.next(), self.chance.i64(1..3));
        self.record(table, time, rows);
    }

    fn record(&mut self, table: Id, time: Timestamp, rows: Diff) {
        self.written.entry(table).or_default().push((time, rows));
        self.store.append_derived(table, vec![run(time, rows)], time);
        self.controller.written(table, time, &[run(time, rows)]);
    }

    /// A commit whose sync takes a few events, and may fail.
    fn write_speculating(&mut self, table: Id) {
        self.close();
        let (time, rows) = (self.closed.next(), self.chance.i64(1..3));
        if !self.controller.speculate(time, [(table, run(time, rows))].iter()) {
            return;
        }
        self.speculations += 1;
        for _ in 0..self.chance.u32(..30) {
            let replica = *self.chance.choice(self.replicas.keys()).unwrap();
            match self.chance.u32(..30) {
                0 => self.restart(replica),
                1 => drop(self.controller.compact(self.closed, &self.store)),
                _ => drop(self.exchange(replica)),
            }
            self.dispatch();
            let is_unseen = |id: &Id| self.controller.upper(*id) <= time;
            assert!(self.flows.keys().all(is_unseen), "a time was known before it was durable");
        }
        if self.chance.u32(..5) == 0 {
            let lost = self.controller.refute();
            let lost = Vec::from_iter(self.replicas.keys().copied().filter(|(_, replica)| lost.contains(replica)));
            return lost.into_iter().for_each(|replica| self.restart(replica));
        }
        self.record(table, time, rows);
        self.closed = time;
        self.controller.confirm(&self.store);
    }

    fn close(&mut self) {
        self.closed = self.closed.next();
        self.controller.close(self.closed);
    }

    /// With its inputs.
    fn union(&mut self, sources: Vec<Source>) -> (Arc<Dataflow>, Vec<Id>) {
        self.ids += 1;
        let id = Id::User(self.ids);
        let read = |source: &Source| Plan::Read { source: *source, linear: freshet_expr::Linear::identity(0) };
        let plan = Plan::Union { inputs: sources.iter().map(read).collect() };
        let inputs = plan.sources().into_iter().map(Source::id).collect();
        let dataflow = Dataflow::new(id, plan, Default::default());
        (Arc::new(dataflow), inputs)
    }

    fn create(&mut self, cluster: Id, role: Role, sources: Vec<Source>) -> Id {
        let (dataflow, inputs) = self.union(sources);
        let id = dataflow.id;
        self.controller.add_dataflow(cluster, dataflow, role, self.closed);
        self.flows.insert(id, (cluster, role, inputs));
        id
    }

    fn create_any(&mut self) {
        let cluster = self.chance.choice(CLUSTERS).unwrap();
        let role = self.chance.choice([Role::Index, Role::View, Role::Subscription { snapshot: true }]).unwrap();
        let sources = self.any_sources(cluster);
        self.create(cluster, role, sources);
    }

    fn any_sources(&mut self, cluster: Id) -> Vec<Source> {
        let offered =
            self.flows.iter().filter(|(id, _)| !self.dropped.contains(id)).filter_map(|(id, flow)| match flow {
                (_, Role::View, _) => Some(Source::Stored(*id)),
                (home, Role::Index, _) if *home == cluster => Some(Source::Index(*id)),
                _ => None,
            });
        let offered: Vec<_> = offered.chain(TABLES.map(Source::Stored)).collect();
        (0..self.chance.usize(1..3)).map(|_| *self.chance.choice(&offered).unwrap()).collect()
    }

    fn reads(&self, reader: Id, id: Id) -> bool {
        reader == id || self.flows.get(&reader).is_some_and(|(.., inputs)| inputs.iter().any(|it| self.reads(*it, id)))
    }

    fn begin_replacement(&mut self) {
        let Some((&view, (_, Role::View, _))) = self.chance.choice(&self.flows) else { return };
        let cluster = self.chance.choice(CLUSTERS).unwrap();
        let sources = self.any_sources(cluster);
        let (dataflow, inputs) = self.union(sources);
        let upper = self.controller.upper(view);
        let start = upper.previous().max(self.controller.since(view));
        if inputs.iter().any(|input| self.reads(*input, view) || self.controller.since(*input) > start) {
            return;
        }
        let base = if upper > start { self.store.all(view) } else { Snapshot::default() };
        let (successor, base_rows) = (dataflow.id, total(&history(&base.runs), start));
        self.controller.add_successor(view, cluster, dataflow, start, base);
        self.replacement = Some(Replacement { view, successor, cluster, inputs, base_rows, is_committed: false });
    }

    /// Takes the next step, whether or not the successor has hydrated.
    fn advance_replacement(&mut self) {
        let Some(replacement) = self.replacement.take() else { return self.begin_replacement() };
        let Replacement { view, successor, cluster, base_rows, .. } = replacement;
        if replacement.is_committed {
            let since_base = total(&history(&self.store.all(view).runs), Timestamp::MAX) - base_rows;
            let mut runs = self.controller.take_output(successor);
            runs.push(run(Timestamp::MIN, -since_base));
            self.controller.reconcile(successor, runs, &self.store);
        } else if self.chance.u8(..5) == 0 || replacement.inputs.iter().any(|input| self.reads(*input, view)) {
            self.controller.abandon(successor);
        } else {
            self.gaps += usize::from(!self.controller.hand_over(successor, self.closed.next()).times.is_empty());
            let (.., former) = self.flows.insert(view, (cluster, Role::View, replacement.inputs.clone())).unwrap();
            let switch = self.controller.upper(view).max(self.controller.graph.flow_mut(view).unwrap().start);
            self.former.entry((view, switch)).or_insert(former);
            self.replacement = Some(Replacement { is_committed: true, ..replacement });
            self.close();
        }
    }

    fn restart_view(&mut self) {
        let Some((&view, (_, Role::View, _))) = self.chance.choice(&self.flows) else { return };
        let (cluster, time) = (self.chance.choice(CLUSTERS).unwrap(), self.closed.next());
        let sources = self.any_sources(cluster);
        let (dataflow, inputs) = self.union(sources);
        if inputs.iter().any(|input| self.reads(*input, view)) {
            return;
        }
        self.controller.abandon_successors(view);
        self.gaps += usize::from(!self.controller.restart(view, cluster, dataflow, time).times.is_empty());
        self.controller.reconnect(view);
        self.replacement.take_if(|it| !self.controller.contains(it.successor));
        let (.., former) = self.flows.insert(view, (cluster, Role::View, inputs)).unwrap();
        self.former.insert((view, time), former);
        self.close();
    }

    fn dispatch(&mut self) {
        let actions = self.controller.take_actions(&self.store);
        for (id, commands) in actions.commands {
            self.replicas.iter_mut().find(|((_, replica), _)| *replica == id).unwrap().1.commands.extend(commands);
        }
        for (id, runs) in actions.deliveries {
            self.delivered.entry(id).or_default().extend(history(&runs));
        }
    }

    /// Moves one message in each direction. Returns whether there was any.
    fn exchange(&mut self, key @ (cluster, id): (Id, Id)) -> bool {
        let replica = self.replicas.get_mut(&key).unwrap();
        let (command, report) = (replica.commands.pop_front(), replica.reports.pop_front());
        let any = command.is_some() || report.is_some();
        command.into_iter().for_each(|command| replica.obey(command));
        report.into_iter().for_each(|report| self.controller.report(cluster, id, report, &self.store));
        self.dispatch();
        any
    }

    fn settle(&mut self) {
        self.dispatch();
        while self.replicas.keys().copied().collect::<Vec<_>>().into_iter().filter(|key| self.exchange(*key)).count()
            > 0
        {}
    }

    fn step(&mut self) {
        let (replica, table) =
            (*self.chance.choice(self.replicas.keys()).unwrap(), self.chance.choice(TABLES).unwrap());
        match self.chance.u32(..100) {
            0..10 => self.write(table),
            10..18 => self.close(),
            18..21 if self.flows.len() < 8 => self.create_any(),
            21..23 => self.restart(replica),
            23..28 => drop(self.controller.compact(self.closed, &self.store)),
            28 => {
                if let Some((id, (_, Role::Index, _))) = self.chance.choice(&self.flows) {
                    self.controller.remove(*id);
                    self.dropped.push(*id);
                }
            }
            29..35 => self.advance_replacement(),
            35..38 => self.restart_view(),
            38..44 => drop(self.controller.save(self.closed, 0, &self.store)),
            44..46 => self.write_speculating(table),
            _ => drop(self.exchange(replica)),
        }
        self.dispatch();
    }

    fn expected(&self, id: Id, time: Timestamp) -> Diff {
        let former = self.former.range((id, time.next())..=(id, Timestamp::MAX)).next().map(|(_, inputs)| inputs);
        match former.or(self.flows.get(&id).map(|(.., inputs)| inputs)) {
            Some(inputs) => inputs.iter().map(|input| self.expected(*input, time)).sum(),
            None => total(&self.written[&id], time),
        }
    }

    /// Every view and subscription is right at the latest time at which it claims to be known, unless that is in a gap.
    fn check(&self) {
        let stalls = self.controller.stalls();
        for (id, ..) in self.controller.dataflows() {
            for time in [self.controller.changed(id), self.controller.upper(id)] {
                assert_eq!(stalls(id, time), self.controller.stall(id, time));
            }
        }
        for (id, (_, role, _)) in &self.flows {
            let upper = self.controller.upper(*id).min(self.closed.next());
            let output = match role {
                Role::View => history(&self.store.all(*id).runs),
                Role::Subscription { .. } => self.delivered.get(id).cloned().unwrap_or_default(),
                Role::Index | Role::Successor { .. } => continue,
            };
            if upper > Timestamp::MIN && !self.controller.graph.get(*id).unwrap().gap.contains(&upper.previous()) {
                assert_eq!(
                    total(&output, upper.previous()),
                    self.expected(*id, upper.previous()),
                    "{id} before {upper}"
                );
            }
        }
    }
}

#[test]
fn the_runs_of_a_write_are_fed_together_during_its_sync() {
    let mut world = World::new(0);
    world.create(CLUSTERS[0], Role::View, vec![Source::Stored(TABLES[0])]);
    world.settle();
    let time = world.closed.next();
    assert!(world.controller.speculate(time, [1, -1].map(|rows| (TABLES[0], run(time, rows))).iter()));
    let (_, commands) = world.controller.take_actions(&world.store).commands.remove(0);
    assert!(matches!(&commands[..], [Command::Feed { runs, .. }, Command::Advance { .. }] if runs.len() == 2));
}

#[test]
fn outputs_are_right_in_every_order_of_events_and_catch_up() {
    let (mut replaced, mut gaps, mut restores, mut speculations) = (0, 0, 0, 0);
    for seed in 0..200 {
        let mut world = World::new(seed);
        for _ in 0..500 {
            world.step();
            world.check();
        }
        while world.replacement.is_some() {
            world.advance_replacement();
        }
        (replaced, gaps, restores) = (replaced + world.former.len(), gaps + world.gaps, restores + world.restores);
        speculations += world.speculations;
        world.close();
        world.settle();
        world.check();
        for id in world.flows.keys().filter(|id| !world.dropped.contains(id)) {
            assert!(world.controller.upper(*id) > world.closed, "seed {seed}: {id} is stuck");
        }
        assert!(!world.controller.compact(world.closed, &world.store), "seed {seed}: history is held for nobody");
    }
    assert!(replaced > 50, "only {replaced} views were replaced");
    assert!(restores > 50, "only {restores} dataflows were restored");
    assert!(speculations > 50, "only {speculations} writes were sent during their sync");
    assert!(gaps > 50, "only {gaps} views skipped times");
}

#[test]
fn a_write_wakes_only_the_dataflows_that_read_it() {
    let mut world = World::new(0);
    let views = TABLES.map(|table| world.create(CLUSTERS[0], Role::View, vec![Source::Stored(table)]));
    world.settle();
    world.write(TABLES[1]);
    world.close();
    let commands = world.controller.take_actions(&world.store).commands;
    assert_eq!(commands.len(), 2, "only the replicas of one cluster hear of it");
    for (_, commands) in commands {
        assert!(
            matches!(commands[..], [Command::Feed { .. }, Command::Advance { dataflow, .. }] if dataflow == views[1])
        );
    }
    assert_eq!(views.map(|view| world.controller.upper(view) > world.closed), [true, false, true]);
}

#[test]
fn a_stopped_cluster_holds_back_only_its_own_inputs() {
    let mut world = World::new(0);
    world.create(CLUSTERS[0], Role::View, vec![Source::Stored(TABLES[0])]);
    world.settle();
    let stopped_at = world.closed;
    world.replicas.keys().for_each(|(cluster, replica)| world.controller.replica_lost(*cluster, *replica));
    TABLES.into_iter().for_each(|table| world.write(table));
    world.close();
    assert!(world.controller.compact(world.closed, &world.store));
    assert_eq!(TABLES.map(|table| world.controller.since(table)), [stopped_at, world.closed, world.closed]);
}

#[test]
fn a_resumed_view_is_readable_at_once_and_is_corrected_in_the_future() {
    let mut world = World::new(0);
    (0..3).for_each(|_| world.write(TABLES[0]));
    world.close();
    let view = world.create(CLUSTERS[0], Role::View, vec![Source::Stored(TABLES[0])]);
    world.store.append_derived(view, vec![run(world.closed, 1)], world.closed.next());
    world.controller.resume(view);
    assert!(world.controller.upper(view) > world.closed);

    let reader = world.create(CLUSTERS[1], Role::Subscription { snapshot: true }, vec![Source::Stored(view)]);
    world.settle();
    assert_eq!(world.controller.next_expiry(), Some(world.closed.next()));
    assert_eq!(total(&world.delivered[&reader], world.closed), 1);
    world.close();
    world.settle();
    assert!(world.controller.upper(reader) > world.closed);
    world.check();
}
