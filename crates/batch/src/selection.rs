//! Which of a batch's rows are meant.

use std::ops::Range;

use arrow_array::UInt32Array;

/// Positions of rows. Cheap to clone.
#[derive(Clone, Debug)]
pub enum Selection {
    Range(Range<usize>),
    /// In any order, and perhaps repeated.
    Listed(UInt32Array),
}

impl From<Vec<u32>> for Selection {
    fn from(positions: Vec<u32>) -> Self {
        Self::Listed(positions.into())
    }
}

impl Selection {
    pub fn all(len: usize) -> Self {
        Self::Range(0..len)
    }

    /// The positions at which `tests` has true.
    #[inline]
    pub fn of(tests: impl ExactSizeIterator<Item = bool>) -> Self {
        let (mut positions, mut count) = (vec![0; tests.len()], 0);
        // No branch depends on a test, which the processor could not predict.
        for (position, holds) in tests.enumerate() {
            positions[count] = position as u32;
            count += usize::from(holds);
        }
        if count == positions.len() {
            return Self::all(count);
        }
        positions.truncate(count);
        positions.into()
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Listed(positions) => positions.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, index: usize) -> usize {
        match self {
            Self::Range(range) => range.start + index,
            Self::Listed(positions) => positions.values()[index] as usize,
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// What `read` gives for each position.
    #[inline]
    pub fn map<T>(&self, read: impl FnMut(usize) -> T) -> Vec<T> {
        match self {
            Self::Range(range) => range.clone().map(read).collect(),
            Self::Listed(positions) => positions.values().iter().map(|&at| at as usize).map(read).collect(),
        }
    }

    /// Those of its positions that are at the places `inner`.
    pub fn narrowed(&self, inner: &Self) -> Self {
        match (self, inner) {
            (Self::Range(outer), _) if outer.start == 0 => inner.clone(),
            (Self::Range(outer), Self::Range(inner)) => Self::Range(outer.start + inner.start..outer.start + inner.end),
            (Self::Range(outer), _) => inner.map(|at| (outer.start + at) as u32).into(),
            (Self::Listed(outer), Self::Range(inner)) => Self::Listed(outer.slice(inner.start, inner.len())),
            (Self::Listed(outer), _) => inner.map(|at| outer.values()[at]).into(),
        }
    }

    /// The least range that has all the positions.
    pub fn span(&self) -> Range<usize> {
        match self {
            Self::Range(range) => range.clone(),
            Self::Listed(positions) => {
                let widen = |(low, high): (u32, u32), at: &u32| (low.min(*at), high.max(at + 1));
                let (low, high) = positions.values().iter().fold((u32::MAX, 0), widen);
                low.min(high) as usize..high as usize
            }
        }
    }
}
