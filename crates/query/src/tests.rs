//! Hand-built plans over sources in memory. The SQL scripts and the random queries cover the rest.

use std::cell::Cell;
use std::cmp::Ordering;

use freshet_expr::{Aggregate, Comparison, Context, Env, Linear, Scalar, SortKey};
use freshet_plan::{
    ApplyKind, Bounds, ColumnBounds, Join, JoinInput, JoinKind, LocalId, Plan, QueryOperator, QueryPlan, Source,
};
use freshet_value::{Arena, Datum, Diff, Error, Id, KeyRange, Order, Result, SqlState, Type, key, row};

use crate::{Sources, Visit, key_ranges, run_within};

const LOCAL: LocalId = LocalId(0);
const SOURCE: Source = Source::Index(Id::User(1));

/// One source: the integers below `end`, keyed by themselves, each twice. It counts the rows that it hands out.
struct Integers {
    end: i64,
    visited: Cell<usize>,
}

impl Integers {
    fn below(end: i64) -> Self {
        Self { end, visited: Cell::new(0) }
    }

    /// The plan's rows as text, one for each copy, with `_` for NULL.
    fn run_within(
        &self,
        memory_bytes: usize,
        plan: &QueryPlan,
        interrupt: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<String>> {
        let show = |datum: Datum| match datum {
            Datum::Int(value) => value.to_string(),
            Datum::Bool(value) => value.to_string(),
            _ => String::from("_"),
        };
        let mut lines = Vec::new();
        run_within(memory_bytes, plan, &Context::default(), self, interrupt, &mut |row, count: Diff| {
            let line = row::iter(row).map(show).collect::<Vec<_>>().join(" ");
            lines.extend(std::iter::repeat_n(line, count as usize));
            Ok(())
        })?;
        Ok(lines)
    }

    fn run(&self, plan: &QueryPlan) -> Vec<String> {
        self.run_within(1 << 20, plan, &|| Ok(())).unwrap()
    }
}

impl Sources for Integers {
    fn scan(&self, _: Source, range: &KeyRange, reverse: bool, visit: &mut Visit) -> Result<()> {
        for position in 0..self.end {
            let value = Datum::Int(if reverse { self.end - 1 - position } else { position });
            let key = key::pack([value]);
            if range.contains(&key) {
                self.visited.update(|visited| visited + 1);
                if visit(&key, &row::pack([value]), 2)?.is_break() {
                    break;
                }
            }
        }
        Ok(())
    }
}

fn int(value: i64) -> Scalar {
    Scalar::literal(Datum::Int(value))
}

fn ascending(value: Scalar) -> SortKey {
    SortKey { value, order: Order::ASCENDING }
}

fn values(values: &[i64]) -> QueryPlan {
    Plan::Values { rows: values.iter().map(|value| vec![int(*value)]).collect() }
}

fn read() -> QueryPlan {
    Plan::Read { source: SOURCE, linear: Linear::identity(1) }
}

fn lookup(ranges: Vec<Bounds>, reverse: bool, limit: Option<i64>) -> QueryPlan {
    Plan::Own(QueryOperator::Lookup {
        source: SOURCE,
        ranges,
        reverse,
        linear: Linear::identity(1),
        limit: limit.map(int),
    })
}

fn equal(value: Scalar) -> Bounds {
    Bounds { equal: vec![ascending(value)], next: None }
}

fn top(input: QueryPlan, order: Option<Order>, limit: Option<i64>, offset: i64) -> QueryPlan {
    let order = order.map(|order| SortKey { value: Scalar::Column(0), order }).into_iter().collect();
    Plan::TopK { input: input.into(), group: Vec::new(), order, limit: limit.map(int), offset: Some(int(offset)) }
}

fn join(left: QueryPlan, kind: JoinKind, right: QueryPlan, on: Vec<Scalar>) -> QueryPlan {
    let side = |plan| JoinInput { rows: plan, key: vec![ascending(Scalar::Column(0))], arity: 1, span: None };
    let linear = Linear::identity(1 + usize::from(kind.keeps_right()));
    Plan::Own(QueryOperator::Join(Box::new(Join {
        reads_left_first: false,
        left: side(left),
        right: side(right),
        unmatched_nulls: Vec::new(),
        kind,
        on,
        linear,
    })))
}

fn apply(input: QueryPlan, kind: ApplyKind, subquery: QueryPlan) -> QueryPlan {
    Plan::Own(QueryOperator::Apply { input: input.into(), subquery: subquery.into(), arity: 1, kind })
}

fn outer(level: usize) -> Scalar {
    Scalar::Outer { level, column: 0, ty: Type::Int8 }
}

fn endless() -> QueryPlan {
    Plan::Recursive {
        id: LOCAL,
        base: values(&[7]).into(),
        step: Plan::Local(LOCAL).into(),
        distinct: false,
        rounds: None,
    }
}

#[test]
fn ranges_hold_exactly_the_keys_within_their_bounds() {
    let mut random = fastrand::Rng::with_seed(1);
    let domain = [None, Some(-1), Some(0), Some(1), Some(2), Some(300)];
    let datum = |value: Option<i64>| value.map_or(Datum::Null, Datum::Int);
    for _ in 0..500 {
        let order = Order { descending: random.bool(), nulls_first: random.bool() };
        let mut limit = || random.bool().then(|| (random.choice(domain).unwrap(), random.bool()));
        let limits = [(limit(), limit()), (limit(), limit())];
        let bounds = limits.map(|(low, high)| {
            let [low, high] =
                [low, high].map(|limit| limit.map(|(value, inclusive)| (Scalar::literal(datum(value)), inclusive)));
            Bounds { next: Some(ColumnBounds { order, low, high }), ..equal(int(1)) }
        });
        let ranges = key_ranges(&bounds, &Env::new(&Context::default(), &Arena::new())).unwrap();
        assert!(ranges.is_sorted_by(|a, b| a.end.as_ref().is_some_and(|end| *end < b.start)));
        for (first, second) in (0..3).flat_map(|first| domain.map(|second| (first, second))) {
            let allows = |limit: Option<(Option<i64>, bool)>, side| {
                limit.is_none_or(|(limit, inclusive)| {
                    limit.is_some() && (second.cmp(&limit) == side || inclusive && second == limit)
                })
            };
            let within = |(low, high)| allows(low, Ordering::Greater) && allows(high, Ordering::Less);
            let mut key = key::pack([Datum::Int(first)]);
            key::push(&mut key, datum(second), order);
            key::push(&mut key, Datum::Null, Order::ASCENDING);
            let expected = first == 1 && second.is_some() && limits.into_iter().any(within);
            assert_eq!(ranges.iter().any(|range| range.contains(&key)), expected, "{bounds:?} {first} {second:?}");
        }
    }
}

#[test]
fn a_lookup_reads_each_key_once_and_stops_at_its_limit() {
    let source = Integers::below(10);
    let ranges = [int(3), int(8), Scalar::null(), int(8), int(1)].map(equal).to_vec();
    assert_eq!(source.run(&lookup(ranges, true, Some(3))), ["8", "8", "3"]);
    assert_eq!(source.visited.get(), 2);
}

#[test]
fn joins_of_every_kind() {
    let is_not_three = Scalar::compare(Comparison::NotEqual, Scalar::Column(1), int(3));
    let run = |kind| {
        Integers::below(0).run(&join(values(&[1, 2, 3]), kind, values(&[2, 2, 3, 4]), vec![is_not_three.clone()]))
    };
    assert_eq!(run(JoinKind::Left), ["1 _", "2 2", "2 2", "3 _"]);
    assert_eq!(run(JoinKind::Full), ["1 _", "2 2", "2 2", "3 _", "_ 3", "_ 4"]);
    assert_eq!(run(JoinKind::Semi), ["2"]);
    assert_eq!(run(JoinKind::Anti), ["1", "3"]);
    assert_eq!(Integers::below(1).run(&join(read(), JoinKind::Inner, read(), Vec::new())), ["0 0"; 4]);
}

#[test]
fn a_join_reads_its_right_side_only_if_needed_and_only_once() {
    let source = Integers::below(5);
    assert!(source.run(&join(values(&[]), JoinKind::Left, read(), Vec::new())).is_empty());
    assert_eq!(source.visited.get(), 0);
    let subquery = join(Plan::Values { rows: vec![vec![outer(0)]] }, JoinKind::Semi, read(), Vec::new());
    assert_eq!(source.run(&apply(values(&[4, 5, 0]), ApplyKind::Exists, subquery)), ["4 true", "5 false", "0 true"]);
    assert_eq!(source.visited.get(), 5);
}

#[test]
fn a_scalar_subquery_has_at_most_one_row() {
    let source = Integers::below(2);
    let plan = |limit| apply(values(&[1, 5]), ApplyKind::Scalar, lookup(vec![equal(outer(0))], false, limit));
    assert_eq!(source.run(&plan(Some(1))), ["1 1", "5 _"]);
    assert_eq!(source.run_within(0, &plan(None), &|| Ok(())).unwrap_err().code, SqlState::CARDINALITY_VIOLATION);
}

#[test]
fn a_let_sees_the_outer_rows_of_its_own_place() {
    let value = Plan::Values { rows: vec![vec![outer(0)]] };
    let body = apply(values(&[8]), ApplyKind::Cross, Plan::Local(LOCAL));
    let subquery = Plan::Let { id: LOCAL, value: value.into(), body: body.into() };
    assert_eq!(Integers::below(0).run(&apply(values(&[1, 2]), ApplyKind::Cross, subquery)), ["1 8 1", "2 8 2"]);
}

#[test]
fn an_inner_limit_does_not_swallow_the_stop_of_an_outer_one() {
    let inputs = vec![top(values(&[1, 2, 3]), None, Some(2), 0), endless()];
    for (limit, expected) in [(1, &["1"][..]), (2, &["1", "2"]), (4, &["1", "2", "7", "7"])] {
        assert_eq!(
            Integers::below(0).run(&top(Plan::Union { inputs: inputs.clone() }, None, Some(limit), 0)),
            expected
        );
    }
}

#[test]
fn a_sort_holds_only_what_its_limit_needs() {
    let source = Integers::below(5000);
    let run = |order, limit| source.run_within(32 << 10, &top(read(), Some(order), limit, 1), &|| Ok(()));
    assert_eq!(run(Order::DESCENDING, Some(4)).unwrap(), ["4999", "4998", "4998", "4997"]);
    assert_eq!(run(Order::ASCENDING, Some(2)).unwrap(), ["0", "1"]);
    let error = run(Order::ASCENDING, None).unwrap_err();
    assert!(error.code == SqlState::OUT_OF_MEMORY && error.hint.is_some());
}

#[test]
fn counts_are_summed_and_subtracted() {
    let source = Integers::below(3);
    let rest = Plan::Except { left: read().into(), right: values(&[0, 1, 1, 1]).into() };
    let count = |input: QueryPlan, group| Plan::Reduce {
        input: input.into(),
        group,
        aggregates: vec![Aggregate::count_rows()],
    };
    assert_eq!(source.run(&count(rest, vec![Scalar::Column(0)])), ["0 1", "2 2"]);
    assert_eq!(source.run(&count(values(&[]), Vec::new())), ["0"]);
}

#[test]
fn an_interrupt_ends_a_run_that_emits_nothing() {
    let canceled = Error::new(SqlState::QUERY_CANCELED, "canceled");
    let plan = top(endless(), None, None, i64::MAX);
    assert_eq!(Integers::below(0).run_within(1 << 10, &plan, &|| Err(canceled.clone())), Err(canceled));
}
