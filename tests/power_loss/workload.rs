//! A short run of a store that takes every path to the disk, and the judge of what is found afterwards.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use freshet_store::{Commit, Image, Limits, Location, Sorter, Store};
use freshet_value::{Diff, Id, KeyRange, Result, SqlState, Timestamp};

use super::disk::{Contents, SimulatedDisk};

const COMMITS: u64 = 16;
/// Has the number of each commit.
const JOURNAL: Id = Id::User(1);
const TABLE: Id = Id::User(2);
const DROPPED: Id = Id::User(3);
const DERIVED: Id = Id::User(4);
const SECRET: (Id, &str) = (Id::User(5), "open sesame");

type Rows = BTreeMap<(Id, Vec<u8>), Diff>;

/// What the store's user has been told.
#[derive(Clone, Default)]
pub struct Promises {
    /// By number, every commit that was tried, and whether it must be there or must not.
    commits: BTreeMap<u64, (Rows, Option<bool>)>,
    has_secret: bool,
}

pub fn location(disk: &SimulatedDisk) -> Location {
    Location::directory(Path::new("/data")).unwrap().on_disk(Arc::new(disk.clone()))
}

/// At these, a few dozen rows spill, fill blocks and segments, and start merges.
fn open(disk: &SimulatedDisk) -> Result<Store> {
    let limits = Limits {
        block_bytes: 1800,
        page_bytes: 600,
        merge_delay: Duration::ZERO,
        sort_buffer_bytes: 1500,
        small_result_bytes: 800,
        inline_run_bytes: 500,
        inline_total_bytes: 1000,
        segment_bytes: 400,
        retry_delay: Duration::from_millis(1),
        ..Limits::default()
    };
    Store::open_at(&location(disk), limits)
}

/// Goes on through every error, as a server would.
pub fn live(disk: &SimulatedDisk, promises: &Mutex<Promises>, seed: u64) {
    let (mut random, mut store, mut previous) = (Rng::with_seed(seed), None, Rows::new());
    for number in 1..=COMMITS {
        // A kill, which the disk's cache survives.
        store.take_if(|_| number % 7 == 0);
        let Some(store) = (if store.is_none() { open(disk).ok().map(|it| &*store.insert(it)) } else { store.as_ref() })
        else {
            continue;
        };
        let count = if random.bool() { random.u64(1..4) } else { random.u64(20..50) };
        let fresh: Rows = (0..count).map(|row| ((TABLE, format!("{number}.{row}").into_bytes()), 1)).collect();
        let retracted = previous.keys().skip(random.usize(..3)).map(|row| (row.clone(), -1));
        let rows = fresh.clone().into_iter().chain(retracted).chain([((JOURNAL, number.to_string().into_bytes()), 1)]);
        if commit(store, number, rows.collect(), promises).is_ok() {
            previous = fresh;
        }
        store.allow_compaction(TABLE, Timestamp(number));
        if number % 4 == 1 {
            let mut sorter = Sorter::new(store.blobs());
            let runs =
                (0..30).try_for_each(|row| sorter.push(&[], &[number as u8, row], 1)).and_then(|()| sorter.finish());
            store.append_derived(
                if number == 1 { DROPPED } else { DERIVED },
                runs.unwrap_or_default(),
                Timestamp(number),
            );
        } else if number % 4 == 0 {
            store.checkpoint().ok();
        } else if number == 3 && store.secrets().write(SECRET.0, SECRET.1).is_ok() {
            promises.lock().unwrap().has_secret = true;
        }
    }
    store.map(|store| store.close());
}

fn commit(store: &Store, number: u64, rows: Rows, promises: &Mutex<Promises>) -> Result<()> {
    let mut writes = Vec::new();
    for id in [JOURNAL, TABLE] {
        let mut sorter = Sorter::new(store.blobs());
        rows.iter().filter(|((of, _), _)| *of == id).try_for_each(|((_, row), diff)| sorter.push(&[], row, *diff))?;
        writes.extend(sorter.finish()?.into_iter().map(|run| (id, run)));
    }
    promises.lock().unwrap().commits.insert(number, (rows.clone(), None));
    let drops = Vec::from_iter((number == 10).then_some(DROPPED));
    let outcome = store.log(&[Commit { time: Timestamp(number), writes, drops }]).map(|logged| store.apply(logged));
    if !outcome.as_ref().is_err_and(|error| error.code == SqlState::TRANSACTION_RESOLUTION_UNKNOWN) {
        promises.lock().unwrap().commits.insert(number, (rows, Some(outcome.is_ok())));
    }
    outcome
}

impl Promises {
    pub fn has_acknowledged_the_last(&self) -> bool {
        self.commits.get(&COMMITS).is_some_and(|(_, is_there)| *is_there == Some(true))
    }

    /// Recovers a store from `contents`, and says what is wrong with it.
    pub fn judge(&self, contents: Contents) -> std::result::Result<(), String> {
        let disk = SimulatedDisk::new(contents);
        let store = open(&disk).map_err(|error| format!("it does not open: {error}"))?;
        let mut found = Rows::new();
        for id in [JOURNAL, TABLE] {
            let mut cursor =
                store.snapshot(id).read_at(store.blobs(), Timestamp::MAX, &KeyRange::all()).map_err(text)?;
            while let Some((_, row, count)) = cursor.next().map_err(text)? {
                found.insert((id, row.into()), count);
            }
        }
        let mut expected = Rows::new();
        for (number, (rows, promised)) in &self.commits {
            let is_there = found.contains_key(&(JOURNAL, number.to_string().into_bytes()));
            match promised {
                Some(true) if !is_there => return Err(format!("commit {number} is lost")),
                Some(false) if is_there => return Err(format!("commit {number} was refused, and is there")),
                _ => rows
                    .iter()
                    .filter(|_| is_there)
                    .for_each(|(row, diff)| *expected.entry(row.clone()).or_default() += diff),
            }
        }
        expected.retain(|_, count| *count != 0);
        if found != expected {
            return Err("the rows are not the sum of whole commits".into());
        } else if self.has_secret && store.secrets().read(SECRET.0).map_err(text)? != SECRET.1 {
            return Err("the secret has changed".into());
        }
        store.apply(store.log(&[Commit { time: Timestamp(COMMITS + 1), ..Commit::default() }]).map_err(text)?);
        store.close().map_err(text)?;
        drop(store);
        let image = Image::capture(&location(&disk)).map_err(text)?;
        image.check().pop().map_or(Ok(()), Err).map_err(text)?;
        let runs = [JOURNAL, TABLE, DROPPED, DERIVED].into_iter().flat_map(|id| image.snapshot(id).runs);
        let (named, mut files) =
            (runs.filter(|run| run.is_blob()).count(), location(&disk).inspect().unwrap().blobs.list("").unwrap());
        files.retain(|name| name != "manifest");
        if files.len() == named { Ok(()) } else { Err(format!("{named} blobs are in use, of {files:?}")) }
    }
}

fn text(error: freshet_value::Error) -> String {
    error.to_string()
}
