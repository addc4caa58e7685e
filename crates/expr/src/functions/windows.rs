//! Window functions. Every aggregate function can be used as one too.

use crate::definition::Pattern::{self, *};
use crate::definition::{Body, Definition, declare};
use crate::window::Positional::{self, *};

const fn window(
    name: &'static str,
    parameters: &'static [Pattern],
    result: Pattern,
    doc: &'static str,
    function: Positional,
) -> Definition {
    declare(name, parameters, result, doc, Body::Window(function))
}

#[rustfmt::skip]
pub(super) static FUNCTIONS: &[Definition] = &[
    window("row_number", &[], Int8, "The row's position in its partition, from 1.", RowNumber),
    window("rank", &[], Int8, "The position of the row's first peer.", Rank),
    window("dense_rank", &[], Int8, "The number of the row's group of peers, from 1.", DenseRank),
    window("percent_rank", &[], Float8, "The share of the other rows that come before the row's peers.", PercentRank),
    window("cume_dist", &[], Float8, "The share of the rows up to the row's last peer.", CumulativeDistribution),
    window("ntile", &[Int4], Int4, "Which of so many equal parts of the partition the row is in.", Ntile),
    window("lag", &[Element, Int4, Element], Element, "The value so many rows (1) back, or a default (NULL).", Lag)
        .optional(2),
    window("lead", &[Element, Int4, Element], Element, "The value so many rows (1) ahead, or a default (NULL).", Lead)
        .optional(2),
    window("first_value", &[Element], Element, "The value in the frame's first row.", NthValue),
    window("last_value", &[Element], Element, "The value in the frame's last row.", LastValue),
    window("nth_value", &[Element, Int4], Element, "The value in the frame's nth row.", NthValue),
];
