//! From the stream's messages to changes of the tables that follow it. No I/O happens here.

use std::collections::HashMap;

use freshet_value::{Arena, Result};

use super::pgoutput::{self, Message};
use super::rows::{Table, Trouble};
use super::{Lsn, Position};
use crate::{Output, Target, Writer};

/// What the messages so far come to.
pub struct Changes<'a> {
    pub tables: Vec<Table<'a>>,
    /// The places in `tables` of each upstream table.
    by_oid: HashMap<u32, Vec<usize>>,
    pub position: Position,
    /// Where the transaction that is being received commits.
    pub transaction: Option<Lsn>,
    pub owes_reply: bool,
    arena: Arena,
}

/// Writes the changes in the messages of a replication stream, as a source does, but without an upstream.
pub fn replay<'m>(messages: impl IntoIterator<Item = &'m [u8]>, targets: &[Target], output: &mut Output) -> Result<()> {
    let tables = targets.iter().map(Table::new).collect::<Result<_>>()?;
    let mut changes = Changes::new(tables, Position { system: String::new(), lsn: Lsn::default() });
    messages.into_iter().try_for_each(|body| changes.take(body, output))?;
    output.commit(changes.position.to_string())
}

impl<'a> Changes<'a> {
    pub fn new(tables: Vec<Table<'a>>, position: Position) -> Self {
        let mut by_oid = HashMap::<_, Vec<_>>::new();
        tables.iter().enumerate().for_each(|(place, table)| by_oid.entry(table.upstream.oid).or_default().push(place));
        Self { tables, by_oid, position, transaction: None, owes_reply: true, arena: Arena::new() }
    }

    pub fn take(&mut self, body: &[u8], output: &mut Output) -> Result<()> {
        match pgoutput::parse(body)? {
            Message::Keepalive { end, wants_reply } => {
                self.owes_reply |= wants_reply;
                if self.transaction.is_none() {
                    self.position.lsn = self.position.lsn.max(end);
                }
            }
            Message::Begin { commit } => self.transaction = Some(commit),
            Message::Commit { end } => (self.transaction, self.position.lsn) = (None, self.position.lsn.max(end)),
            Message::Relation(relation) => {
                let places = self.by_oid.get(&relation.table).into_iter().flatten();
                places.for_each(|place| self.tables[*place].describe(&relation));
            }
            Message::Change { table, old, new, is_insert } => {
                output.statistics.messages += 1;
                output.statistics.bytes += body.len() as u64;
                let change = (old.as_ref(), new.as_ref(), is_insert);
                self.apply(table, output, |table, writer, arena| table.change(change, writer, arena))?;
            }
            Message::Truncate(tables) => {
                for table in tables {
                    self.apply(table, output, |_, writer, _| Ok(writer.truncate()?))?;
                }
            }
            Message::Other => {}
        }
        Ok(())
    }

    /// Makes a change to each table that follows the upstream one, and does not have the change from its snapshot.
    fn apply(
        &mut self,
        oid: u32,
        output: &mut Output,
        change: impl Fn(&Table, &mut Writer, &Arena) -> Result<(), Trouble>,
    ) -> Result<()> {
        self.arena.reset();
        for place in self.by_oid.get(&oid).into_iter().flatten().copied() {
            let table = &mut self.tables[place];
            if !table.has_failed && self.transaction >= Some(table.from) {
                let outcome = change(table, &mut output.writers[place], &self.arena);
                table.settle(outcome, place, output)?;
            }
        }
        Ok(())
    }
}
