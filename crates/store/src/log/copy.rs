//! A local log read from outside, while its owner may be appending to it and removing its first segments.

use std::io::Read;
use std::path::{Path, PathBuf};

use freshet_value::Result;

use super::Sequence;
use super::local::{segment_path, segment_starts, visit_frames};
use crate::codec::damaged;
use crate::files::{self, NewFile, OnFile};

pub(crate) struct LogCopy {
    directory: PathBuf,
    /// The first sequence number and the bytes of each segment, ascending.
    segments: Vec<(Sequence, Vec<u8>)>,
}

impl LogCopy {
    /// Has every entry that was durable before the call, except those that a checkpoint covers by its end.
    pub(crate) fn read(directory: &Path) -> Result<Self> {
        let mut segments = Vec::new();
        for start in segment_starts(directory)? {
            let (path, mut bytes) = (segment_path(directory, start), Vec::new());
            if let Some(mut file) = files::open_if_present(&path)? {
                file.read_to_end(&mut bytes).on_file("read file", &path)?;
                segments.push((start, bytes));
            }
        }
        Ok(Self { directory: directory.to_owned(), segments })
    }

    /// Visits the entries later than `after`, and drops the bytes that a replay of them does not need. An append that
    /// overtook the reading looks like damage (XX001).
    pub(crate) fn keep_after(
        &mut self,
        after: Sequence,
        visit: &mut dyn FnMut(Sequence, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut next = after.next();
        for (start, bytes) in &mut self.segments {
            let (path, mut needed_bytes, mut offset) = (segment_path(&self.directory, *start), 0, 0);
            if *start > next {
                return Err(damaged(path.display(), format_args!("the log's entry {} is missing before it", next.0)));
            }
            visit_frames(&path, bytes, *start, |frame| {
                offset += frame.bytes();
                if frame.sequence == next {
                    (next, needed_bytes) = (next.next(), offset);
                    visit(frame.sequence, frame.entry)?;
                }
                Ok(())
            })?;
            bytes.truncate(needed_bytes);
        }
        self.segments.retain(|(_, bytes)| !bytes.is_empty());
        Ok(())
    }

    /// Returns the number of bytes written.
    pub(crate) fn write(&self, directory: &Path) -> Result<u64> {
        files::create_directory(directory)?;
        for (start, bytes) in &self.segments {
            let mut file = NewFile::create(segment_path(directory, *start))?;
            file.append(bytes)?;
            file.publish()?;
        }
        Ok(self.segments.iter().map(|(_, bytes)| bytes.len() as u64).sum())
    }
}
