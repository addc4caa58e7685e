//! All that a transaction has read, by which its conflicts are judged.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};

use freshet_coordinator::{Coordinator, Extent, Seen, TableRead};
use freshet_value::{Id, Result, Timestamp};

/// Past so many keys, or so many conditions, a table counts as read whole.
const MAX_RANGES: usize = 1 << 20;
const MAX_CONDITIONS: usize = 1000;
/// Up to so many ranges of keys are quickly checked before each statement.
const FEW_RANGES: usize = 32;

#[derive(Default)]
pub struct ReadSet {
    earlier: Vec<TableRead>,
    /// Where in `earlier` the last read of each table, of each kind, is.
    places: HashMap<(Id, Discriminant<Extent>), usize>,
    /// Of the statement that is running, which may yet be run again.
    current: Vec<TableRead>,
}

impl ReadSet {
    pub fn record(&mut self, read: TableRead) {
        self.current.push(read);
    }

    pub fn end_statement(&mut self) {
        for read in std::mem::take(&mut self.current) {
            let place = (read.table, discriminant(&read.extent));
            let known = self.places.get(&place).map(|place| &mut self.earlier[*place]);
            let Some(known) = known.filter(|known| known.time == read.time && read.time != Timestamp::MAX) else {
                self.places.insert(place, self.earlier.len());
                self.earlier.push(read);
                continue;
            };
            known.version = known.version.min(read.version);
            match (&mut known.extent, read.extent) {
                (Extent::Keys(_, ranges), Extent::Keys(_, more))
                | (Extent::Present(_, ranges), Extent::Present(_, more))
                    if ranges.len() < MAX_RANGES =>
                {
                    ranges.extend(more)
                }
                (Extent::Matching(_, all), Extent::Matching(_, more)) if all.len() < MAX_CONDITIONS => all.extend(more),
                _ => known.extent = Extent::Whole,
            }
        }
    }

    /// A table as the running statement has read part of it.
    pub fn seen(&self, table: Id) -> Option<Seen> {
        self.current.iter().filter(|read| read.table == table).find_map(|read| match &read.extent {
            Extent::Keys(seen, _) | Extent::Matching(seen, _) => Some(seen.clone()),
            Extent::Whole | Extent::Present(..) => None,
        })
    }

    pub fn forget_statement(&mut self) {
        self.current.clear();
    }

    pub fn iter(&self) -> impl Iterator<Item = &TableRead> {
        self.earlier.iter().chain(&self.current)
    }

    pub fn into_vec(mut self) -> Vec<TableRead> {
        self.earlier.append(&mut self.current);
        self.earlier
    }

    /// Whether the earlier statements read only a few keys.
    pub fn is_small(&self) -> bool {
        let size = |read: &TableRead| {
            if let Extent::Keys(_, ranges) | Extent::Present(_, ranges) = &read.extent {
                ranges.len().max(1)
            } else {
                FEW_RANGES + 1
            }
        };
        self.earlier.len() <= FEW_RANGES && self.earlier.iter().map(size).sum::<usize>() <= FEW_RANGES
    }

    /// Whether what the earlier statements read is the same now. From then on it counts as read now.
    pub fn are_earlier_current(&mut self, coordinator: &Coordinator) -> Result<bool> {
        self.earlier.iter_mut().try_fold(true, |so_far, read| Ok(so_far && read.repeat(coordinator)?))
    }

    /// Whether those reads of the running statement that `are_meant` are the same now.
    pub fn is_statement_current(
        &mut self,
        coordinator: &Coordinator,
        are_meant: impl Fn(&TableRead) -> bool,
    ) -> Result<bool> {
        let mut reads = self.current.iter_mut().filter(|read| are_meant(read));
        reads.try_fold(true, |so_far, read| Ok(so_far && read.is_current(coordinator, &[])?))
    }
}
