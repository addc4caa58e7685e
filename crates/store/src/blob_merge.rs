//! Merging runs into a blob. A block that nothing else overlaps is passed on as it is, and the stretches between such
//! blocks are merged and encoded by other threads, while this one writes.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use freshet_batch::BATCH_ROWS;
use freshet_value::{Error, Result, SqlState, Timestamp};

use crate::block::{BlockBuilder, EncodedBlock};
use crate::bound::Bound;
use crate::cursor::Times;
use crate::run::Contents;
use crate::run_blob::{Pages, RunWriter};
use crate::snapshot::total_bytes;
use crate::{BlobStore, Changes, Part, Run, Updates, merge};

/// A stretch that is merged has about so many blocks, and its thread may be that far ahead of the writer.
const BLOCKS_PER_STRETCH: usize = 16;
/// A block that is less than this fraction of a full one is merged with its neighbours, or small ones would add up.
const SMALL_BLOCK_DIVISOR: usize = 4;

enum Task {
    /// A run, a block of it, and the time that all its updates get, if that changes.
    Pass(usize, usize, Option<Timestamp>),
    Merge(Part),
}

/// Merges any runs into a blob, in bounded memory. `None` if everything cancels. Fails soon after `stop` is set.
pub(crate) fn to_blob(runs: &[Run], since: Timestamp, blobs: &BlobStore, stop: &AtomicBool) -> Result<Option<Run>> {
    let times = Times { floor: merge::floor(runs, since), ..Times::UNCHANGED };
    let by_column = runs.iter().map(|run| match run.contents() {
        Contents::Blob(blob) if !blob.is_by_row && run.alteration().is_none() => Some(blob.pages(blobs)),
        _ => None,
    });
    let pages = by_column.collect::<Option<Result<Vec<_>>>>().transpose()?.unwrap_or_default();
    let tasks =
        if pages.is_empty() { vec![Task::Merge(Part::default())] } else { plan(runs, &pages, times.floor, blobs) };
    let mut writer = RunWriter::new(blobs, total_bytes(runs))?;
    let mut write = |block| match stop.load(Ordering::Relaxed) {
        true => Err(stopped()),
        false => writer.append(block),
    };
    thread::scope(|scope| {
        let mut parts = tasks.iter().filter_map(|task| if let Task::Merge(part) = task { Some(part) } else { None });
        let mut running = VecDeque::new();
        for task in &tasks {
            for part in parts.by_ref().take(blobs.limits().merge_threads - running.len()) {
                let (sender, blocks) =
                    sync_channel(if blobs.limits().merge_threads > 1 { BLOCKS_PER_STRETCH } else { 1 });
                let work = move || merge_part(Changes::open(runs, blobs, times, part.clone())?, blobs, stop, &sender);
                running
                    .push_back((thread::Builder::new().name("store-merge".into()).spawn_scoped(scope, work)?, blocks));
            }
            if let Task::Pass(run, block, time) = *task {
                write(passed(&pages[run], block, time)?)?;
            } else if let Some((thread, blocks)) = running.pop_front() {
                blocks.into_iter().try_for_each(&mut write)?;
                thread.join().map_err(|_| Error::internal("the thread of a merge panicked"))??;
            }
        }
        Ok::<_, Error>(())
    })?;
    writer.finish()
}

pub(crate) fn stopped() -> Error {
    Error::new(SqlState::QUERY_CANCELED, "the merge was stopped")
}

fn merge_part(
    mut changes: Changes,
    blobs: &BlobStore,
    stop: &AtomicBool,
    out: &SyncSender<EncodedBlock>,
) -> Result<()> {
    let mut builder = BlockBuilder::new(*blobs.limits(), 0);
    while let Some(update) = changes.next()? {
        if stop.load(Ordering::Relaxed) {
            return Err(stopped());
        } else if let Some(block) = builder.push(update)? {
            out.send(block).map_err(|_| stopped())?;
        }
    }
    builder.finish()?.into_iter().try_for_each(|block| out.send(block).map_err(|_| stopped()))
}

fn passed(source: &Pages, number: usize, time: Option<Timestamp>) -> Result<EncodedBlock> {
    let (mut block, mut pages) = (source.index.blocks[number].clone(), Updates::new());
    for page in block.pages.clone().map(|page| source.index.pages.get(page)) {
        pages.push(page.key, page.row, time.unwrap_or(page.time), page.diff);
    }
    if let Some(time) = time {
        block.retime(time);
    }
    Ok(EncodedBlock { bytes: source.open_block(number).bytes()?, block, pages })
}

/// What makes up the result, in order.
fn plan(runs: &[Run], pages: &[Pages], floor: Timestamp, blobs: &BlobStore) -> Vec<Task> {
    let block = |&(run, number): &(usize, usize)| &pages[run].index.blocks[number];
    let mut places =
        Vec::from_iter((0..runs.len()).flat_map(|run| (0..pages[run].index.blocks.len()).map(move |it| (run, it))));
    places.sort_by_key(|place| &block(place).first);
    // Where the stretch under way starts and how many blocks it has, and how far all the blocks so far reach.
    let (mut tasks, mut stretch, mut reach) = (Vec::new(), None::<(Bound, usize)>, None::<Bound>);
    for (position, place @ &(run, number)) in places.iter().enumerate() {
        let (first, all, last) =
            (&block(place).first, block(place).summary.all, Bound::near(pages[run].index.last(number)));
        let is_alone = reach.as_ref().is_none_or(|reach| reach < first)
            && places.get(position + 1).is_none_or(|next| last < block(next).first);
        let is_large = (all.count * SMALL_BLOCK_DIVISOR >= BATCH_ROWS)
            || all.bytes.saturating_mul(SMALL_BLOCK_DIVISOR) >= blobs.limits().block_bytes;
        let time = (all.earliest == all.latest).then(|| runs[run].stamp().unwrap_or(all.latest).max(floor));
        let is_passed =
            is_alone && is_large && (time.is_some() || runs[run].stamp().is_none() && all.earliest >= floor);
        if let Some((start, _)) =
            stretch.take_if(|(_, blocks)| is_passed || *blocks >= BLOCKS_PER_STRETCH.max(4 * runs.len()))
        {
            tasks.push(Task::Merge(Part { start, end: Some(first.clone()) }));
        }
        match is_passed {
            true => tasks.push(Task::Pass(run, number, time)),
            false => stretch.get_or_insert_with(|| (first.clone(), 0)).1 += 1,
        }
        reach = reach.max(Some(last));
    }
    tasks.extend(stretch.map(|(start, _)| Task::Merge(Part { start, end: None })));
    tasks
}
