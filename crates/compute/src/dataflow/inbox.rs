//! The input that an operator has received and not yet dealt with, in time order.

use std::collections::{BTreeMap, VecDeque};

use super::time::Time;
use crate::chunk::Chunk;

/// Chunks that came to one port at one time.
pub struct Bunch {
    pub time: Time,
    pub port: usize,
    pub chunks: Vec<Chunk>,
}

impl Bunch {
    pub fn len(&self) -> usize {
        self.chunks.iter().map(Chunk::len).sum()
    }
}

#[derive(Default)]
pub struct Inbox {
    waiting: BTreeMap<(Time, usize), Queue>,
}

#[derive(Default)]
struct Queue {
    chunks: VecDeque<Chunk>,
    bytes: usize,
}

impl Inbox {
    pub fn push(&mut self, time: Time, port: usize, chunk: Chunk) {
        let queue = self.waiting.entry((time, port)).or_default();
        queue.bytes += chunk.bytes();
        queue.chunks.push_back(chunk);
    }

    pub fn earliest(&self) -> Option<Time> {
        self.waiting.first_key_value().map(|((time, _), _)| *time)
    }

    /// The earliest chunk, whatever may still come before it.
    pub fn take_chunk(&mut self) -> Option<(Time, Chunk)> {
        self.take_up_to(0).and_then(|mut bunch| Some((bunch.time, bunch.chunks.pop()?)))
    }

    /// About `bytes` of the earliest input, once no earlier millisecond can have more. Less than that is given only
    /// when its round is over.
    pub fn take_ready(&mut self, frontier: Time, bytes: usize) -> Option<Bunch> {
        let ((time, _), queue) = self.waiting.first_key_value()?;
        let is_ready = *time < frontier || (frontier >= Time::opening(time.timestamp) && queue.bytes >= bytes);
        if is_ready { self.take_up_to(bytes) } else { None }
    }

    /// At least one chunk, if there is any.
    fn take_up_to(&mut self, bytes: usize) -> Option<Bunch> {
        let mut first = self.waiting.first_entry()?;
        let ((time, port), queue) = (*first.key(), first.get_mut());
        let (mut chunks, enough) = (Vec::new(), queue.bytes.saturating_sub(bytes));
        while let Some(chunk) = queue.chunks.pop_front() {
            queue.bytes -= chunk.bytes();
            chunks.push(chunk);
            if queue.bytes <= enough {
                break;
            }
        }
        if queue.chunks.is_empty() {
            first.remove();
        }
        Some(Bunch { time, port, chunks })
    }
}
