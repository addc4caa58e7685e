//! The log as a directory of segments, each named for the sequence number of its first entry.
//!
//! A segment is filled with zeros ahead of the appends. Most appends then change neither the file's length nor its
//! blocks, so their sync writes only data, without a commit of the file system's journal.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use freshet_value::{Id, Result, SqlState};
use parking_lot::Mutex;

use super::frame::Frame;
use super::{Document, Log, Sequence};
use crate::DiskFile;
use crate::codec::damaged;
use crate::directory::{BLOBS, Directory, LOG, SECRETS};
use crate::files::{Files, OnFile};

const ZERO_FILL_BYTES: usize = 256 << 10;

/// The lock on its data directory is what keeps it to one writer.
pub(crate) struct LocalLog {
    directory: Directory,
    segment_bytes: usize,
    segments: Mutex<Segments>,
}

#[derive(Default)]
struct Segments {
    /// The first sequence number of each segment that has an entry, ascending.
    starts: VecDeque<Sequence>,
    /// The last segment, while it takes appends.
    tail: Option<Tail>,
    /// One whose last append failed, and may yet be there.
    spoiled: Option<Tail>,
    next: Sequence,
}

struct Tail {
    file: Box<dyn DiskFile>,
    path: PathBuf,
    used_bytes: usize,
    filled_bytes: usize,
}

impl Tail {
    fn append(&mut self, files: &Files, frame: &Frame, fill_bytes: usize, before_sync: &dyn Fn()) -> Result<()> {
        let (start, end) = (self.used_bytes, self.used_bytes + frame.bytes());
        let (mut bytes, seal) = (frame.encode(start), Frame::seal(frame.sequence).encode(end));
        if end + seal.len() > self.filled_bytes {
            bytes.resize(bytes.len() + seal.len() + fill_bytes, 0);
            self.filled_bytes = start + bytes.len();
        }
        if start == 0 {
            files.sync_name(&self.path)?;
        }
        self.file.write(&bytes, start as u64).on_file("write file", &self.path)?;
        before_sync();
        self.file.sync().on_file("sync file", &self.path)?;
        self.used_bytes = end;
        // The entry is durable without it.
        let _ = self.file.write(&seal, end as u64);
        Ok(())
    }

    /// Durably removes what a failed append has left.
    fn undo(&self, files: &Files) -> Result<()> {
        if self.used_bytes == 0 {
            return files.remove(&self.path).and_then(|()| files.sync_name(&self.path));
        }
        self.file.truncate(self.used_bytes as u64).and_then(|()| self.file.sync()).on_file("truncate file", &self.path)
    }
}

impl LocalLog {
    /// A segment takes no more entries once it has `segment_bytes`.
    pub(crate) fn new(directory: Directory, segment_bytes: usize) -> Self {
        Self { directory, segment_bytes, segments: Mutex::default() }
    }

    fn files(&self) -> &Files {
        &self.directory.files
    }

    /// In ascending order.
    fn starts(&self) -> Result<Vec<Sequence>> {
        let names = self.files().list(&self.directory.join(LOG))?;
        let mut starts: Vec<_> = names.iter().flat_map(|name| name.parse()).map(Sequence).collect();
        starts.sort_unstable();
        Ok(starts)
    }

    fn segment_path(&self, start: Sequence) -> PathBuf {
        self.directory.join(LOG).join(format!("{:020}", start.0))
    }

    fn document_path(&self, document: Document) -> PathBuf {
        match document {
            Document::Manifest => self.directory.join(BLOBS).join("manifest"),
            Document::Secret(id) => self.directory.join(SECRETS).join(id.to_string()),
        }
    }

    fn new_tail(&self, start: Sequence) -> Result<Tail> {
        let path = self.segment_path(start);
        let file = self.files().0.create(&path).on_file("create file", &path)?;
        Ok(Tail { file, path, used_bytes: 0, filled_bytes: 0 })
    }
}

/// A segment's intact entries. An append that overtook the reading of the segment looks like damage.
fn frames<'a>(path: &Path, segment: &'a [u8], start: Sequence) -> Result<Vec<Frame<'a>>> {
    let (mut frames, mut offset, mut next) = (Vec::new(), 0, start);
    while let Some(frame) = Frame::decode(segment, offset, |sequence| sequence == next).filter(|it| !it.is_seal()) {
        (offset, next) = (offset + frame.bytes(), next.next());
        frames.push(frame);
    }
    if Frame::any_after(segment, offset, next) {
        return Err(damaged(path.display(), format_args!("the entry at byte {offset} fails its checksum")));
    }
    Ok(frames)
}

impl Log for LocalLog {
    fn entries(&self) -> Result<Vec<(Sequence, Vec<u8>)>> {
        let mut entries = Vec::new();
        for start in self.starts()? {
            let path = self.segment_path(start);
            let segment = self.files().read(&path)?.unwrap_or_default();
            entries.extend(frames(&path, &segment, start)?.iter().map(|frame| (frame.sequence, frame.entry.to_vec())));
        }
        Ok(entries)
    }

    fn resume(&self, last: Sequence) -> Result<()> {
        for directory in [LOG, SECRETS].map(|name| self.directory.join(name)) {
            let names = self.files().list(&directory)?;
            let mut unfinished = names.iter().filter(|name| name.ends_with(".partial"));
            unfinished.try_for_each(|name| self.files().remove(&directory.join(name)))?;
        }
        let mut starts = self.starts()?;
        // A segment without one whole entry has the name that the next segment needs.
        if let Some(empty) = starts.pop_if(|start| *start > last) {
            self.files().remove(&self.segment_path(empty))?;
        }
        // The last entry may never have been synced. If its sync failed, another would not write it either.
        if let Some(&start) = starts.last() {
            let path = self.segment_path(start);
            let mut segment = self.files().read(&path)?.unwrap_or_default();
            let frames = frames(&path, &segment, start)?;
            let (end, seal) = (frames.iter().map(Frame::bytes).sum(), frames.last().map(|it| Frame::seal(it.sequence)));
            segment.truncate(end);
            segment.extend(seal.iter().flat_map(|seal| seal.encode(end)));
            self.files().replace(&path, &segment)?;
        }
        *self.segments.lock() = Segments { starts: starts.into(), next: last.next(), ..Segments::default() };
        Ok(())
    }

    fn append(&self, entry: &[u8]) -> Result<Sequence> {
        self.append_and(entry, &|| {})
    }

    /// A full disk shows when the entry is written, so `meanwhile` comes between that and the sync.
    fn append_and(&self, entry: &[u8], meanwhile: &dyn Fn()) -> Result<Sequence> {
        let segments = &mut *self.segments.lock();
        segments.spoiled.iter().try_for_each(|spoiled| spoiled.undo(self.files()))?;
        segments.spoiled = None;
        let sequence = segments.next;
        let unfilled = segments.tail.take().filter(|tail| tail.used_bytes < self.segment_bytes);
        let mut tail = unfilled.map_or_else(|| self.new_tail(sequence), Ok)?;
        let is_first = tail.used_bytes == 0;
        let fill_bytes = ZERO_FILL_BYTES.min(self.segment_bytes);
        if let Err(mut error) = tail.append(self.files(), &Frame { sequence, entry }, fill_bytes, meanwhile) {
            if tail.undo(self.files()).is_err() {
                segments.spoiled = Some(tail);
                error.code = SqlState::TRANSACTION_RESOLUTION_UNKNOWN;
                error = error.with_detail("The commit has not taken effect, but it may at a restart.");
            }
            return Err(error);
        }
        segments.starts.extend(is_first.then_some(sequence));
        (segments.tail, segments.next) = (Some(tail), sequence.next());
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
        unneeded.into_iter().try_for_each(|start| self.files().remove(&self.segment_path(start)))
    }

    fn read(&self, document: Document) -> Result<Option<Vec<u8>>> {
        self.files().read(&self.document_path(document))
    }

    fn write(&self, document: Document, contents: Option<&[u8]>) -> Result<()> {
        let path = self.document_path(document);
        contents.map_or_else(|| self.files().remove(&path), |contents| self.files().replace(&path, contents))
    }

    fn secrets(&self) -> Result<Vec<Id>> {
        let names = self.files().list(&self.directory.join(SECRETS))?;
        Ok(names.iter().flat_map(|name| name.parse()).collect())
    }

    fn address(&self, document: Option<Document>) -> String {
        document.map_or_else(|| self.directory.join(LOG), |document| self.document_path(document)).display().to_string()
    }
}
