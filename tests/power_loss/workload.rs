//! A short run of a store that takes every path to the disk, and the judge of what is found afterwards.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use freshet_store::{
    Blob, Commit, Image, Limits, Location, Mark, Run, SavedPart, SavedState, Snapshot, Sorter, Store, Updates,
};
use freshet_value::{Diff, Id, KeyRange, Result, SqlState, Timestamp};

use super::disk::{Contents, SimulatedDisk};

const COMMITS: u64 = 16;
/// Has the number of each commit.
const JOURNAL: Id = Id::User(1);
const TABLE: Id = Id::User(2);
const DROPPED: Id = Id::User(3);
const DERIVED: Id = Id::User(4);
/// Its derived updates are journaled: one row for each commit.
const RETAINED: Id = Id::User(6);
/// How many times before the present `TABLE` keeps.
const HISTORY: u64 = 3;
const SECRET: (Id, &str) = (Id::User(5), "open sesame");

type Rows = BTreeMap<(Id, Vec<u8>), Diff>;

/// What the store's user has been told.
#[derive(Clone, Default)]
pub struct Promises {
    /// By number, every commit that was tried, and whether it must be there or must not.
    commits: BTreeMap<u64, (Rows, Option<bool>)>,
    has_secret: bool,
    /// The rows of `RETAINED` that have been synced.
    synced: Vec<u64>,
    /// `TABLE` may have lost the times before this.
    history_since: Timestamp,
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
        let history_since = Timestamp(number.saturating_sub(HISTORY));
        promises.lock().unwrap().history_since = history_since;
        store.compact_with_history(TABLE, history_since, Timestamp(number));
        if number % 3 == 0 {
            derive(store, number).inspect(|()| promises.lock().unwrap().synced.push(number)).ok();
        }
        if number % 4 == 3 {
            save(store, Timestamp(number));
        }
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

fn derive(store: &Store, number: u64) -> Result<()> {
    let mut updates = Updates::new();
    updates.push(&[], number.to_string().as_bytes(), Timestamp(number), 1);
    store.set_journaled([RETAINED].into());
    store.append_derived(RETAINED, vec![Run::new(updates)], Timestamp(number));
    store.sync_derived()
}

/// The state is its own time, in two blobs.
fn save(store: &Store, time: Timestamp) {
    let (mark, bytes) = (Mark { time, collections: vec![TABLE] }, time.0.to_be_bytes());
    store.set_saving(DERIVED, Some(mark.clone()));
    let [Ok(root), Ok(file)] = [(); 2].map(|()| Blob::write(store.blobs(), &[&bytes])) else {
        return store.set_saving(DERIVED, None);
    };
    let parts = vec![SavedPart { root, root_checksum: crc32fast::hash(&bytes), files: vec![file] }];
    store.set_saved(vec![(
        DERIVED,
        Some(SavedState { mark, fingerprint: [0; 32], premises: Default::default(), parts }),
    )]);
}

fn read(store: &Store, id: Id, snapshot: &Snapshot, time: Timestamp) -> std::result::Result<Rows, String> {
    let (mut cursor, mut rows) = (snapshot.read_at(store.blobs(), time, &KeyRange::all()).map_err(text)?, Rows::new());
    while let Some((_, row, count)) = cursor.next().map_err(text)? {
        rows.insert((id, row.into()), count);
    }
    Ok(rows)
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
        let whole = |id| read(&store, id, &store.snapshot(id), Timestamp::MAX);
        let (numbers, derived) = (whole(JOURNAL)?, whole(RETAINED)?);
        let is_there = |number: &u64| numbers.contains_key(&(JOURNAL, number.to_string().into_bytes()));
        for (number, (_, promised)) in &self.commits {
            match promised {
                Some(true) if !is_there(number) => return Err(format!("commit {number} is lost")),
                Some(false) if is_there(number) => return Err(format!("commit {number} was refused, and is there")),
                _ => {}
            }
        }
        let sum = |id: Id, times: RangeInclusive<u64>| {
            let mut sum = Rows::new();
            let rows = self.commits.range(times).filter(|(number, _)| is_there(number)).flat_map(|(_, (rows, _))| rows);
            rows.filter(|((of, _), _)| *of == id).for_each(|(row, diff)| *sum.entry(row.clone()).or_default() += diff);
            sum.retain(|_, count| *count != 0);
            sum
        };
        let (saved, first) = (store.saved(DERIVED), store.readable(TABLE).history_since);
        if let Some(SavedState { mark: Mark { time, .. }, parts, .. }) = &saved {
            let checksum = crc32fast::hash(&time.0.to_be_bytes());
            parts[0].blobs().try_for_each(|blob| blob.read(store.blobs(), 0..8, checksum).map(drop)).map_err(text)?;
            if read(&store, TABLE, &store.snapshot(TABLE).after(*time), Timestamp::MAX)?
                != sum(TABLE, time.0 + 1..=u64::MAX)
            {
                return Err(format!("the changes since the state of {time} are not those of the later commits"));
            }
        }
        if first > self.history_since
            || read(&store, TABLE, &store.snapshot_at(TABLE, first), first)? != sum(TABLE, 0..=first.0)
        {
            return Err(format!("the history from {first} is too short, or wrong"));
        } else if self.synced.iter().any(|number| derived.get(&(RETAINED, number.to_string().into_bytes())) != Some(&1))
        {
            return Err("a derived update that was synced is lost or doubled".into());
        } else if whole(TABLE)? != sum(TABLE, 0..=u64::MAX) || numbers != sum(JOURNAL, 0..=u64::MAX) {
            return Err("the rows are not the sum of whole commits".into());
        } else if self.has_secret && store.secrets().read(SECRET.0).map_err(text)? != SECRET.1 {
            return Err("the secret has changed".into());
        }
        drop(saved);
        store.set_saved(vec![(DERIVED, None)]);
        store.allow_compaction(TABLE, Timestamp(COMMITS));
        store.apply(store.log(&[Commit { time: Timestamp(COMMITS + 1), ..Commit::default() }]).map_err(text)?);
        store.close().map_err(text)?;
        drop(store);
        let image = Image::capture(&location(&disk)).map_err(text)?;
        image.check().pop().map_or(Ok(()), Err).map_err(text)?;
        let runs = [JOURNAL, TABLE, DROPPED, DERIVED, RETAINED].into_iter().flat_map(|id| image.snapshot(id).runs);
        let (named, mut files) =
            (runs.filter(|run| run.is_blob()).count(), location(&disk).inspect().unwrap().blobs.list("").unwrap());
        files.retain(|name| name != "manifest");
        if files.len() == named { Ok(()) } else { Err(format!("{named} blobs are in use, of {files:?}")) }
    }
}

fn text(error: freshet_value::Error) -> String {
    error.to_string()
}
