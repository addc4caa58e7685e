//! The log as a directory of segments, each named for the sequence number of its first entry.
//!
//! A segment is filled with zeros ahead of the appends. Most appends then change neither the file's length nor its
//! blocks, so their sync writes only data, without a commit of the file system's journal.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{self, Path, PathBuf};

use freshet_value::Result;
use parking_lot::Mutex;

use super::frame::Frame;
use super::{Log, Sequence};
use crate::codec::damaged;
use crate::files::{self, OnFile};

const ZERO_FILL_BYTES: usize = 256 << 10;

pub struct LocalLog {
    directory: PathBuf,
    segment_bytes: usize,
    segments: Mutex<Segments>,
}

struct Segments {
    /// The first sequence number of each segment, ascending.
    starts: VecDeque<Sequence>,
    /// The last segment, while it takes appends.
    tail: Option<Tail>,
    next: Sequence,
}

struct Tail {
    file: File,
    path: PathBuf,
    used_bytes: usize,
    filled_bytes: usize,
}

impl Tail {
    fn create(path: PathBuf) -> Result<Self> {
        let file = File::create_new(&path).on_file("create file", &path)?;
        files::sync_name(&path)?;
        Ok(Self { file, path, used_bytes: 0, filled_bytes: 0 })
    }

    fn append(&mut self, frame: &Frame) -> Result<()> {
        let mut bytes = frame.encode(self.used_bytes);
        if self.used_bytes + bytes.len() > self.filled_bytes {
            bytes.resize(bytes.len() + ZERO_FILL_BYTES, 0);
            self.filled_bytes = self.used_bytes + bytes.len();
        }
        self.file.write_all_at(&bytes, self.used_bytes as u64).on_file("write file", &self.path)?;
        self.file.sync_data().on_file("sync file", &self.path)?;
        self.used_bytes += frame.bytes();
        Ok(())
    }
}

impl LocalLog {
    /// Creates the directory if need be. A segment takes no more entries once it has `segment_bytes`.
    pub fn open(directory: &Path, segment_bytes: usize) -> Result<Self> {
        let directory = path::absolute(directory).on_file("find directory", directory)?;
        files::create_directory(&directory)?;
        let segments = Segments { starts: segment_starts(&directory)?.into(), tail: None, next: Sequence(1) };
        Ok(Self { directory, segment_bytes, segments: Mutex::new(segments) })
    }

    fn path(&self, start: Sequence) -> PathBuf {
        segment_path(&self.directory, start)
    }

    /// Visits a segment's intact entries, and returns the sequence number after them.
    fn read_segment(&self, start: Sequence, visit: impl FnMut(&Frame) -> Result<()>) -> Result<Sequence> {
        let path = self.path(start);
        let segment = fs::read(&path).on_file("read file", &path)?;
        // A process that was killed may have left an entry unsynced. Once it has been seen, it has to stay.
        File::open(&path).and_then(|file| file.sync_data()).on_file("sync file", &path)?;
        visit_frames(&path, &segment, start, visit)
    }
}

/// In ascending order.
pub(super) fn segment_starts(directory: &Path) -> Result<Vec<Sequence>> {
    let mut starts: Vec<_> = files::list(directory)?.iter().flat_map(|name| name.parse()).map(Sequence).collect();
    starts.sort_unstable();
    Ok(starts)
}

pub(super) fn segment_path(directory: &Path, start: Sequence) -> PathBuf {
    directory.join(format!("{:020}", start.0))
}

/// As [`LocalLog::read_segment`], given the segment's bytes.
pub(super) fn visit_frames(
    path: &Path,
    segment: &[u8],
    start: Sequence,
    mut visit: impl FnMut(&Frame) -> Result<()>,
) -> Result<Sequence> {
    let (mut offset, mut next) = (0, start);
    while let Some(frame) = Frame::decode(segment, offset, |sequence| sequence == next) {
        visit(&frame)?;
        offset += frame.bytes();
        next = next.next();
    }
    if Frame::any_after(segment, offset, next) {
        return Err(damaged(path.display(), format_args!("the entry at byte {offset} fails its checksum")));
    }
    Ok(next)
}

impl Log for LocalLog {
    fn replay(&self, after: Sequence, visit: &mut dyn FnMut(Sequence, &[u8]) -> Result<()>) -> Result<()> {
        let mut segments = self.segments.lock();
        let mut next = after.next();
        let first_needed = segments.starts.partition_point(|&start| start <= next).saturating_sub(1);
        let mut previous = None;
        for &start in segments.starts.range(first_needed..) {
            if start > next {
                let how = format_args!("the log's entries {} to {} are missing", next.0, start.0 - 1);
                return Err(damaged(self.path(previous.unwrap_or(start)).display(), how));
            }
            let unseen =
                |frame: &Frame| if frame.sequence < next { Ok(()) } else { visit(frame.sequence, frame.entry) };
            next = self.read_segment(start, unseen)?.max(next);
            previous = Some(start);
        }
        // A last segment without one whole entry has the name that the next segment needs.
        if let Some(empty) = segments.starts.pop_back_if(|start| *start == next) {
            files::remove(&self.path(empty))?;
        }
        segments.next = next;
        Ok(())
    }

    fn append(&self, entry: &[u8]) -> Result<Sequence> {
        let mut segments = self.segments.lock();
        let sequence = segments.next;
        let mut tail = match segments.tail.take() {
            Some(tail) if tail.used_bytes < self.segment_bytes => tail,
            _ => {
                let tail = Tail::create(self.path(sequence))?;
                segments.starts.push_back(sequence);
                tail
            }
        };
        tail.append(&Frame { sequence, entry })?;
        segments.tail = Some(tail);
        segments.next = sequence.next();
        Ok(sequence)
    }

    fn truncate(&self, through: Sequence) -> Result<()> {
        let mut segments = self.segments.lock();
        let mut unneeded = Vec::new();
        while !segments.starts.is_empty() && *segments.starts.get(1).unwrap_or(&segments.next) <= through.next() {
            unneeded.extend(segments.starts.pop_front());
        }
        if segments.starts.is_empty() {
            segments.tail = None;
        }
        // Appends need not wait for the deletions.
        drop(segments);
        unneeded.into_iter().try_for_each(|start| files::remove(&self.path(start)))
    }
}
