//! Random queries over random changes, compared with PostgreSQL after every step.
//!
//! A round is one history of a few tables, shared by many queries. Each query is asked as a SELECT, as a materialized
//! view and as an indexed view. Round `n` of seed `s` is the first round of seed `s + n`.

mod choices;
mod expression;
mod from;
mod generator;
mod history;
mod query;
mod shrink;
mod trial;
mod vocabulary;

use std::sync::atomic::{AtomicUsize, Ordering};

use self::choices::Chooser;
use self::history::History;
use self::query::Query;
use self::shrink::Case;
use self::trial::{Meanwhile, Transcript, observe, observe_with};
use crate::saved_state::{await_saved, restores, save_eagerly};
use crate::support::{Form, Freshet, Outcome, Postgres, Session, in_parallel, setting};

const QUERIES_A_ROUND: usize = 20;
/// A query with a larger answer would slow its round down, and shows nothing that a smaller one does not.
const MOST_ROWS: usize = 1000;

#[test]
fn queries_agree_with_postgres() {
    let (oracle, server) = (Postgres::start(), Freshet::start());
    let most_failures = setting("FRESHET_FAILURES").unwrap_or(3);
    let failures = AtomicUsize::new(0);
    let rounds = Round::chosen(100).take_while(|_| failures.load(Ordering::Relaxed) < most_failures);
    let compared = in_parallel(rounds, |round| {
        let (compared, cases) = round.compare(&oracle, &server, &mut |_, _| {});
        for (case, difference) in cases {
            if failures.fetch_add(1, Ordering::Relaxed) < most_failures {
                let explanation = explain(case, &difference, &oracle, &server);
                println!("-- FRESHET_SEED={} FRESHET_QUERIES={QUERIES_A_ROUND}\n{explanation}", round.seed);
            }
        }
        compared
    });
    let compared: usize = compared.iter().sum();
    println!("compared {compared} queries");
    assert!(compared > 0);
    assert_eq!(failures.into_inner(), 0, "queries differ from PostgreSQL");
}

#[test]
fn queries_agree_with_postgres_across_restores() {
    let (oracle, server) = (Postgres::start(), Freshet::start());
    save_eagerly(&mut server.connect());
    let mut workers = [2, 3, 1].into_iter().cycle();
    let mut resize = |session: &mut Session, step: usize| {
        if step % 2 == 1 {
            await_saved(session);
            let size = format!("SIZE 'workers={}'", workers.next().unwrap());
            session.run(&format!("ALTER CLUSTER default SET ({size}) WITH (WAIT UNTIL READY (TIMEOUT '1m'))"));
        }
    };
    for round in Round::chosen(40) {
        let (_, cases) = round.compare(&oracle, &server, &mut resize);
        let first = cases.first().map(|(case, difference)| format!("{case}{}", difference.description));
        assert!(first.is_none(), "seed {}: {}", round.seed, first.unwrap());
    }
    assert!(restores(&server) > 100);
}

/// Guards the tests above against comparing little: rejected queries and empty answers prove nothing.
#[test]
fn most_queries_are_valid_and_their_answers_change() {
    let oracle = Postgres::start();
    let transcripts = in_parallel(Round::chosen(400), |round| {
        let transcripts = round.ask(&oracle);
        for (query, transcript) in round.queries.iter().zip(&transcripts) {
            if let Some(Err(failure)) = transcript.last() {
                println!("{failure}, in: {}", query.sql);
            }
        }
        transcripts
    })
    .concat();
    let percent = |test: fn(&&Transcript) -> bool| 100 * transcripts.iter().filter(test).count() / transcripts.len();
    let usable = percent(|transcript| is_usable(transcript));
    let changing = percent(|transcript| transcript[1..].windows(2).any(|pair| pair[0] != pair[1]));
    println!("{usable}% are usable, and {changing}% change");
    assert!(usable >= 97 && changing >= 45);
}

/// Each of these has an operator or a rewrite of its own, which a long run must meet fifty times.
#[test]
fn the_forms_with_special_plans_are_generated() {
    let queries = Vec::from_iter((0..200).flat_map(|seed| Round::generate(seed).queries));
    // Each is some pieces of text, in order. A `#` stands for a column.
    const FORMS: &[&[&str]] = &[
        &["sum(", ") OVER (ORDER BY "],
        &["sum(", " PRECEDING AND CURRENT ROW"],
        &["RANGE BETWEEN UNBOUNDED PRECEDING AND"],
        &["INTERVAL '1 day' PRECEDING"],
        &["row_number() OVER"],
        &["rank() OVER"],
        &[" OVER (ORDER BY ", " OVER (ORDER BY "],
        &["percentile_disc("],
        &["percentile_cont("],
        &["mode()"],
        &["corr("],
        &["regr_slope("],
        &["bit_and("],
        &["string_agg("],
        &["array_agg("],
        &["jsonb_agg("],
        &[" ON (# BETWEEN # - "],
        &[" ON # = # AND (# BETWEEN # - "],
        &[" ON (# < # AND # > #)"],
        &[" ON # = # AND (# < # AND # > #)"],
        &[" ON (# = # OR # = #)"],
        &["FETCH FIRST ROW ONLY"],
        &[" AS nearest "],
        &["((#, #) NOT IN ("],
    ];
    let texts = Vec::from_iter(queries.iter().map(|query| without_columns(&query.sql)));
    let count = |form: &[&str]| {
        let has =
            |text: &&String| form.iter().try_fold(&text[..], |rest, piece| Some(rest.split_once(piece)?.1)).is_some();
        texts.iter().filter(has).count()
    };
    let rare = Vec::from_iter(FORMS.iter().map(|form| (form, count(form))).filter(|(_, n)| n * 400 < texts.len()));
    assert!(rare.is_empty(), "of {} queries: {rare:?}", texts.len());
}

/// With `#` for each name like `a1.c0`.
fn without_columns(sql: &str) -> String {
    let is_of_name = |letter: char| letter.is_alphanumeric() || letter == '.';
    let words = sql.split_inclusive(|letter| !is_of_name(letter));
    words
        .map(|word| if word.contains(".c") { format!("#{}", word.trim_start_matches(is_of_name)) } else { word.into() })
        .collect()
}

#[test]
fn a_case_shrinks_to_what_makes_it_fail() {
    let has_fault = |query: &Query| query.sql.contains("FULL JOIN") && query.sql.contains("count(");
    let mut cases = (0..).map(Round::generate).flat_map(|round| {
        let Round { history, queries, .. } = round;
        queries.into_iter().map(move |query| Case { history: history.clone(), query, form: Form::Select })
    });
    let case = cases.find(|case| has_fault(&case.query) && case.query.sql.len() > 600).unwrap();
    let shrunk = case.shrink(|case| has_fault(&case.query));
    assert!(has_fault(&shrunk.query) && shrunk.to_string().len() < 250, "{shrunk}");
}

struct Round {
    seed: u64,
    history: History,
    queries: Vec<Query>,
}

impl Round {
    /// The rounds that `FRESHET_SEED` and `FRESHET_QUERIES` ask for.
    fn chosen(default_queries: usize) -> impl Iterator<Item = Self> {
        let queries: usize = setting("FRESHET_QUERIES").unwrap_or(default_queries);
        (setting("FRESHET_SEED").unwrap_or(1)..).take(queries.div_ceil(QUERIES_A_ROUND)).map(Self::generate)
    }

    fn generate(seed: u64) -> Self {
        let mut seeds = fastrand::Rng::with_seed(seed);
        let history = History::generate(seeds.u64(..));
        let queries = (0..QUERIES_A_ROUND).map(|_| Query::generate(Chooser::random(seeds.u64(..)), &history.tables));
        Self { seed, queries: queries.collect(), history }
    }

    fn ask(&self, oracle: &Postgres) -> Vec<Transcript> {
        let selects: Vec<_> = self.queries.iter().map(|query| (query, Form::Select)).collect();
        observe(oracle.connect(), &self.history, &selects)
            .unwrap_or_else(|failure| panic!("seed {}: {failure}", self.seed))
    }

    /// The number of queries compared, and for each one that differs, the first form in which it does.
    fn compare(&self, oracle: &Postgres, server: &Freshet, meanwhile: Meanwhile) -> (usize, Vec<(Case, Difference)>) {
        let mut expected: Vec<_> = self.queries.iter().zip(self.ask(oracle)).collect();
        expected.retain(|(_, transcript)| is_usable(transcript));
        let asked: Vec<_> = expected.iter().flat_map(|(query, _)| Form::ALL.map(|form| (*query, form))).collect();
        let actual = observe_with(server.connect(), &self.history, &asked, meanwhile);
        let actual = actual.unwrap_or_else(|failure| panic!("seed {}: {failure}", self.seed));
        let cases = expected.iter().zip(actual.chunks(Form::ALL.len())).filter_map(|((query, expected), actual)| {
            Form::ALL.into_iter().zip(actual).find_map(|(form, actual)| {
                let difference = Difference::between(expected, actual, form)?;
                Some((Case { history: self.history.clone(), query: (*query).clone(), form }, difference))
            })
        });
        (expected.len(), cases.collect())
    }
}

fn is_usable(transcript: &Transcript) -> bool {
    transcript.iter().all(|answer| answer.as_ref().is_ok_and(|rows| rows.len() <= MOST_ROWS))
}

/// The first answer on which two transcripts disagree.
struct Difference {
    description: String,
    /// The SQLSTATE, if the answer was a failure.
    code: Option<String>,
}

impl Difference {
    fn between(expected: &Transcript, actual: &Transcript, form: Form) -> Option<Self> {
        let show = |answer: &Outcome<Vec<String>>| match answer {
            Ok(lines) => lines.iter().map(|line| format!("\n--   {line}")).collect(),
            Err(failure) => format!(" {failure}"),
        };
        expected.iter().zip(actual).enumerate().find_map(|(position, (expected, actual))| {
            let mut expected = expected.clone();
            if let (Ok(rows), true) = (&mut expected, position > 0 && form != Form::Select) {
                rows.sort();
            }
            (expected != *actual).then(|| {
                let what = position.checked_sub(1).map_or("column types".into(), |step| format!("step {step}"));
                let description = format!("-- {what}, PostgreSQL:{}\n-- Freshet:{}", show(&expected), show(actual));
                Self { description, code: actual.as_ref().err().map(|failure| failure.code.clone()) }
            })
        })
    }
}

/// Shrinks a case for as long as it fails in the same way, and shows it with what goes wrong.
fn explain(case: Case, original: &Difference, oracle: &Postgres, server: &Freshet) -> String {
    let mut description = original.description.clone();
    let difference_in = |case: &Case| {
        let expected = observe(oracle.connect(), &case.history, &[(&case.query, Form::Select)]).ok()?.pop()?;
        let expected = Some(expected).filter(is_usable)?;
        let actual = observe(server.connect(), &case.history, &[(&case.query, case.form)]).ok()?.pop()?;
        Difference::between(&expected, &actual, case.form).filter(|difference| difference.code == original.code)
    };
    let case = case.shrink(|case| difference_in(case).map(|difference| description = difference.description).is_some());
    format!("{case}{description}\n")
}
