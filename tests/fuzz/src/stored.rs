//! Stored files. An input's first byte says what its parts are: a data directory, catalog records, or packed rows.
//!
//! A checksum stops nearly any change, so an input has none, and the right ones are added here.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::time::Duration;

use freshet_catalog::{Catalog, builtin};
use freshet_store::{Blob, Commit, Limits, Mark, Piece, Run, SavedPart, SavedState, Snapshot, Sorter, Store};
use freshet_value::{Datum, Error, Id, KeyRange, Result, Row, SqlState, Timestamp, key, row, text};

use crate::database::{Database, START};
use crate::{SEPARATOR, parts};

const DIRECTORY: u8 = 0;
const CATALOG: u8 = 1;
const ROWS: u8 = 2;

const TABLE: Id = Id::User(1);
const VIEW: Id = Id::User(3);
/// The log's segment that follows the seed's manifest.
const SEGMENT: u64 = 2;

pub fn run(input: &[u8]) -> Result<()> {
    match input {
        [DIRECTORY, rest @ ..] => open_directory(&parts(rest).collect::<Vec<_>>()),
        [CATALOG, rest @ ..] => load_catalog(text::from_utf8(rest)?),
        [ROWS, rest @ ..] => read_rows(rest),
        _ => Ok(()),
    }
}

fn refused(why: &str) -> Error {
    Error::new(SqlState::DATA_CORRUPTED, why)
}

/// Blocks of a few rows, and no checkpoint unless it is asked for.
fn limits() -> Limits {
    let (checkpoint_delay, inline_run_bytes) = (Duration::from_secs(3600), 200);
    Limits {
        block_bytes: 600,
        page_bytes: 150,
        small_result_bytes: 200,
        inline_run_bytes,
        checkpoint_delay,
        ..Limits::default()
    }
}

fn open_directory(parts: &[&[u8]]) -> Result<()> {
    let [name, manifest, entry, end_of_log, blocks @ ..] = parts else { return Err(refused("too few parts")) };
    // The store deletes blobs by name, so no fault of its own may be able to lead it out of the directory.
    let name = text::from_utf8(name)?;
    if [name.as_bytes(), manifest, entry].iter().any(|part| part.contains(&b'/')) {
        return Err(refused("a name could be a path"));
    }
    let home = tempfile::tempdir()?;
    let (blobs, log) = (home.path().join("blobs"), home.path().join("log"));
    fs::create_dir(&blobs).and(fs::create_dir(&log))?;
    fs::write(home.path().join("FORMAT"), "freshet 2\n")?;
    fs::write(blobs.join(name), blocks.iter().flat_map(|block| sealed(block)).collect::<Vec<_>>())?;
    fs::write(blobs.join("manifest"), sealed(manifest))?;
    fs::write(log.join(format!("{SEGMENT:020}")), [&framed(entry), *end_of_log].concat())?;

    let store = Store::open_with(home.path(), limits())?;
    store.collections().into_iter().try_for_each(|id| read(&store.snapshot(id), &store))?;
    let saved = store.saved_states();
    write(&store, narrow_row, 0..2, -1)?;
    store.set_saved(saved.into_iter().map(|(id, ..)| (id, None)).collect());
    store.allow_compaction(TABLE, store.last_time());
    store.close()
}

fn sealed(payload: &[u8]) -> Vec<u8> {
    [payload, &crc32fast::hash(payload).to_le_bytes()].concat()
}

/// The payloads of a file that is made of sealed ones.
fn unsealed(mut file: &[u8]) -> Vec<&[u8]> {
    let mut payloads = Vec::new();
    while let Some(length) = (1..file.len()).find(|length| file.starts_with(&sealed(&file[..*length]))) {
        payloads.push(&file[..length]);
        file = &file[length + 4..];
    }
    payloads
}

/// As the first entry of [`SEGMENT`].
fn framed(entry: &[u8]) -> Vec<u8> {
    let [offset, sequence, length] = [0, SEGMENT, entry.len() as u64].map(u64::to_le_bytes);
    let checksum = crc32fast::hash(&[&offset, &sequence, &length, entry].concat());
    [&sequence[..], &length, &checksum.to_le_bytes(), entry].concat()
}

fn read(snapshot: &Snapshot, store: &Store) -> Result<()> {
    let (blobs, some_keys) = (store.blobs(), KeyRange { start: vec![3], end: Some(vec![9]) });
    let mut cursors =
        vec![snapshot.narrowed(std::slice::from_ref(&some_keys)).read_at(blobs, Timestamp::MAX, &some_keys)?];
    for part in snapshot.split(blobs, 3)? {
        cursors.push(snapshot.read_part(blobs, store.last_time(), &part)?);
        let mut scan = snapshot.scan(blobs, store.last_time(), &part)?;
        while let Some(piece) = scan.next()? {
            if let Piece::Block(block, rows) = piece {
                block.read(&rows)?.to_rows();
            }
        }
    }
    cursors[0].seek(&[6])?;
    for mut cursor in cursors {
        while cursor.next()?.is_some() {}
    }
    let mut changes = snapshot.changes(blobs, Timestamp(1))?;
    while changes.next()?.is_some() {}
    Ok(())
}

/// For a number, a key and a packed row.
type Shape = fn(u8) -> (Vec<u8>, Vec<u8>);

/// Its key has to be stored.
fn narrow_row(number: u8) -> (Vec<u8>, Vec<u8>) {
    (vec![number], row::pack([Datum::Int(number.into())]))
}

/// Its key is a column. The others are stored as words with NULLs, as a dictionary, and compressed.
fn wide_row(number: u8) -> (Vec<u8>, Vec<u8>) {
    let (id, is_even) = (Datum::Int(number.into()), number.is_multiple_of(2));
    let (note, state) =
        (number.to_string().repeat(if number == 3 { 300 } else { 1 }), if is_even { "on" } else { "off" });
    (key::pack([id]), row::pack([id, if is_even { id } else { Datum::Null }, Datum::Text(state), Datum::Text(&note)]))
}

fn write(store: &Store, shape: Shape, numbers: std::ops::Range<u8>, diff: i64) -> Result<()> {
    let mut sorter = Sorter::new(store.blobs());
    numbers.map(shape).try_for_each(|(key, row)| sorter.push(&key, &row, diff))?;
    let writes = sorter.finish()?.into_iter().map(|run: Run| (TABLE, run)).collect();
    let commit = Commit { time: store.last_time().next(), writes, drops: vec![Id::User(2)] };
    store.log(&[commit]).map(|logged| store.apply(logged))
}

/// Each line is an id, a space, and a record.
fn load_catalog(lines: &str) -> Result<()> {
    let records = lines.lines().filter_map(|line| line.split_once(' '));
    let rows: Vec<_> = records.map(|(id, json)| row::pack([Datum::Text(id), Datum::Text(json)])).collect();
    let catalog = Catalog::load(rows.iter().map(Vec::as_slice), "here")?;
    builtin::relations().for_each(|relation| drop(relation.initial_rows(&catalog)));
    let database = Database::of(catalog.clone());
    catalog.entries().filter(|entry| !entry.is_system()).try_for_each(|entry| database.use_object(entry.id))
}

fn read_rows(input: &[u8]) -> Result<()> {
    for packed in parts(input) {
        let _ = freshet_catalog::stored_secret_file(packed);
        if !row::is_well_formed(packed) {
            return Err(refused("it is not a row"));
        }
        if row::as_error(packed).is_none() {
            let (repacked, hasher) = (Row::from_iter(row::iter(packed)), RandomState::new());
            assert!(row::is_well_formed(&repacked) && repacked.iter().eq(row::iter(packed)));
            assert_eq!(key::pack(repacked.iter()), key::pack(row::iter(packed)));
            assert!(repacked.iter().zip(row::iter(packed)).all(|(a, b)| hasher.hash_one(a) == hasher.hash_one(b)));
        }
    }
    Ok(())
}

pub fn seeds() -> Vec<Vec<u8>> {
    let records = START.draft.row_changes().into_iter().filter(|(id, _, diff)| *id == builtin::RECORDS && *diff > 0);
    let line = |(_, record, _): (_, Row, _)| record.iter().filter_map(|it| it.as_str()).collect::<Vec<_>>().join(" ");
    let lines: Vec<_> = records.map(line).filter(|line| line.starts_with('u')).collect();
    let mut rows = crate::values::packed_samples();
    rows.push(row::pack_error(&refused("an error").with_hint("A hint.")));
    let others = [
        (DIRECTORY, seed_directory(narrow_row, 14, limits()).unwrap()),
        (DIRECTORY, seed_directory(wide_row, 18, Limits { block_bytes: 4000, page_bytes: 400, ..limits() }).unwrap()),
        (CATALOG, lines.join("\n").into()),
    ];
    let all = rows.into_iter().map(|row| (ROWS, row)).chain(others);
    all.map(|(kind, input)| [vec![kind], input].concat()).collect()
}

/// A run in a blob and some saved state, which the manifest names, and a run in the log.
fn seed_directory(shape: Shape, rows: u8, limits: Limits) -> Result<Vec<u8>> {
    let home = tempfile::tempdir()?;
    let store = Store::open_with(home.path(), limits)?;
    write(&store, shape, 0..rows, 1)?;
    let root = Blob::write(store.blobs(), &[b"x"])?;
    let mark = Mark { time: store.last_time(), collections: vec![TABLE] };
    store.set_saving(VIEW, Some(mark.clone()));
    let parts = vec![SavedPart { root, root_checksum: 0, files: Vec::new() }];
    store.set_saved(vec![(VIEW, Some(SavedState { mark, fingerprint: [0; 32], premises: Default::default(), parts }))]);
    store.checkpoint()?;
    write(&store, shape, 4..6, -1)?;
    let file = |directory: &str, name: &str| fs::read(Path::new(home.path()).join(directory).join(name));
    let mut names =
        fs::read_dir(home.path().join("blobs"))?.flat_map(|entry| entry.ok()?.file_name().into_string().ok());
    let is_run = |name: &String| name != "manifest" && file("blobs", name).is_ok_and(|bytes| bytes != b"x");
    let name = names.find(is_run).expect("the first run is in a blob");
    let (manifest, blob) = (file("blobs", "manifest")?, file("blobs", &name)?);
    let segment = file("log", &format!("{SEGMENT:020}"))?;
    let entry = &segment[framed(&[]).len()..][..usize::from(segment[8])];
    assert!(segment.starts_with(&framed(entry)));
    Ok([vec![name.as_bytes(), unsealed(&manifest)[0], entry, &[0; 24]], unsealed(&blob)].concat().join(SEPARATOR))
}
