//! A run as a blob: [blocks](crate::block), then an index of them.
//!
//! A scan reads a block's columns. Whatever needs updates in order reads a *page* of a block, which is a few hundred of
//! them made rows again, so the index has the bounds of each page too.

use std::ops::Range;
use std::sync::Arc;

use freshet_batch::BATCH_ROWS;
use freshet_value::Result;
use serde::{Deserialize, Serialize};

use crate::blob_store::{Access, BlobName, Cached, Lease};
use crate::block::{Block, BlockBuilder, EncodedBlock, OpenBlock};
use crate::bound::Bound;
use crate::codec::{CUT_SHORT, MISSING};
use crate::run::{Contents, Summary};
use crate::{BlobStore, Run, Update, Updates, Upload, codec};

/// Where an index is in the cache, among its blob's pages.
const INDEX_PLACE: usize = usize::MAX;

/// How to read a run that is a blob.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RunBlob {
    pub(crate) name: BlobName,
    index: Range<u64>,
    #[serde(with = "serde_bytes")]
    pub(crate) first_key: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub(crate) last_key: Vec<u8>,
    /// Whether it is of format 1, whose blocks are packed rows. It is stored as the variant of [`Contents`].
    #[serde(skip)]
    pub(crate) is_by_row: bool,
    /// Its writer has seen that each update adds one row, under a key of its own.
    #[serde(skip)]
    pub(crate) has_distinct_keys: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct BlobIndex {
    /// For each page: the [`Bound`] of its last update, its latest time, and as a diff the row of its block at which it ends.
    pub(crate) pages: Updates,
    pub(crate) blocks: Vec<Block>,
}

impl BlobIndex {
    /// Format 1 has an entry for each block, whose diff is the offset at which that ends.
    fn of_format_1(entries: Updates) -> Self {
        let (mut blocks, mut start, mut first) = (Vec::new(), 0, Bound::default());
        for (number, entry) in entries.iter().enumerate() {
            let (bytes, summary) = (start..entry.diff.cast_unsigned(), Summary::default());
            start = bytes.end;
            let first = std::mem::replace(&mut first, Bound::near(entry));
            blocks.push(Block { bytes, pages: number..number + 1, first, summary, layout: None });
        }
        Self { pages: entries, blocks }
    }

    /// Whether the pages are those of the blocks, so that no position taken from it is out of bounds.
    fn is_consistent(&self) -> bool {
        let mut next_page = 0;
        let is_consistent = |block: &Block| {
            let ends = || block.pages.clone().map(|page| self.pages.get(page).diff);
            std::mem::replace(&mut next_page, block.pages.end) == block.pages.start
                && block.pages.end <= self.pages.len()
                && block.bytes.start <= block.bytes.end
                && block.layout.is_some()
                && block.len() <= BATCH_ROWS
                && [0].into_iter().chain(ends()).is_sorted_by(|earlier, later| earlier < later)
                && ends().next_back() == Some(block.len() as i64)
        };
        self.blocks.iter().all(is_consistent) && next_page == self.pages.len()
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.pages.bytes() + self.blocks.iter().map(Block::memory_bytes).sum::<usize>()
    }

    /// The number of the block that has a page, and the rows that the page is of it.
    pub(crate) fn locate(&self, page: usize) -> (usize, Range<usize>) {
        let number = self.blocks.partition_point(|block| block.pages.end <= page);
        let end = |page: usize| self.pages.get(page).diff as usize;
        (number, if page == self.blocks[number].pages.start { 0 } else { end(page - 1) }..end(page))
    }

    /// No update of the block is above all that have this bound.
    pub(crate) fn last(&self, block: usize) -> Update<'_> {
        self.pages.get(self.blocks[block].pages.end - 1)
    }
}

/// Reads the pages of one blob. From one to the next it keeps what it has read of their block.
pub(crate) struct Pages {
    blobs: BlobStore,
    name: BlobName,
    pub(crate) index: Arc<BlobIndex>,
    open: Option<OpenBlock>,
}

impl Pages {
    pub(crate) fn open_block(&self, number: usize) -> OpenBlock {
        OpenBlock::new(&self.blobs, &self.name, &self.index, number)
    }

    pub(crate) fn read(&mut self, page: usize, access: Access) -> Result<Arc<Updates>> {
        if let Some(Cached::Page(updates)) = self.blobs.cached(&self.name, page) {
            return Ok(updates);
        }
        let (number, rows) = self.index.locate(page);
        let block = self.open.take().filter(|open| open.number == number).unwrap_or_else(|| self.open_block(number));
        let mut updates = block.updates(rows)?;
        if access == Access::Scan {
            self.open = Some(block);
            return Ok(Arc::new(updates));
        }
        updates.shrink_to_fit();
        let updates = Arc::new(updates);
        self.blobs.cache(&self.name, page, Cached::Page(updates.clone()));
        Ok(updates)
    }
}

impl RunBlob {
    pub(crate) fn index(&self, blobs: &BlobStore) -> Result<Arc<BlobIndex>> {
        if let Some(Cached::Index(index)) = blobs.cached(&self.name, INDEX_PLACE) {
            return Ok(index);
        }
        let bytes = blobs.raw().read(&self.name, self.index.clone())?;
        let index = match self.is_by_row {
            true => codec::decode(&bytes).map(BlobIndex::of_format_1),
            false => codec::decode(&bytes).filter(BlobIndex::is_consistent),
        };
        let index = Arc::new(index.ok_or_else(|| {
            let start = self.index.start;
            codec::damaged(
                blobs.raw().address(&self.name),
                format_args!("the index at byte {start} fails its checksum"),
            )
        })?);
        blobs.cache(&self.name, INDEX_PLACE, Cached::Index(index.clone()));
        Ok(index)
    }

    pub(crate) fn pages(&self, blobs: &BlobStore) -> Result<Pages> {
        Ok(Pages { blobs: blobs.clone(), name: self.name.clone(), index: self.index(blobs)?, open: None })
    }

    /// Fails unless the blob is there at its full length.
    pub(crate) fn check_present(&self, blobs: &BlobStore) -> Result<()> {
        match blobs.raw().size(&self.name)? {
            Some(size) if size >= self.size() => Ok(()),
            found => Err(codec::damaged(blobs.raw().address(&self.name), found.map_or(MISSING, |_| CUT_SHORT))),
        }
    }

    /// Fails unless every block is as it was written.
    pub(crate) fn check_blocks(&self, blobs: &BlobStore) -> Result<()> {
        let mut pages = self.pages(blobs)?;
        (0..pages.index.pages.len()).try_for_each(|page| pages.read(page, Access::Scan).map(drop))
    }

    pub(crate) fn size(&self) -> u64 {
        self.index.end
    }
}

/// Writes a run as a blob, a block at a time. Dropping it leaves nothing behind.
pub(crate) struct RunWriter {
    name: BlobName,
    upload: Box<dyn Upload>,
    lease: Arc<Lease>,
    index: BlobIndex,
    summary: Summary,
    pub(crate) has_distinct_keys: bool,
}

impl RunWriter {
    /// As [`Upload::expect`], the blob is to have about so many bytes.
    pub(crate) fn new(blobs: &BlobStore, bytes: usize) -> Result<Self> {
        let name = blobs.new_name();
        let mut upload = blobs.raw().put(&name)?;
        upload.expect(bytes as u64, blobs.limits().parallel_uploads);
        let (index, summary) = Default::default();
        Ok(Self { upload, lease: blobs.lease(&name), name, index, summary, has_distinct_keys: false })
    }

    /// Writes a whole run, of updates in any order.
    pub(crate) fn write(blobs: &BlobStore, updates: &Updates) -> Result<Option<Run>> {
        let (mut writer, mut builder) =
            (Self::new(blobs, updates.bytes())?, BlockBuilder::new(*blobs.limits(), updates.bytes()));
        for update in updates.consolidated() {
            if let Some(block) = builder.push(update)? {
                writer.append(block)?;
            }
        }
        builder.finish()?.into_iter().try_for_each(|block| writer.append(block))?;
        writer.finish()
    }

    fn bytes_written(&self) -> u64 {
        self.index.blocks.last().map_or(0, |last| last.bytes.end)
    }

    /// Its updates must sort after all before them.
    pub(crate) fn append(&mut self, EncodedBlock { bytes, mut block, pages }: EncodedBlock) -> Result<()> {
        self.upload.write(&bytes)?;
        block.bytes = self.bytes_written()..self.bytes_written() + bytes.len() as u64;
        block.pages = self.index.pages.len()..self.index.pages.len() + pages.len();
        pages.iter().for_each(|page| self.index.pages.push(page.key, page.row, page.time, page.diff));
        self.summary.include(&block.summary);
        self.index.blocks.push(block);
        Ok(())
    }

    /// The durable run, or `None` if it has no block.
    pub(crate) fn finish(mut self) -> Result<Option<Run>> {
        let (Some(first), Some(last)) = (self.index.blocks.first(), self.index.pages.iter().next_back()) else {
            return Ok(None);
        };
        let (bytes, start) = (codec::encode(&self.index)?, self.bytes_written());
        self.upload.write(&bytes)?;
        self.upload.finish()?;
        let (first_key, last_key) = (first.first.key.clone(), last.key.to_vec());
        let blob = RunBlob {
            name: self.name,
            index: start..start + bytes.len() as u64,
            first_key,
            last_key,
            is_by_row: false,
            has_distinct_keys: self.has_distinct_keys,
        };
        Ok(Some(Run::from_parts(self.summary, Contents::Blob(blob), Some(self.lease))))
    }
}
