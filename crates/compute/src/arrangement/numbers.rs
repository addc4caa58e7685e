//! A column of integers that is only as wide as they need.

use serde::{Deserialize, Serialize};

use crate::memory::Buffer;

/// Costs nothing for an arithmetic progression (one time, one diff, the offsets of equally long keys), and otherwise
/// holds each number's distance from the first in one, four or eight bytes.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Numbers {
    first: i64,
    len: usize,
    /// How many numbers to make room for, once they need any.
    capacity: usize,
    distances: Distances,
}

#[derive(Debug, Serialize, Deserialize)]
enum Distances {
    Step(i64),
    Narrow(Buffer<i8>),
    Medium(Buffer<i32>),
    Wide(Buffer<i64>),
}

impl Default for Distances {
    fn default() -> Self {
        Self::Step(0)
    }
}

impl Numbers {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { capacity, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Requires `index < len()`.
    #[inline(always)]
    pub fn get(&self, index: usize) -> i64 {
        self.first.wrapping_add(self.distance(index))
    }

    #[inline(always)]
    fn distance(&self, index: usize) -> i64 {
        match &self.distances {
            Distances::Step(step) => step.wrapping_mul(index as i64),
            Distances::Narrow(distances) => distances[index].into(),
            Distances::Medium(distances) => distances[index].into(),
            Distances::Wide(distances) => distances[index],
        }
    }

    #[inline(always)]
    pub fn push(&mut self, number: i64) {
        let distance = number.wrapping_sub(self.first);
        match &mut self.distances {
            Distances::Step(step) if step.wrapping_mul(self.len as i64) == distance => {}
            Distances::Narrow(distances) if i8::try_from(distance).is_ok() => distances.push(distance as i8),
            Distances::Medium(distances) if i32::try_from(distance).is_ok() => distances.push(distance as i32),
            Distances::Wide(distances) => distances.push(distance),
            _ => self.widen(number),
        }
        self.len += 1;
    }

    /// Stores a number that the present form cannot hold.
    #[cold]
    fn widen(&mut self, number: i64) {
        let distance = number.wrapping_sub(self.first);
        match self.len {
            0 => self.first = number,
            1 => self.distances = Distances::Step(distance),
            _ => {
                let all = || (0..self.len).map(|index| self.distance(index)).chain([distance]);
                let widest = all().map(i64::unsigned_abs).max().unwrap_or(0);
                self.distances = if widest <= i8::MAX as u64 {
                    Distances::Narrow(self.collect(all().map(|distance| distance as i8)))
                } else if widest <= i32::MAX as u64 {
                    Distances::Medium(self.collect(all().map(|distance| distance as i32)))
                } else {
                    Distances::Wide(self.collect(all()))
                };
            }
        }
    }

    fn collect<T: Copy>(&self, distances: impl Iterator<Item = T>) -> Buffer<T> {
        let mut collected = Buffer::with_capacity(self.capacity);
        distances.for_each(|distance| collected.push(distance));
        collected
    }

    /// Gives back unused room, and returns the bytes still held.
    pub fn shrink(&mut self) -> usize {
        match &mut self.distances {
            Distances::Step(_) => 0,
            Distances::Narrow(distances) => distances.shrink(),
            Distances::Medium(distances) => distances.shrink(),
            Distances::Wide(distances) => distances.shrink(),
        }
    }
}
