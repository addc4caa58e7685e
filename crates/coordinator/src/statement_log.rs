//! The statements that have ended, and their totals. They are kept in memory, so that a read writes nothing.
//!
//! Slow and failed statements have a queue of their own, which no flood of fast ones can empty. The fast ones are
//! sampled once they are many, and each that is kept then counts in the totals for those that were not.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use freshet_sql::{names_in, without_literals};
use freshet_value::{Error, Id, SqlState};
use parking_lot::Mutex;

const SLOW: Duration = Duration::from_millis(100);
/// So many fast statements of each second are all kept, and one in `SAMPLED_ONE_IN` of the rest.
const ALL_KEPT_PER_SECOND: u64 = 200;
const SAMPLED_ONE_IN: u32 = 128;
const NOTABLE_BYTES: usize = 4 << 20;
const SAMPLED_BYTES: usize = 1 << 20;
const MAX_TOTALS: usize = 2000;
const TEXT_BYTES: usize = 4096;
const SHORT_TEXT_BYTES: usize = 1024;
/// What gives a password or a secret says so before it does.
const SENSITIVE_WORDS: [&str; 2] = ["password", "secret"];
const HIDDEN: &str = "<hidden>";

pub struct StatementLog {
    opened: Instant,
    /// The second since `opened` in the upper half, and the fast statements of that second in the lower.
    recent: AtomicU64,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    last_id: i64,
    notable: Queue,
    sampled: Queue,
    totals: HashMap<Arc<Group>, Totals>,
}

#[derive(Default)]
struct Queue {
    executions: VecDeque<Arc<Execution>>,
    bytes: usize,
}

/// A statement as its session tells of it.
pub struct Ended<'a> {
    pub connection: i32,
    pub user: (Id, &'a str),
    pub application: &'a str,
    pub cluster: &'a str,
    pub text: &'a str,
    /// A `timestamptz`.
    pub began: i64,
    pub duration: Duration,
    pub rows: Option<u64>,
    pub error: Option<&'a Error>,
}

pub struct Execution {
    pub id: i64,
    pub connection: i32,
    pub user: Id,
    pub user_name: String,
    pub application: String,
    pub cluster: String,
    pub sql: String,
    pub began: i64,
    pub duration: Duration,
    pub rows: Option<u64>,
    pub error: Option<(SqlState, String)>,
    /// The chance that it had of being kept.
    pub sample_rate: f64,
}

/// The statements that are added up together.
#[derive(PartialEq, Eq, Hash)]
pub struct Group {
    pub user: Id,
    pub user_name: String,
    pub cluster: String,
    pub sql: String,
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub calls: f64,
    pub errors: u64,
    pub rows: f64,
    pub seconds: f64,
    pub longest: Duration,
    pub last_finished: i64,
}

impl Default for StatementLog {
    fn default() -> Self {
        Self { opened: Instant::now(), recent: AtomicU64::new(0), kept: Mutex::default() }
    }
}

/// The start of a statement that is running, unless that may hold a secret.
pub fn shown(text: &str) -> &str {
    let start = start_of(text, TEXT_BYTES);
    if is_sensitive(start, false) { HIDDEN } else { start }
}

fn is_sensitive(text: &str, is_malformed: bool) -> bool {
    let folded = text.to_ascii_lowercase();
    let defines = |kind: &str| {
        folded.contains(kind)
            && names_in(text).windows(2).any(|it| matches!(&*it[0].0, "create" | "alter") && it[1].0 == kind)
    };
    SENSITIVE_WORDS.iter().any(|word| folded.contains(word))
        || defines("connection")
        || is_malformed && (defines("user") || defines("role"))
}

fn start_of(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

impl StatementLog {
    /// The chance that the statement had of being kept, if it is to be. This is all that most statements pay.
    pub fn sample(&self, began: Instant, duration: Duration, has_failed: bool, rate: f64) -> Option<f64> {
        if has_failed || duration >= SLOW {
            return Some(1.0);
        }
        if rate < 1.0 && fastrand::f64() >= rate {
            return None;
        }
        // Sessions may race for the count, and then a few more are kept. Once it is full, they only read it.
        let second = began.saturating_duration_since(self.opened).as_secs() << 32;
        let recent = self.recent.load(Relaxed).max(second);
        if recent & u64::from(u32::MAX) < ALL_KEPT_PER_SECOND {
            self.recent.store(recent + 1, Relaxed);
            return Some(rate);
        }
        (fastrand::u32(..SAMPLED_ONE_IN) == 0).then(|| rate / f64::from(SAMPLED_ONE_IN))
    }

    pub fn keep(&self, ended: &Ended, sample_rate: f64) {
        let Ended { connection, user: (user, user_name), began, duration, rows, .. } = *ended;
        let (text, is_malformed) =
            (start_of(ended.text, TEXT_BYTES), ended.error.is_some_and(|it| it.code == SqlState::SYNTAX_ERROR));
        let is_sensitive = is_sensitive(text, is_malformed);
        // In a statement that fails, a secret may lack its quotes, or the word that announces it be misspelt.
        let plain = if is_sensitive && ended.error.is_some() { HIDDEN.into() } else { without_literals(text) };
        let message = |error: &Error| match is_sensitive || is_malformed && error.message.contains(['\'', '$']) {
            true => (error.code, HIDDEN.to_owned()),
            false => (error.code, start_of(&error.message, SHORT_TEXT_BYTES).to_owned()),
        };
        let cluster = start_of(ended.cluster, freshet_sql::MAX_NAME_BYTES);
        let sql = start_of(&plain, SHORT_TEXT_BYTES).into();
        let group = Arc::new(Group { user, user_name: user_name.into(), cluster: cluster.into(), sql });
        let mut execution = Execution {
            id: 0,
            connection,
            user,
            user_name: user_name.into(),
            application: start_of(ended.application, freshet_sql::MAX_NAME_BYTES).into(),
            cluster: cluster.into(),
            sql: if is_sensitive || is_malformed { plain } else { text.into() },
            began,
            duration,
            rows,
            error: ended.error.map(message),
            sample_rate,
        };
        let kept = &mut *self.kept.lock();
        kept.last_id += 1;
        execution.id = kept.last_id;
        kept.add_up(group, &execution);
        match execution.error.is_some() || duration >= SLOW {
            true => kept.notable.push(execution, NOTABLE_BYTES),
            false => kept.sampled.push(execution, SAMPLED_BYTES),
        }
    }

    pub fn executions(&self) -> Vec<Arc<Execution>> {
        let kept = self.kept.lock();
        kept.notable.executions.iter().chain(&kept.sampled.executions).cloned().collect()
    }

    pub fn totals(&self) -> Vec<(Arc<Group>, Totals)> {
        self.kept.lock().totals.iter().map(|(group, totals)| (group.clone(), *totals)).collect()
    }
}

impl Kept {
    fn add_up(&mut self, group: Arc<Group>, execution: &Execution) {
        if self.totals.len() == MAX_TOTALS && !self.totals.contains_key(&group) {
            // The tenth that has taken the least time makes room.
            let mut all = Vec::from_iter(self.totals.drain());
            all.sort_unstable_by(|(_, first), (_, second)| first.seconds.total_cmp(&second.seconds));
            self.totals.extend(all.into_iter().skip(MAX_TOTALS / 10));
        }
        let (totals, weight) = (self.totals.entry(group).or_default(), execution.sample_rate.recip());
        totals.calls += weight;
        totals.errors += u64::from(execution.error.is_some());
        totals.rows += weight * execution.rows.unwrap_or(0) as f64;
        totals.seconds += weight * execution.duration.as_secs_f64();
        totals.longest = totals.longest.max(execution.duration);
        totals.last_finished = totals.last_finished.max(execution.finished());
    }
}

impl Queue {
    fn push(&mut self, execution: Execution, most_bytes: usize) {
        self.bytes += execution.bytes();
        self.executions.push_back(Arc::new(execution));
        while self.bytes > most_bytes
            && let Some(oldest) = self.executions.pop_front()
        {
            self.bytes -= oldest.bytes();
        }
    }
}

impl Execution {
    pub fn finished(&self) -> i64 {
        self.began + self.duration.as_micros() as i64
    }

    fn bytes(&self) -> usize {
        let texts = [&self.user_name, &self.application, &self.cluster, &self.sql].into_iter();
        size_of::<Self>() + texts.chain(self.error.iter().map(|(_, message)| message)).map(String::len).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(log: &StatementLog, text: &str, duration: Duration) {
        let (user, rows) = ((Id::User(1), "ada"), Some(1));
        let ended =
            Ended { connection: 1, user, application: "", cluster: "c", text, began: 0, duration, rows, error: None };
        log.sample(log.opened, duration, false, 1.0).into_iter().for_each(|rate| log.keep(&ended, rate));
    }

    #[test]
    fn a_flood_of_fast_statements_is_counted_and_pushes_out_no_slow_one() {
        fastrand::seed(1);
        let log = StatementLog::default();
        run(&log, "SELECT slow", SLOW);
        (0..1_000_000).for_each(|key| run(&log, &format!("SELECT {key}"), Duration::from_micros(20)));
        let executions = log.executions();
        assert_eq!(executions[0].sql, "SELECT slow");
        assert!(executions[1..].iter().map(|it| it.bytes()).sum::<usize>() <= SAMPLED_BYTES);
        let (_, totals) = log.totals().into_iter().find(|(group, _)| group.sql == "SELECT ?").unwrap();
        assert!((totals.calls / 1e6 - 1.0).abs() < 0.05 && (totals.seconds / 20.0 - 1.0).abs() < 0.05);
    }

    #[test]
    fn the_totals_that_took_longest_stay() {
        let log = StatementLog::default();
        run(&log, "SELECT dear", 2 * SLOW);
        (0..2 * MAX_TOTALS).for_each(|number| run(&log, &format!("SELECT c{number}"), SLOW));
        assert!(log.totals().len() <= MAX_TOTALS && log.totals().iter().any(|(group, _)| group.sql == "SELECT dear"));
    }
}
