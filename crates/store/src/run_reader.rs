//! A position in one run, which moves forward and holds one page at a time.

use std::sync::Arc;

use freshet_value::{Result, Timestamp};

use crate::alteration::Alteration;
use crate::blob_store::Access;
use crate::bound::Bound;
use crate::run::Contents;
use crate::run_blob::Pages;
use crate::{BlobStore, Run, Update, Updates};

/// Always stands at an update. A move that finds none returns `false`, and the reader is then to be dropped.
pub(crate) struct RunReader {
    /// Keeps the blob alive.
    run: Run,
    /// All of an in-memory run is one page.
    page: Arc<Updates>,
    position: usize,
    later_pages: Option<LaterPages>,
}

/// The pages of a blob that have not been read or skipped.
struct LaterPages {
    source: Pages,
    next_number: usize,
    /// Pages with only earlier times are skipped.
    from: Timestamp,
    alteration: Option<Arc<Alteration>>,
}

impl LaterPages {
    /// The next page that is not empty.
    fn next(&mut self, access: Access) -> Result<Option<Arc<Updates>>> {
        loop {
            let entries = &self.source.index.pages;
            let wanted = (self.next_number..entries.len()).find(|&number| entries.get(number).time >= self.from);
            let Some(number) = wanted else { return Ok(None) };
            let page = self.source.read(number, access)?;
            self.next_number = number + 1;
            let page = self.alteration.as_ref().map(|it| Arc::new(it.apply(&page))).unwrap_or(page);
            if !page.is_empty() {
                return Ok(Some(page));
            }
        }
    }

    /// The next page that has an update at or after (key, row), and the place of the first.
    fn seek(&mut self, key: &[u8], row: &[u8]) -> Result<Option<(Arc<Updates>, usize)>> {
        // The index has the rows as they were written.
        let is_widened = self.alteration.as_ref().is_some_and(|it| it.widening.is_some());
        self.next_number = self.source.index.pages.search(self.next_number, key, if is_widened { &[] } else { row });
        while let Some(page) = self.next(Access::Lookup)? {
            let position = page.search(0, key, row);
            if position < page.len() {
                return Ok(Some((page, position)));
            }
        }
        Ok(None)
    }
}

impl RunReader {
    /// A reader at the first update not below `start`, if there is one. It may skip updates at times before `from`.
    pub(crate) fn open(run: &Run, blobs: &BlobStore, start: &Bound, from: Timestamp) -> Result<Option<Self>> {
        let (page, position, later_pages) = match run.contents() {
            Contents::Memory(updates) => (updates.clone(), updates.search(0, &start.key, &start.row), None),
            Contents::Blob(blob) => {
                // The index knows nothing of a stamp.
                let from = if run.stamp().is_some() { Timestamp::MIN } else { from };
                let (source, alteration) = (blob.pages(blobs)?, run.alteration().cloned());
                let mut pages = LaterPages { source, next_number: 0, from, alteration };
                let Some((page, position)) = pages.seek(&start.key, &start.row)? else { return Ok(None) };
                (page, position, Some(pages))
            }
        };
        Ok((position < page.len()).then(|| Self { run: run.clone(), page, position, later_pages }))
    }

    #[inline]
    pub(crate) fn update(&self) -> Update<'_> {
        let update = self.page.get(self.position);
        Update { time: self.run.stamp().unwrap_or(update.time), ..update }
    }

    /// The rank of the update after this one, if that is in the same page.
    #[inline]
    pub(crate) fn next_rank(&self) -> Option<u128> {
        (self.position + 1 < self.page.len()).then(|| self.page.get(self.position + 1).rank())
    }

    /// Visits this update and those after it, at most `most` in all, while the next is in the same page and has another
    /// rank, and their own is below `limit`. Stands at the last one visited, and returns whether there was any.
    #[inline]
    pub(crate) fn visit_lone(&mut self, limit: u128, most: usize, mut visit: impl FnMut(Update)) -> bool {
        let (page, stamp, start) = (&*self.page, self.run.stamp(), self.position);
        let mut update = page.get(start);
        let (mut rank, mut visited) = (update.rank(), 0);
        for next in (start + 1..page.len()).take(most).map(|position| page.get(position)) {
            let next_rank = next.rank();
            if rank >= limit || rank == next_rank {
                break;
            }
            visit(Update { time: stamp.unwrap_or(update.time), ..update });
            (update, rank, visited) = (next, next_rank, visited + 1);
        }
        self.position = start + usize::saturating_sub(visited, 1);
        visited > 0
    }

    #[inline]
    pub(crate) fn advance(&mut self) -> Result<bool> {
        if self.position + 1 < self.page.len() {
            self.position += 1;
            return Ok(true);
        }
        self.enter_next_page()
    }

    #[cold]
    fn enter_next_page(&mut self) -> Result<bool> {
        let Some(pages) = &mut self.later_pages else { return Ok(false) };
        let Some(page) = pages.next(Access::Scan)? else { return Ok(false) };
        (self.page, self.position) = (page, 0);
        Ok(true)
    }

    /// Moves to the first update whose key is at least `key`.
    pub(crate) fn seek(&mut self, key: &[u8], row: &[u8]) -> Result<bool> {
        let position = self.page.search(self.position, key, row);
        if position < self.page.len() {
            self.position = position;
            return Ok(true);
        }
        let Some(pages) = &mut self.later_pages else { return Ok(false) };
        let Some(found) = pages.seek(key, row)? else { return Ok(false) };
        (self.page, self.position) = found;
        Ok(true)
    }
}
