//! The table of every function and operator, a family to a file. [`crate::definition`] says how to add one.

mod aggregates;
mod math;
mod operators;
mod windows;

use std::sync::LazyLock;

use foldhash::HashMap;

use crate::definition::Definition;
use crate::function::Entry;

/// Each family under its heading in the reference.
static FAMILIES: &[(&str, &[Definition])] = &[
    ("Comparison and arithmetic", operators::FUNCTIONS),
    ("Mathematics", math::FUNCTIONS),
    ("Aggregates", aggregates::FUNCTIONS),
    ("Window functions", windows::FUNCTIONS),
];

pub(crate) fn all() -> impl Iterator<Item = Entry> {
    FAMILIES.iter().flat_map(|(_, family)| family.iter().map(Entry))
}

/// The definitions that have this name or alias.
pub(crate) fn named(name: &str) -> &'static [Entry] {
    static INDEX: LazyLock<HashMap<&str, Vec<Entry>>> = LazyLock::new(|| {
        let mut index = HashMap::<_, Vec<_>>::default();
        all().for_each(|entry| entry.names().for_each(|name| index.entry(name).or_default().push(entry)));
        index
    });
    INDEX.get(name).map_or(&[], Vec::as_slice)
}
