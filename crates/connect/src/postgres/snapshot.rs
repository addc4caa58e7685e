//! Copying the tables that have no rows here yet, all as of one place in the upstream's log.

use freshet_value::{Arena, Datum, Error, Result, SqlState, row};
use postgres_protocol::escape::{escape_identifier, escape_literal};

use super::Lsn;
use super::client::{Client, malformed};
use super::publication::{self, Published};
use super::rows::{Table, Trouble};
use crate::{Output, PostgresSource, Writer};

const ROWS_PER_TICK: u64 = 4096;

/// Leaves the rows in `output`, uncommitted, and gives the place.
pub fn take(client: &mut Client, source: &PostgresSource, tables: &mut [Table], output: &mut Output) -> Result<Lsn> {
    let slot = format!("{}_{:08x}", source.slot, fastrand::u32(..));
    client.execute("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")?;
    let [_, place] = client.row(&format!("CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput USE_SNAPSHOT"))?;
    let (place, published) = (place.parse()?, publication::tables(client, &source.publication)?);
    let find = |table: &Table| Published::find(&published, table.upstream, table.layout);
    let known = tables.iter().filter(|table| table.needs_snapshot).flat_map(find).map(|found| found.estimated_rows);
    output.statistics.snapshot_known = Some(known.sum());
    for (target, table) in tables.iter_mut().enumerate().filter(|(_, table)| table.needs_snapshot) {
        let copied = find(table).map_err(Trouble::Table).and_then(|found| copy(client, found, table, target, output));
        table.from = place;
        table.settle(copied, target, output)?;
        output.writers[target].stage()?;
        output.loaded(target);
    }
    output.statistics.snapshot_known = Some(output.statistics.snapshot_read);
    client.execute("COMMIT")?;
    client.execute(&format!("DROP_REPLICATION_SLOT {slot}"))?;
    Ok(place)
}

fn copy(
    client: &mut Client,
    found: &Published,
    table: &Table,
    target: usize,
    output: &mut Output,
) -> Result<(), Trouble> {
    found.check_readable().map_err(|error| Trouble::Table(publication::stopped_until_fixed(error)))?;
    let columns: Vec<_> = table.upstream.columns.iter().map(|column| escape_identifier(&column.name)).collect();
    // Tables that inherit from it are published by themselves; partitions are not.
    let only = if found.is_partitioned { "" } else { "ONLY" };
    client.start(&format!("COPY (SELECT {} FROM {only} {}) TO STDOUT", columns.join(", "), found.upstream.quoted()))?;
    let (mut lines, mut outcome) = (Lines::default(), Ok(()));
    loop {
        match client.next()? {
            // After a bad value the rest is still read, so that the connection can go on to the next table.
            (b'd', line) if outcome.is_ok() => {
                outcome = lines.add(line, table, &mut output.writers[target]);
                output.statistics.bytes += line.len() as u64;
                output.statistics.messages += 1;
                output.statistics.snapshot_read += 1;
                if output.statistics.snapshot_read.is_multiple_of(ROWS_PER_TICK) {
                    output.tick()?;
                }
            }
            (b'Z', _) => break,
            _ => {}
        }
    }
    check_not_rewritten(client, found)?;
    outcome
}

/// A table that is rewritten after a snapshot began looks empty in it, and COPY takes a name to mean the table that
/// has it now.
fn check_not_rewritten(client: &mut Client, found: &Published) -> Result<()> {
    let (oid, name) = (found.upstream.oid, escape_literal(&found.upstream.quoted()));
    let rewritten = client.query::<0>(&format!(
        "SELECT FROM pg_class WHERE (oid = {oid} OR oid IN (SELECT relid FROM pg_partition_tree({oid})))
         AND relfilenode <> 0 AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)
         UNION ALL SELECT WHERE to_regclass({name})::oid IS DISTINCT FROM {oid}::oid"
    ))?;
    if rewritten.is_empty() {
        return Ok(());
    }
    let message = format!("upstream table {} was rewritten or renamed during its snapshot", found.upstream.quoted());
    Err(Error::new(SqlState::OBJECT_IN_USE, message))
}

/// Turns lines of COPY's text format into rows, with buffers that are used again for each.
#[derive(Default)]
struct Lines {
    arena: Arena,
    key: Vec<u8>,
    row: Vec<u8>,
}

impl Lines {
    fn add(&mut self, line: &[u8], table: &Table, writer: &mut Writer) -> Result<(), Trouble> {
        self.arena.reset();
        self.key.clear();
        self.row.clear();
        let (arena, mut fields) = (&self.arena, line.strip_suffix(b"\n").unwrap_or(line).split(|byte| *byte == b'\t'));
        let datums = arena.alloc_slice_fill_copy(table.layout.columns.len(), Datum::Null);
        for (column, datum) in datums.iter_mut().enumerate() {
            let field = fields.next().ok_or_else(malformed)?;
            if field != b"\\N" {
                *datum = table.datum(column, unescape(field, arena), arena)?;
            }
            row::push(&mut self.row, *datum);
        }
        table.layout.push_key(datums, &mut self.key);
        Ok(writer.add(&self.key, &self.row, 1)?)
    }
}

/// COPY TO writes no escapes but these.
fn unescape<'a>(field: &'a [u8], arena: &'a Arena) -> &'a [u8] {
    if !field.contains(&b'\\') {
        return field;
    }
    let (plain, mut length, mut bytes) = (arena.alloc_slice_copy(field), 0, field.iter().copied());
    while let Some(byte) = bytes.next() {
        plain[length] = match (byte == b'\\').then(|| bytes.next()).flatten() {
            Some(b'b') => 0x08,
            Some(b't') => b'\t',
            Some(b'n') => b'\n',
            Some(b'v') => 0x0b,
            Some(b'f') => 0x0c,
            Some(b'r') => b'\r',
            escaped => escaped.unwrap_or(byte),
        };
        length += 1;
    }
    &plain[..length]
}
