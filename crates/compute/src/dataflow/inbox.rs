//! The input that an operator has received and not yet dealt with, in time order.

use freshet_batch::{Batch, Rows};

use std::collections::{BTreeMap, VecDeque};

use super::time::Time;

/// Rows that came to one port at one time.
pub struct Bunch {
    pub time: Time,
    pub port: usize,
    pub chunks: Vec<Rows>,
}

impl Bunch {
    pub fn len(&self) -> usize {
        self.chunks.iter().map(Rows::len).sum()
    }
}

#[derive(Default)]
pub struct Inbox {
    waiting: BTreeMap<(Time, usize), Queue>,
}

#[derive(Default)]
struct Queue {
    /// With the size of each.
    batches: VecDeque<(Batch, usize)>,
    bytes: usize,
}

impl Inbox {
    pub fn push(&mut self, time: Time, port: usize, batch: Batch) {
        let (queue, bytes) = (self.waiting.entry((time, port)).or_default(), batch.bytes());
        queue.bytes += bytes;
        queue.batches.push_back((batch, bytes));
    }

    pub fn earliest(&self) -> Option<Time> {
        self.waiting.first_key_value().map(|((time, _), _)| *time)
    }

    /// The earliest batch, whatever may still come before it.
    pub fn take_batch(&mut self) -> Option<(Time, Batch)> {
        self.take_up_to(0).and_then(|((time, _), mut batches)| Some((time, batches.pop()?)))
    }

    pub fn take_rows(&mut self) -> Option<(Time, Rows)> {
        self.take_batch().map(|(time, batch)| (time, batch.into_rows()))
    }

    /// About `bytes` of the earliest input, once no earlier millisecond can have more. Less than that is given only
    /// when its round is over.
    pub fn take_ready(&mut self, frontier: Time, bytes: usize) -> Option<Bunch> {
        let ((time, _), queue) = self.waiting.first_key_value()?;
        let is_ready = *time < frontier || (frontier >= Time::opening(time.timestamp) && queue.bytes >= bytes);
        let ((time, port), batches) = if is_ready { self.take_up_to(bytes) } else { None }?;
        Some(Bunch { time, port, chunks: batches.into_iter().map(Batch::into_rows).collect() })
    }

    /// At least one batch, if there is any, with their time and port.
    fn take_up_to(&mut self, bytes: usize) -> Option<((Time, usize), Vec<Batch>)> {
        let mut first = self.waiting.first_entry()?;
        let (place, queue) = (*first.key(), first.get_mut());
        let (mut batches, enough) = (Vec::new(), queue.bytes.saturating_sub(bytes));
        while let Some((batch, bytes)) = queue.batches.pop_front() {
            queue.bytes -= bytes;
            batches.push(batch);
            if queue.bytes <= enough {
                break;
            }
        }
        if queue.batches.is_empty() {
            first.remove();
        }
        Some((place, batches))
    }
}
