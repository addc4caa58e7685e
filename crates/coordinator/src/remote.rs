//! A query that runs on a cluster. It goes to the replica most likely to answer at once, to a second if that one is
//! slow, and to another if it is lost, even in the middle of the answer.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_batch::Rows;
use freshet_catalog::Namespace;
use freshet_cluster::{Answers, Endpoint, Race};
use freshet_protocol::{Answer, Query};
use freshet_sql::quote_identifier;
use freshet_value::{Error, Id, Result, SqlState, Timestamp};

use crate::read::unreadable;
use crate::validate::conflict;
use crate::{Coordinator, Hold, Need, POLL_INTERVAL, ReplicaState, State, Waiter};

/// How long a replica may be silent before another is asked.
const HEDGE_AFTER: Duration = Duration::from_millis(200);
/// A query that has lost this many replicas may be what ends them.
const MAX_LOSSES: usize = 3;
/// If a replica is still online after this long, it was only the connection that failed.
const RECONNECT_AFTER: Duration = Duration::from_secs(1);

/// A replica, and where it takes queries.
type Candidate = (Id, Arc<Endpoint>);

pub struct Target {
    pub cluster: Id,
    /// The one replica to use.
    pub replica: Option<String>,
}

pub struct RemoteQuery {
    coordinator: Arc<Coordinator>,
    target: Target,
    /// Its snapshots keep the blobs that the replica reads.
    query: Query,
    hold: Option<Hold>,
    /// Absent after the last rows.
    race: Option<Race>,
    /// Every replica asked in this race, first to last.
    asked: Vec<Candidate>,
    /// Those that failed it, and when.
    lost: Vec<(Arc<Endpoint>, Instant)>,
    /// That of its cluster at the last loss. One that has grown since deserves new tries.
    size_at_loss: Option<String>,
    answered: bool,
    patience: Duration,
    delivered: Prefix,
    /// As much of `delivered` as this race has repeated.
    repeated: Prefix,
    /// Of its cluster, and of the views that it reads.
    _needs: (Need, Option<Need>),
}

/// The first rows of an answer, by number and fingerprint.
#[derive(Default)]
struct Prefix {
    entries: usize,
    fingerprint: DefaultHasher,
}

impl Prefix {
    fn push(&mut self, row: &[u8], count: i64) {
        self.entries += 1;
        self.fingerprint.write(row);
        self.fingerprint.write_i64(count);
    }
}

impl RemoteQuery {
    pub fn new(
        coordinator: Arc<Coordinator>,
        target: Target,
        query: Query,
        hold: Option<Hold>,
        views: Option<Need>,
    ) -> Result<Self> {
        Ok(Self {
            _needs: (coordinator.sessions.needs.take(vec![target.cluster]), views),
            race: Some(Race::new(&query)?),
            coordinator,
            target,
            query,
            hold,
            asked: Vec::new(),
            lost: Vec::new(),
            size_at_loss: None,
            answered: false,
            patience: HEDGE_AFTER,
            delivered: Prefix::default(),
            repeated: Prefix::default(),
        })
    }

    /// The next rows, or nothing at the end. An index that is dropped under it gives 40001.
    pub fn next(&mut self, waiter: &mut dyn Waiter) -> Result<Option<Rows>> {
        let began = Instant::now();
        let mut silent_since = began;
        loop {
            if self.race.is_some() && self.asked.is_empty() {
                self.ask_first(waiter)?;
            }
            let Some(race) = &mut self.race else { return Ok(None) };
            match race.next(POLL_INTERVAL)? {
                Answers::Answer(Answer::Done(Err(error))) if error.code == SqlState::OUT_OF_MEMORY => {
                    let failed = self.race.as_ref().and_then(|race| race.entrants().next()).cloned();
                    self.lost.extend(failed.map(|endpoint| (endpoint, Instant::now())));
                    self.start_again()?;
                    // A replica of another size may have room.
                    let spare = self.choose(&self.coordinator.lock())?;
                    let is_untried =
                        |(_, endpoint): &Candidate| !self.lost.iter().any(|it| Arc::ptr_eq(&it.0, endpoint));
                    self.ask(spare.filter(is_untried).ok_or(error)?);
                }
                Answers::Answer(answer) if !is_ending(&answer) => return self.accept(answer).map(Some),
                Answers::Answer(_) | Answers::Lost => {
                    let catalog = self.coordinator.catalog();
                    let size = catalog.get(self.target.cluster).and_then(|it| Some(it.as_cluster()?.size.clone()));
                    if std::mem::replace(&mut self.size_at_loss, size).is_some_and(|it| Some(it) != self.size_at_loss) {
                        self.lost.clear();
                    }
                    self.lost.extend(self.asked.iter().map(|(_, endpoint)| (endpoint.clone(), Instant::now())));
                    if self.lost.len() >= MAX_LOSSES {
                        return Err(lost("the replicas that ran this query keep ending"));
                    }
                    self.start_again()?;
                }
                Answers::Pending => {
                    waiter.check()?;
                    let (reason, spare) = self.look_around(began.elapsed())?;
                    reason.into_iter().for_each(|reason| waiter.explain(reason));
                    if let Some(spare) = spare.filter(|_| silent_since.elapsed() >= self.patience) {
                        if self.answered {
                            // What has come so far must come again, so wait longer each time.
                            self.patience *= 4;
                            self.start_again()?;
                        }
                        self.ask(spare);
                        silent_since = Instant::now();
                    }
                }
            }
        }
    }

    fn ask_first(&mut self, waiter: &mut dyn Waiter) -> Result<()> {
        let coordinator = self.coordinator.clone();
        let chosen = coordinator.wait_until(&mut coordinator.lock(), waiter, |state| self.choose(state))?;
        self.ask(chosen);
        Ok(())
    }

    fn ask(&mut self, (replica, endpoint): Candidate) {
        if let Some(Err(error)) = self.race.as_mut().map(|race| race.enter(endpoint.clone())) {
            tracing::debug!(%replica, "cannot send a query: {error}");
        }
        self.asked.push((replica, endpoint));
    }

    fn start_again(&mut self) -> Result<()> {
        (self.race, self.answered, self.repeated) = (Some(Race::new(&self.query)?), false, Prefix::default());
        self.asked.clear();
        Ok(())
    }

    /// Why the answer is late, if an index is behind; and another replica to ask.
    fn look_around(&self, waited: Duration) -> Result<(Option<Error>, Option<Candidate>)> {
        let state = self.coordinator.lock();
        let mut reason = None;
        for (index, time) in self.query.indexes.iter().filter(|_| !self.answered) {
            if !state.controller.contains(*index) {
                return Err(conflict("DROP"));
            }
            reason = reason.or(state.why_behind(*index, *time, waited)?);
        }
        Ok((reason, self.choose(&state)?))
    }

    /// The best replica that is online and has not been asked.
    fn choose(&self, state: &State) -> Result<Option<Candidate>> {
        let Target { cluster, replica: pinned } = &self.target;
        let pinned = state.check_target(*cluster, pinned.as_deref())?;
        if state.catalog.is_suspended(*cluster) {
            self.coordinator.status_changed.ring();
        }
        let just_lost = || self.lost.iter().filter(|(_, at)| at.elapsed() < RECONNECT_AFTER).map(|(it, _)| it);
        let used = || just_lost().chain(self.asked.iter().map(|(_, endpoint)| endpoint));
        let ours = |id: Id, it: &ReplicaState| it.cluster == *cluster && pinned.is_none_or(|pinned| pinned == id);
        let online = state.replicas.iter().filter(|(id, replica)| ours(**id, replica));
        let online = online.filter_map(|(id, replica)| Some((*id, replica, &replica.online.as_ref()?.endpoint)));
        // A resize's new replicas are on trial: they answer only if no other can.
        let is_pending = |id| state.catalog.get(id).and_then(|it| it.as_replica()).is_some_and(|it| it.pending);
        let all_pending = online.clone().all(|(id, ..)| is_pending(id));
        let online = online.filter(|(id, ..)| all_pending || !is_pending(*id));
        let best = online.filter(|(.., endpoint)| !used().any(|used| Arc::ptr_eq(used, endpoint))).min_by_key(
            |(id, replica, _)| {
                let unhydrated = |(index, _): &(Id, Timestamp)| {
                    state.controller.replica_upper(*cluster, *id, *index) == Timestamp::MIN
                };
                (self.query.indexes.iter().any(unhydrated), replica.outrun)
            },
        );
        Ok(best.map(|(id, _, endpoint)| (id, endpoint.clone())))
    }

    fn accept(&mut self, answer: Answer) -> Result<Rows> {
        let Query { indexes, time, .. } = &self.query;
        if !self.answered && !indexes.is_empty() {
            // While the replica waited, a restart may have left a gap at that time.
            let controller = &self.coordinator.lock().controller;
            if indexes.iter().any(|(id, _)| controller.contains(*id) && !controller.is_readable_at(*id, *time)) {
                return Err(unreadable());
            }
        }
        if let Some(hold) = self.hold.as_ref().filter(|_| !self.answered && matches!(answer, Answer::Rows(_))) {
            // The client may take any time over the rest.
            hold.loosen();
        }
        if !std::mem::replace(&mut self.answered, true) && (self.asked.len() > 1 || self.delivered.entries > 0) {
            self.remember_winner();
        }
        let (rows, last) = match answer {
            Answer::Rows(rows) => (rows, false),
            Answer::Done(rows) => {
                self.race.take().into_iter().for_each(Race::finish);
                (rows?, true)
            }
        };
        let repeats = rows.len().min(self.delivered.entries - self.repeated.entries);
        rows.iter().take(repeats).for_each(|(row, count)| self.repeated.push(row, count));
        let caught_up = self.repeated.entries == self.delivered.entries;
        if (caught_up || last) && self.repeated.fingerprint.finish() != self.delivered.fingerprint.finish() {
            return Err(lost("the replica that ran this query ended in the middle of its answer"));
        }
        let rows = if repeats == 0 {
            rows
        } else {
            let mut rest = Rows::new();
            rows.iter().skip(repeats).for_each(|(row, count)| rest.push(row, count));
            rest
        };
        if caught_up && !last {
            rows.iter().for_each(|(row, count)| self.delivered.push(row, count));
            self.repeated = Prefix { entries: self.delivered.entries, fingerprint: self.delivered.fingerprint.clone() };
        }
        Ok(rows)
    }

    /// Sends later queries first to the replica that won.
    fn remember_winner(&mut self) {
        let Some(winner) = self.race.as_ref().and_then(|race| race.entrants().next()) else { return };
        let mut state = self.coordinator.lock();
        for replica in state.replicas.values_mut().filter(|replica| replica.cluster == self.target.cluster) {
            replica.outrun = !replica.online.as_ref().is_some_and(|online| Arc::ptr_eq(&online.endpoint, winner));
        }
        self.asked.retain(|(_, endpoint)| Arc::ptr_eq(endpoint, winner));
    }
}

impl State {
    /// Fails unless the cluster is suspended, or has a replica, and the one named if any, whose id it gives.
    pub(crate) fn check_target(&self, cluster: Id, replica: Option<&str>) -> Result<Option<Id>> {
        if replica.is_none() && self.replicas.values().any(|replica| replica.cluster == cluster) {
            return Ok(None);
        }
        let name = self.catalog.get(cluster).ok_or_else(|| conflict("DROP CLUSTER"))?.name();
        if self.catalog.is_suspended(cluster) {
            return Ok(None);
        }
        if let Some(replica) = replica {
            let found = self.catalog.find(Namespace::In(cluster), replica).ok_or_else(|| {
                Error::new(SqlState::UNDEFINED_OBJECT, format!("cluster replica \"{name}.{replica}\" does not exist"))
                    .with_hint("RESET cluster_replica lets any replica answer.")
            })?;
            return Ok(Some(found.id));
        }
        let message = format!("cluster \"{name}\" has no replica to run this query");
        Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
            .with_hint(format!("ALTER CLUSTER {} SET (REPLICATION FACTOR = 1)", quote_identifier(name))))
    }
}

/// Whether the replica has lost another of its processes, and so is about to end.
fn is_ending(answer: &Answer) -> bool {
    matches!(answer, Answer::Done(Err(error)) if error.code == SqlState::CRASH_SHUTDOWN)
}

fn lost(message: &str) -> Error {
    Error::new(SqlState::INSUFFICIENT_RESOURCES, message)
        .with_hint("mz_internal.mz_cluster_replica_status_history says why; the cluster may need a larger size.")
}
