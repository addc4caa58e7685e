//! Puts queries through a history on one server, and notes all that they answer.

use super::history::{History, Statement};
use super::query::Query;
use crate::support::{Form, Outcome, Session};

/// A query's answers: its column types, then its rows after each step. They end at the first failure.
pub type Transcript = Vec<Outcome<Vec<String>>>;

pub type Meanwhile<'a> = &'a mut dyn FnMut(&mut Session, usize);

/// Runs the history in a new schema, and returns a transcript for each query in the form that it is paired with.
/// Fails if the history itself does.
pub fn observe(session: Session, history: &History, queries: &[(&Query, Form)]) -> Outcome<Vec<Transcript>> {
    observe_with(session, history, queries, &mut |_, _| {})
}

/// `meanwhile` is called with each step's number, after its changes and before the reads.
pub fn observe_with(
    mut session: Session,
    history: &History,
    queries: &[(&Query, Form)],
    meanwhile: Meanwhile,
) -> Outcome<Vec<Transcript>> {
    let schema = format!("trial_{:x}", fastrand::u64(..));
    session.enter_new_schema(&schema)?;
    let transcripts = follow(&mut session, history, queries, meanwhile);
    session.execute("ROLLBACK")?;
    session.execute(&format!("DROP SCHEMA {schema} CASCADE"))?;
    transcripts
}

fn follow(
    session: &mut Session,
    history: &History,
    queries: &[(&Query, Form)],
    meanwhile: Meanwhile,
) -> Outcome<Vec<Transcript>> {
    let mut readers = Vec::new();
    for (step, statements) in history.steps.iter().enumerate() {
        for statement in step_sql(step, statements) {
            session.execute(&statement).map_err(|mut failure| {
                failure.message += &format!(", in: {statement}");
                failure
            })?;
        }
        if step == 0 {
            let readers_of = |(number, &(query, form))| Reader::new(session, &format!("v{number}"), query, form);
            readers = queries.iter().enumerate().map(readers_of).collect();
        }
        meanwhile(session, step);
        readers.iter_mut().for_each(|reader| reader.read(session));
    }
    Ok(readers.into_iter().map(|reader| reader.transcript).collect())
}

pub fn step_sql(step: usize, statements: &[Statement]) -> Vec<String> {
    let statements: Vec<_> = statements.iter().map(Statement::to_string).collect();
    if step > 0 && statements.len() > 1 {
        [vec!["BEGIN".into()], statements, vec!["COMMIT".into()]].concat()
    } else {
        statements
    }
}

struct Reader {
    select: String,
    keeps_order: bool,
    transcript: Transcript,
}

impl Reader {
    fn new(session: &mut Session, name: &str, query: &Query, form: Form) -> Self {
        let select = form.create(session, name, query.arity, &query.sql);
        let columns = select.clone().and_then(|select| session.describe(&select));
        let types = columns.map(|columns| columns.into_iter().map(|column| column.type_name).collect());
        let keeps_order = query.is_ordered && form == Form::Select;
        Self { select: select.unwrap_or_default(), keeps_order, transcript: vec![types] }
    }

    fn read(&mut self, session: &mut Session) {
        if self.transcript.last().is_some_and(Result::is_ok) {
            let mut rows = session.query(&self.select);
            if let (Ok(rows), false) = (&mut rows, self.keeps_order) {
                rows.sort();
            }
            self.transcript.push(rows);
        }
    }
}
