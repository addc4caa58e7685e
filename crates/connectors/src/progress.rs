//! What a source's progress collection holds: a row for its position, and one for the standing of each of its tables
//! and of the source itself.

use std::collections::BTreeMap;

use freshet_connect::Setback;
use freshet_coordinator::contents;
use freshet_store::Store;
use freshet_value::Datum::{self, Int, Null, Text};
use freshet_value::{Diff, Error, Id, Result, Row, SqlState, row};
use serde::{Deserialize, Serialize};

#[derive(Default)]
pub struct Progress {
    pub position: Option<String>,
    pub rejected: u64,
    /// Each with the rows that say so.
    standings: BTreeMap<Id, (Standing, Vec<Row>)>,
}

/// Stored as JSON.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// Its first snapshot is durable.
    pub is_loaded: bool,
    pub setback: Option<Setback>,
    /// How many of the requests to read it again have been taken up.
    pub resyncs: u64,
    /// Of the source: why no task is to be started until it is altered.
    pub failure: Option<Error>,
}

/// What one commit changes.
#[derive(Default)]
pub struct Step {
    /// With the number of messages rejected on the way.
    pub position: Option<(String, u64)>,
    pub standings: BTreeMap<Id, Standing>,
}

fn position_row(position: &str, rejected: u64) -> Row {
    Row::from_iter([Null, Text(position), Int(rejected as i64)])
}

fn standing_row(id: Id, standing: &Standing) -> Row {
    let json = serde_json::to_string(standing).expect("a standing has only string keys");
    Row::from_iter([Text(&id.to_string()), Null, Text(&json)])
}

impl Progress {
    pub fn load(store: &Store, collection: Id) -> Result<Self> {
        let (mut progress, damaged) = (Self::default(), || Error::internal("a source's progress is damaged"));
        for (row, _) in contents(store, collection)? {
            match row::iter(&row).collect::<Vec<Datum>>()[..] {
                [Null, Text(position), Int(count)] => {
                    (progress.position, progress.rejected) = (Some(position.into()), count as u64);
                }
                [Text(id), Null, Text(json)] => {
                    let standing = serde_json::from_str(json).map_err(|_| damaged())?;
                    progress.standings.insert(id.parse()?, (standing, vec![row.clone()]));
                }
                // The first release stored a row for a table that had loaded, and another if it had stopped.
                [Text(id), failure] => {
                    let (standing, rows) = progress.standings.entry(id.parse()?).or_default();
                    let error = failure.as_str().map(|why| Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, why));
                    (standing.is_loaded, standing.setback) =
                        (true, error.map(Setback::Stopped).or(standing.setback.take()));
                    rows.push(row.clone());
                }
                _ => return Err(damaged()),
            }
        }
        Ok(progress)
    }

    pub fn standing(&self, id: Id) -> Standing {
        self.standings.get(&id).map(|(standing, _)| standing.clone()).unwrap_or_default()
    }

    pub fn standings(&self) -> impl Iterator<Item = (Id, &Standing)> {
        self.standings.iter().map(|(id, (standing, _))| (*id, standing))
    }

    /// The standing that `id` has after `step`, to be changed.
    pub fn edit<'s>(&self, step: &'s mut Step, id: Id) -> &'s mut Standing {
        step.standings.entry(id).or_insert_with(|| self.standing(id))
    }

    /// What the commit of `step` writes.
    pub fn changes(&self, step: &Step) -> Vec<(Row, Diff)> {
        let mut changes = Vec::new();
        if let Some((position, rejected)) = &step.position {
            changes.extend(self.position.iter().map(|old| (position_row(old, self.rejected), -1)));
            changes.push((position_row(position, self.rejected + rejected), 1));
        }
        for (id, standing) in &step.standings {
            changes.extend(self.standings.get(id).into_iter().flat_map(|(_, rows)| rows).map(|old| (old.clone(), -1)));
            changes.push((standing_row(*id, standing), 1));
        }
        changes
    }

    /// Once `step` is committed.
    pub fn advance(&mut self, step: &Step) {
        if let Some((position, rejected)) = &step.position {
            (self.position, self.rejected) = (Some(position.clone()), self.rejected + rejected);
        }
        let stored = |(id, standing): (&Id, &Standing)| (*id, (standing.clone(), vec![standing_row(*id, standing)]));
        self.standings.extend(step.standings.iter().map(stored));
    }
}
