//! The table of every function and operator, a family to a file. [`crate::definition`] says how to add one.

mod math;

use crate::definition::Definition;
use crate::function::Entry;

/// Each family under its heading in the reference.
static FAMILIES: &[(&str, &[Definition])] = &[("Mathematics", math::FUNCTIONS)];

pub(crate) fn all() -> impl Iterator<Item = Entry> {
    FAMILIES.iter().flat_map(|(_, family)| family.iter().map(Entry))
}
