//! The commonest filters, evaluated on packed columns. None of them can fail.

use freshet_value::{Row, row};

use super::walk::Walk;
use crate::{Comparison, Scalar};

/// A longer list is better searched than walked.
const MOST_ITEMS: usize = 8;

/// Holds where its filter is true, and not where that is false or NULL.
#[derive(Clone, Debug)]
pub(super) enum Test {
    NotNull(usize),
    /// Inclusive limits on an integer, a date or a timestamp.
    Between(usize, i64, i64),
    Constant(usize, Comparison, Row),
    Columns(usize, Comparison, usize),
    All(Vec<Test>),
    Any(Vec<Test>),
}

impl Test {
    pub fn of(filter: &Scalar) -> Option<Self> {
        if let Some(operand) = filter.as_not().and_then(Scalar::as_is_null) {
            return operand.as_column().map(Self::NotNull);
        }
        if let Some((value, list)) = filter.as_in_list().filter(|(_, list)| list.len() <= MOST_ITEMS) {
            let equal = |item| Self::comparison(value.as_column()?, Comparison::Equal, item);
            return list.iter().map(equal).collect::<Option<_>>().map(Self::Any);
        }
        match filter {
            Scalar::And(terms) => terms.iter().map(Self::of).collect::<Option<_>>().map(Self::All),
            Scalar::Or(terms) => terms.iter().map(Self::of).collect::<Option<_>>().map(Self::Any),
            _ => match filter.as_comparison()? {
                (comparison, Scalar::Column(column), other) => Self::comparison(*column, comparison, other),
                (comparison, other, column) => Self::comparison(column.as_column()?, comparison.flipped(), other),
            },
        }
    }

    fn comparison(column: usize, comparison: Comparison, other: &Scalar) -> Option<Self> {
        let Scalar::Literal(constant) = other else {
            return Some(Self::Columns(column, comparison, other.as_column()?));
        };
        let limits = constant.iter().ordinal().and_then(|limit| match comparison {
            Comparison::Equal => Some((limit, limit)),
            Comparison::Less => Some((i64::MIN, limit.checked_sub(1)?)),
            Comparison::LessOrEqual => Some((i64::MIN, limit)),
            Comparison::Greater => Some((limit.checked_add(1)?, i64::MAX)),
            Comparison::GreaterOrEqual => Some((limit, i64::MAX)),
            Comparison::NotEqual => None,
        });
        Some(match limits {
            Some((low, high)) => Self::Between(column, low, high),
            None => Self::Constant(column, comparison, constant.clone()),
        })
    }

    /// Takes in `other` and returns true, if one range can stand for both.
    pub fn absorb(&mut self, other: &Self) -> bool {
        match (self, other) {
            (Self::Between(column, low, high), Self::Between(same, above, below)) if column == same => {
                (*low, *high) = ((*low).max(*above), (*high).min(*below));
                true
            }
            _ => false,
        }
    }

    #[inline(always)]
    pub fn holds(&self, input: &Walk) -> bool {
        match *self {
            Self::NotNull(column) => input.at(column).rest().first().is_some_and(|tag| [*tag] != row::ONE_NULL),
            Self::Between(column, low, high) => {
                input.at(column).ordinal().is_some_and(|value| (low <= value) & (value <= high))
            }
            _ => self.compare(input),
        }
    }

    fn compare(&self, input: &Walk) -> bool {
        let (column, comparison, other) = match self {
            Self::Constant(column, comparison, constant) => (column, comparison, constant.iter()),
            Self::Columns(column, comparison, other) => (column, comparison, input.at(*other)),
            Self::All(tests) => return tests.iter().all(|test| test.holds(input)),
            Self::Any(tests) => return tests.iter().any(|test| test.holds(input)),
            Self::NotNull(_) | Self::Between(..) => return self.holds(input),
        };
        input.at(*column).compare_next(other).is_some_and(|ordering| comparison.holds(ordering))
    }
}
