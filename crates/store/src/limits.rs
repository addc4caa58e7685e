//! The sizes and delays that bound the store's memory, disk and work.

use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The most runs that one background merge reads; each costs a block of memory.
pub(crate) const MERGE_WIDTH: usize = 64;

/// The defaults suit a server. Tests shrink them, to reach every path with little data.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A block of a blob ends once its rows would take this much in memory, if it has not as many as a batch before.
    pub block_bytes: usize,
    /// The same for a page of a block, which is what a lookup decodes, and for what is compressed at once.
    pub page_bytes: usize,
    /// Pages and the indexes of blobs kept in memory.
    pub cache_bytes: usize,
    /// What a process keeps on its own disk of blobs that are in S3.
    pub disk_cache_bytes: u64,
    /// A sorter spills its buffer at this size.
    pub sort_buffer_bytes: usize,
    /// A sorter's result stays in memory up to this size.
    pub small_result_bytes: usize,
    /// The largest merge done by the caller of a write; larger ones are left to the background.
    pub foreground_merge_bytes: usize,
    /// A collection's blobs are not merged until no write has added one for this long, or it has many. A bulk load is then
    /// merged once or twice, and not all along.
    pub merge_delay: Duration,
    /// How many threads one merge of blobs has. At least one.
    pub merge_threads: usize,
    /// How many parts of a blob are sent to S3 at once. At least one.
    pub parallel_uploads: usize,
    /// The largest run that the manifest holds itself, sparing a blob and its fsyncs.
    pub inline_run_bytes: usize,
    /// All such runs together. Must be below `checkpoint_bytes`.
    pub inline_total_bytes: usize,
    /// A checkpoint starts at once when this much waits for it, in memory or on disk.
    pub checkpoint_bytes: usize,
    /// A checkpoint starts this long after a change at the latest.
    pub checkpoint_delay: Duration,
    /// Writers wait while in-memory runs take this much. Must be at least `checkpoint_bytes`.
    pub memory_bytes: usize,
    /// A segment of the log ends once it has this size.
    pub segment_bytes: usize,
    /// The pause before failed background work is tried again.
    pub retry_delay: Duration,
    /// How long the writer of a shared store may be silent before another takes over.
    pub lease: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            block_bytes: 2 * MIB,
            page_bytes: 32 * KIB,
            cache_bytes: 128 * MIB,
            disk_cache_bytes: 4 << 30,
            sort_buffer_bytes: 16 * MIB,
            small_result_bytes: 2 * MIB,
            foreground_merge_bytes: 16 * KIB,
            merge_delay: Duration::from_secs(1),
            // Half of the cores are left to statements.
            merge_threads: std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 8)),
            parallel_uploads: 4,
            inline_run_bytes: 256 * KIB,
            inline_total_bytes: 8 * MIB,
            checkpoint_bytes: 24 * MIB,
            checkpoint_delay: Duration::from_secs(10),
            memory_bytes: 64 * MIB,
            segment_bytes: 16 * MIB,
            retry_delay: Duration::from_secs(5),
            lease: Duration::from_secs(3),
        }
    }
}
