//! "The latest row at or before a time", without pairing each time with all the earlier rows.
//!
//! The times of both sides are put in one order, in which a running `max` gives each asking row the time of its answer.
//! The join then has that time as a key. The earliest row at or after a time is found likewise.

use freshet_expr::{Comparison, Frame, FrameBound, FrameExclusion, FrameUnits, Scalar, SortKey, Window, WindowCall};
use freshet_value::Order;

use super::key_joins::is_repeatable;
use crate::planner::Planner;
use crate::scalars::{Equality, ScalarExt, column_range, inequality};
use crate::{JoinKind, Relation};

pub(super) fn run(planner: &mut Planner, relation: &mut Relation) {
    if !matches!(relation, Relation::Recursive { .. }) {
        planner.descend(relation, run);
    }
    let (input, group, best, is_latest) = match relation {
        Relation::TopK { input, group, order, limit: Some(limit), offset: None } if limit.as_integer() == Some(1) => {
            let Some(first) = order.iter().find(|key| !group.contains(&key.value)) else { return };
            (input, group, first.value.clone(), first.order.descending)
        }
        Relation::Reduce { input, group, aggregates } => match &aggregates[..] {
            [only] if only.filter.is_none() && matches!(only.function.name(), "max" | "min") => {
                (input, group, only.arguments[0].clone(), only.function.name() == "max")
            }
            _ => return,
        },
        _ => return,
    };
    let (mut join, mut scalars) = (&mut **input, [&[best][..], group].concat());
    while let Relation::Project { input, columns } = join {
        scalars.iter_mut().for_each(|scalar| scalar.renumber(|column| columns[column]));
        join = input;
    }
    if is_repeatable(join) {
        narrow(planner, join, (&scalars[0], is_latest), &scalars[1..]);
    }
}

/// Leaves of the join only the pairs with the `best` time for their asking row, if that is all its `group`s read.
fn narrow(
    planner: &mut Planner,
    join: &mut Relation,
    (best, is_latest): (&Scalar, bool),
    group: &[Scalar],
) -> Option<()> {
    let Relation::Join { left, right, kind: JoinKind::Inner, on } = join else { return None };
    let (arity, total) = (left.arity(), left.arity() + right.arity());
    let answers_are_left = best.reads(|column| column < arity);
    let is_of_answer = |column: usize| (column < arity) == answers_are_left;
    let (keys, others): (Vec<_>, Vec<_>) = on.iter().partition(|test| Equality::across(test, is_of_answer).is_some());
    let [test] = others[..] else { return None };
    let (lesser, greater, may_be_equal) = inequality(test, arity)?;
    let (time, asked) = if is_latest { (lesser, greater) } else { (greater, lesser) };
    let is_safe = on.iter().all(|test| test.only_overflows() && !test.reads_clock());
    if time != best || !is_safe || group.iter().any(|part| part.reads(is_of_answer)) {
        return None;
    }
    let own = |scalar: &Scalar| scalar.clone().renumbered(|column| column.checked_sub(arity).unwrap_or(column));
    let keys = Vec::from_iter(keys.into_iter().filter_map(|key| Equality::across(key, is_of_answer)));
    let (asking, answers) = if answers_are_left { (right.take(), left.take()) } else { (left.take(), right.take()) };
    let (id, width, answer_arity) = (planner.fresh_local(), asking.arity(), answers.arity());
    planner.define(id, &answers);
    let named = Relation::Local { id, arity: answer_arity };

    // An event is an asking row's columns, the keys, a time, and the time again if it is an answer's.
    let of_asking = keys.iter().map(|key| own(&key.right)).chain([own(asked), Scalar::null()]);
    let of_answers = keys.iter().map(|key| own(&key.left)).chain([own(time), own(time)]);
    let timed = named.clone().filter(vec![own(time).is_not_null()]);
    let events = asking.map(of_asking.collect());
    let events = events.union(timed.select(vec![Scalar::null(); width].into_iter().chain(of_answers).collect()));
    let at = width + keys.len();
    let exclusion = if may_be_equal { FrameExclusion::NoOthers } else { FrameExclusion::Group };
    let frame = Frame::new(FrameUnits::Range, FrameBound::UnboundedPreceding, FrameBound::CurrentRow, exclusion, &[]);
    let window = Window {
        partition: column_range(width..at),
        order: vec![SortKey { value: Scalar::Column(at), order: Order { descending: !is_latest, nulls_first: true } }],
        ties: Vec::new(),
        calls: vec![WindowCall::extreme(is_latest, Scalar::Column(at + 1), frame.unwrap_or_default())],
    };
    let asking = events.window(window).filter(vec![Scalar::Column(at + 1).is_null()]);
    let asking = asking.project((0..width).chain([at + 2]).collect());

    let place =
        |column: usize| column.checked_sub(arity).unwrap_or(column) + if is_of_answer(column) { width + 1 } else { 0 };
    let is_best = Scalar::compare(Comparison::Equal, Scalar::Column(width), time.clone().renumbered(place));
    let on = on.iter().map(|test| test.clone().renumbered(place)).chain([is_best]).collect();
    *join = answers.let_in(id, asking.join(named, JoinKind::Inner, on).project((0..total).map(place).collect()));
    Some(())
}
