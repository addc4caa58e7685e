//! Finding an index whose key has a query's groups, and then the order that it wants within each.

use freshet_expr::{Scalar, SortKey};
use freshet_value::{Id, Order};

use super::{Access, Request, usable_indexes};
use crate::{Bounds, ColumnBounds, Contents, IndexShape, Objects, Source};

/// The parts of a [`crate::SkipScan`] that the index decides.
pub(crate) struct SkipAccess {
    pub index: Id,
    pub ranges: Vec<Bounds>,
    pub prefix: Vec<Order>,
    pub within: Option<ColumnBounds>,
    pub reverse: bool,
    /// The positions of the filters that `ranges` and `within` make needless.
    pub enforced: Vec<usize>,
}

impl SkipAccess {
    /// A way to read the first rows in `order` of each `group`, unless some other path is narrower. The prefix may
    /// have more columns than the group, which then gets the first rows of each of its parts.
    pub fn choose(
        objects: &dyn Objects,
        id: Id,
        arity: usize,
        filters: &[Scalar],
        group: &[Scalar],
        order: &[SortKey],
    ) -> Option<Self> {
        let plain = Access::choose(objects, id, arity, filters, &[]);
        let primary_key = match objects.contents(id) {
            Contents::Stored { primary_key, .. } => primary_key,
            Contents::View(_) => Vec::new(),
        };
        let request = Request { arity, filters, order, primary_key: &primary_key };
        let indexes = usable_indexes(objects, id, arity);
        let candidates = indexes.iter().filter_map(|index| request.skip_path(index, group, &plain));
        candidates.min_by_key(|access| access.prefix.len()).filter(|_| !plain.is_by_primary_key)
    }
}

impl Request<'_> {
    fn skip_path(&self, index: &IndexShape, group: &[Scalar], plain: &Access) -> Option<SkipAccess> {
        let key = self.visible(&index.key);
        let has_group = |prefix: &[SortKey]| group.iter().all(|value| prefix.iter().any(|part| part.value == *value));
        // With such a column in the prefix, each of its values would be read, and not only the first.
        let orders_groups =
            |part: &SortKey| !group.contains(&part.value) && self.order.iter().any(|wanted| wanted.value == part.value);
        let longest = key.iter().position(orders_groups).unwrap_or(key.len());
        let (length, reverse) = (1..=longest)
            .filter(|&length| has_group(&key[..length]))
            .find_map(|length| Some((length, self.direction(&key[..length], &key[length..])?)))?;
        let (prefix, rest) = key.split_at(length);
        let is_in_prefix = |&column: &usize| prefix.iter().any(|part| part.value == Scalar::Column(column));
        // Each group would be one row, which leaves nothing to skip.
        if !self.primary_key.is_empty() && self.primary_key.iter().all(is_in_prefix) {
            return None;
        }
        let Access { ranges, mut enforced, equal_columns, .. } =
            Request { order: &[], ..*self }.path(Source::Index(index.id), prefix);
        let within = rest.first().and_then(|part| self.limits(part, &mut enforced).or_else(|| self.not_null(part)));
        let is_as_narrow = (equal_columns, enforced.len()) >= (plain.equal_columns, plain.enforced.len());
        let prefix = prefix.iter().map(|part| part.order).collect();
        is_as_narrow.then_some(SkipAccess { index: index.id, ranges, prefix, within, reverse, enforced })
    }
}
