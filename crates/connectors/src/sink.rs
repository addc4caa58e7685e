//! A sink's side of its driver: it subscribes to the relation, commits each batch of changes to the sink's own
//! collection, and only then has the task write it. [`freshet_connect::sink::outbox`] says why that is exactly once.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use freshet_catalog::{Catalog, PlanningScope, Sink};
use freshet_connect::sink::outbox::{self, Packer};
use freshet_connect::sink::{SinkTask, Written};
use freshet_connect::{Connections, Failure, HEARTBEAT_INTERVAL, Notice, Order, Task};
use freshet_coordinator::{Beginning, CommitRequest, Patient, Subscription, SubscriptionRequest, Waiter};
use freshet_expr::Context;
use freshet_store::{BlobStore, Run, Snapshot};
use freshet_value::{Diff, Error, KeyRange, Result, SqlState, Timestamp, Type, row};

use crate::driver::{Driver, End, Job};
use crate::remote::Remote;
use crate::status::Health;

pub struct SinkJob {
    sink: Sink,
    /// For a sink without a snapshot, the time of its creation, until the relation's contents then have been noted.
    beginning: Option<Beginning>,
    /// The server ended before they were noted.
    has_lost_beginning: bool,
    /// The destination has every change before this.
    written: Timestamp,
    /// The outbox may hold changes that the destination has confirmed.
    has_spent_outbox: bool,
    /// It outlives a task, so a failover passes over no change.
    feed: Option<Feed>,
}

/// A subscription, all of whose deliveries so far have been committed, unless it has met an error.
struct Feed {
    subscription: Subscription,
    has_delivered: bool,
    errors: Errors,
}

impl Job for SinkJob {
    fn recover(&mut self, driver: &Driver) -> Result<()> {
        self.beginning = self.beginning.take().or_else(|| Beginning::take(&driver.coordinator, driver.id));
        let (catalog, store) = (driver.coordinator.catalog(), &driver.coordinator.store);
        if outbox::noted_types(store.blobs(), &store.snapshot(self.sink.progress))?.is_none()
            && let Ok((_, columns)) = catalog.sink_rows(&self.sink)
        {
            self.note_types(driver, &columns.into_iter().map(|column| column.ty).collect::<Vec<_>>())?;
        }
        if !self.sink.spec.snapshot && !outbox::has_begun(store.blobs(), &store.snapshot(self.sink.progress))? {
            match &self.beginning {
                Some(beginning) => self.note_beginning(driver, beginning)?,
                None => self.has_lost_beginning = true,
            }
        }
        Ok(())
    }

    fn run(&mut self, remote: &mut Remote, catalog: &Catalog, connections: Connections) -> Result<Infallible, End> {
        let driver = remote.driver;
        if self.has_lost_beginning {
            let cause = "the server stopped before the sink had read its relation, so its first changes are unknown";
            return Err(beyond_repair(cause, "Drop the sink, and make it again."));
        }
        self.sink = catalog.entry(driver.id)?.as_sink().ok_or(End::Outdated)?.clone();
        let ((_, mut columns), store) = (catalog.sink_rows(&self.sink)?, &driver.coordinator.store);
        let types: Vec<_> = columns.iter().map(|column| column.ty.clone()).collect();
        let noted = outbox::noted_types(store.blobs(), &store.snapshot(self.sink.progress))?;
        columns.iter_mut().zip(noted.iter().flatten()).for_each(|(column, ty)| column.ty = ty.clone());
        remote.send(&Task::Sink(SinkTask::new(driver.id, &self.sink.spec, columns, connections)))?;
        let Written { upper, incarnation } = self.await_written(remote)?;
        if let Some(incarnation) = incarnation {
            self.aim_at(driver, &incarnation).map_err(|error| remote.explain(error))?;
        }
        if outbox::is_overtaken(store.blobs(), &store.snapshot(self.sink.progress), upper)? {
            let cause = "the sink's destination has changes that this store never had, as after a backup is restored";
            return Err(beyond_repair(cause, "Drop the sink, and make it again with a new topic."));
        }
        self.write(remote, store.snapshot(self.sink.progress))?;
        if noted.as_ref() != Some(&types) {
            self.change_types(remote, noted.as_deref().unwrap_or(&types), &types)?;
            return Err(End::Outdated);
        }
        self.feed.take_if(|feed| feed.subscription.has_ended());
        loop {
            let error = self.feed.as_ref().and_then(|feed| feed.errors.latest.clone());
            driver.set_health(error.map_or(Health::Running, Health::Stalled));
            let feed = match &mut self.feed {
                Some(feed) => feed,
                None => self.feed.insert(self.subscribe(remote, catalog)?),
            };
            remote.receive(Duration::ZERO)?;
            // Each turn takes one notice, so they must come round faster than heartbeats.
            match feed.subscription.next(Some(Instant::now() + HEARTBEAT_INTERVAL * 3 / 4), false, &mut Patient) {
                Ok(None) => self.empty_outbox(driver).map_err(|error| remote.explain(error))?,
                Ok(Some(delivery)) => self.forward(remote, delivery.runs)?,
                // It was cut off, because the destination took too long.
                Err(error) if error.code == SqlState::CONFIGURATION_LIMIT_EXCEEDED => self.feed = None,
                Err(error) => {
                    let have_columns_changed = error.code == SqlState::SERIALIZATION_FAILURE;
                    return Err(if have_columns_changed { End::Outdated } else { remote.explain(error) });
                }
            }
        }
    }
}

impl SinkJob {
    pub fn new(sink: Sink) -> Self {
        Self {
            sink,
            beginning: None,
            has_lost_beginning: false,
            written: Timestamp::MIN,
            has_spent_outbox: false,
            feed: None,
        }
    }

    /// Waits for neither a replica nor the destination, because the `beginning` is held only until the server stops.
    /// What it cannot note is left to the first subscription.
    fn note_beginning(&self, driver: &Driver, beginning: &Beginning) -> Result<()> {
        let (Sink { from, spec, progress, .. }, coordinator) = (&self.sink, &driver.coordinator);
        let Ok(Some(relation)) = beginning.read(*from, &mut UntilDropped(driver)) else {
            return Ok(());
        };
        let catalog = coordinator.catalog();
        let is_unmoved = catalog.get(driver.id).and_then(|it| it.as_sink()).is_some_and(|it| it.places.is_unmoved());
        if !is_unmoved || catalog.outdated_at([*from]) > beginning.time() {
            return Ok(());
        }
        let stored = coordinator.store.snapshot(*progress);
        let packer = Packer::new(coordinator.store.blobs(), &stored, &spec.key);
        self.commit(driver, &packer.begin(&relation, beginning.time(), spec.columns.len())?)
    }

    /// The task has the `former` types. It removes every row first, unless the next task can replace them.
    fn change_types(&mut self, remote: &mut Remote, former: &[Type], types: &[Type]) -> Result<(), End> {
        let (driver, store) = (remote.driver, &remote.driver.coordinator.store);
        self.feed = None;
        if !self.sink.spec.can_replace(former, types) {
            let (stored, time) = (store.snapshot(self.sink.progress), driver.coordinator.closed());
            let mut packer = Packer::new(store.blobs(), &stored, &self.sink.spec.key);
            packer.remove_all(time.max(self.written))?;
            let runs = packer.finish()?;
            self.commit(driver, &runs)?;
            self.write(remote, Snapshot { runs })?;
        }
        Ok(self.note_types(driver, types)?)
    }

    fn note_types(&self, driver: &Driver, types: &[Type]) -> Result<()> {
        let store = &driver.coordinator.store;
        self.commit(driver, &outbox::note_types(store.blobs(), &store.snapshot(self.sink.progress), types)?)
    }

    /// Changes the sink's own collection.
    fn commit(&self, driver: &Driver, runs: &[Run]) -> Result<()> {
        if runs.is_empty() {
            return Ok(());
        }
        let mut request = CommitRequest { requires: vec![driver.id], ..CommitRequest::default() };
        runs.iter().for_each(|run| request.write_run(self.sink.progress, run.clone()));
        driver.coordinator.commit(request, &mut Patient)
    }

    /// Its first delivery makes up for whatever an earlier feed passed over.
    fn subscribe(&self, remote: &mut Remote, catalog: &Catalog) -> Result<Feed, End> {
        // With no cluster in scope it reads the stored collection, and so keeps no index alive.
        let (scope, (relation, _)) = (PlanningScope::of_stored(catalog), catalog.sink_rows(&self.sink)?);
        let request = SubscriptionRequest {
            plan: freshet_plan::plan_dataflow(relation, &scope)?,
            context: Context::default(),
            cluster: self.sink.cluster,
            snapshot: true,
            as_of: self.beginning.as_ref().map(|it| it.time().max(catalog.outdated_at([self.sink.from]))),
            query: None,
            catalog,
            is_pinned: true,
        };
        let (driver, mut attendant) = (remote.driver, Attendant { remote, end: None });
        let subscription = Subscription::open(&driver.coordinator, request, &mut attendant);
        let Attendant { remote, end } = attendant;
        let subscription = subscription.map_err(|error| end.unwrap_or_else(|| remote.explain(error)))?;
        Ok(Feed { subscription: subscription.ok_or(End::Outdated)?, has_delivered: false, errors: Errors::default() })
    }

    /// Commits a delivery, up to its first error, and has it written. The feed is kept if it can go on.
    fn forward(&mut self, remote: &mut Remote, mut runs: Vec<Run>) -> Result<(), End> {
        let Some(mut feed) = self.feed.take() else { return Ok(()) };
        let (driver, as_of) = (remote.driver, feed.subscription.as_of);
        let (blobs, stored) = (driver.coordinator.store.blobs(), driver.coordinator.store.snapshot(self.sink.progress));
        let mut packer = Packer::new(blobs, &stored, &self.sink.spec.key);
        let contents = Snapshot { runs: runs.extract_if(.., |run| time_of(run) <= as_of).collect() };
        if !std::mem::replace(&mut feed.has_delivered, true) && feed.errors.permit(blobs, &contents)? {
            packer.reconcile(&contents, as_of.max(self.written), self.sink.spec.snapshot)?;
        }
        for runs in runs.chunk_by(|a, b| time_of(a) == time_of(b)) {
            let changes = Snapshot { runs: runs.to_vec() };
            if feed.errors.permit(blobs, &changes)? {
                packer.change(&changes, time_of(&runs[0]).max(self.written))?;
            }
        }
        let (changes, runs) = (packer.changes(), packer.finish()?);
        self.commit(driver, &runs).map_err(|error| remote.explain(error))?;
        let has_recovered = feed.errors.latest.is_some() && feed.errors.count == 0;
        (self.beginning, self.feed) = (None, (!has_recovered).then_some(feed));
        if changes > 0 {
            driver.report(|report| report.statistics.lag = Some(changes));
            self.write(remote, Snapshot { runs })?;
        }
        Ok(())
    }

    fn aim_at(&mut self, driver: &Driver, incarnation: &str) -> Result<()> {
        let store = &driver.coordinator.store;
        let (runs, starts_over) =
            outbox::aim_at(store.blobs(), &store.snapshot(self.sink.progress), incarnation, self.sink.spec.snapshot)?;
        if starts_over {
            tracing::warn!(connector = %driver.id, "a sink's destination was replaced, and is written again");
            self.feed = None;
        }
        self.commit(driver, &runs)
    }

    /// While changes keep coming, each batch's commit does this.
    fn empty_outbox(&mut self, driver: &Driver) -> Result<()> {
        let store = &driver.coordinator.store;
        if std::mem::take(&mut self.has_spent_outbox) {
            self.commit(driver, &outbox::confirm(store.blobs(), &store.snapshot(self.sink.progress))?)?;
        }
        Ok(())
    }

    /// The task reads the blobs of `outbox`, which are held meanwhile.
    fn write(&mut self, remote: &mut Remote, outbox: Snapshot) -> Result<(), End> {
        let order = Order::Contents(outbox);
        remote.send(&order)?;
        self.await_written(remote)?;
        self.has_spent_outbox = true;
        remote.driver.report(|report| report.statistics.lag = Some(0));
        Ok(())
    }

    fn await_written(&mut self, remote: &mut Remote) -> Result<Written, End> {
        loop {
            if let Some(Notice::Written(written)) = remote.receive(HEARTBEAT_INTERVAL)? {
                self.written = self.written.max(written.upper);
                return Ok(written);
            }
        }
    }
}

fn beyond_repair(cause: &str, hint: &str) -> End {
    End::Failed(Failure::Permanent(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, cause).with_hint(hint)))
}

/// Ends a wait when the sink is dropped.
struct UntilDropped<'a>(&'a Driver);

impl Waiter for UntilDropped<'_> {
    fn check(&mut self) -> Result<()> {
        self.0.coordinator.catalog().entry(self.0.id).map(drop)
    }
}

fn time_of(run: &Run) -> Timestamp {
    *run.times().start()
}

/// Attends to the task during a wait for something else, and ends the wait when the task ends.
struct Attendant<'a, 'b> {
    remote: &'a mut Remote<'b>,
    end: Option<End>,
}

impl Waiter for Attendant<'_, '_> {
    fn check(&mut self) -> Result<()> {
        self.end = self.remote.receive(Duration::ZERO).err();
        if self.end.is_some() { Err(Error::internal("the sink's task has ended")) } else { Ok(()) }
    }
}

/// The errors in the relation.
#[derive(Default)]
struct Errors {
    count: Diff,
    latest: Option<Error>,
}

impl Errors {
    /// Counts those among `changes`, and returns whether there has never been any.
    fn permit(&mut self, blobs: &BlobStore, changes: &Snapshot) -> Result<bool> {
        let mut cursor = changes.read_at(blobs, Timestamp::MAX, &KeyRange::all())?;
        // They sort before every row but the empty one.
        while let Some((_, packed, diff)) = cursor.next()?
            && (packed.is_empty() || row::is_error(packed))
        {
            if let Some(error) = row::as_error(packed) {
                self.count += diff;
                self.latest = Some(error).filter(|_| diff > 0).or(self.latest.take());
            }
        }
        Ok(self.latest.is_none())
    }
}
