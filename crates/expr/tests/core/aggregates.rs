//! Accumulators are exact, and every way of computing an aggregate gives the same result.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use freshet_batch::{Batch, Rows, Selection};
use freshet_expr::{Accumulator, Aggregate, Bindings, Context, Env, Grouping, Groups, Scalar, SortKey, resolve};
use freshet_value::{Arena, Datum, Interval, Numeric, Order, SqlState, Type, row};

fn aggregate(name: &str, ty: &Type) -> Aggregate {
    Aggregate::new(resolve::aggregate(name, std::slice::from_ref(ty)).unwrap().function, vec![Scalar::Column(0)])
}

fn value(random: &mut Rng, ty: &Type) -> Datum<'static> {
    match (ty, random.u8(..12)) {
        (_, 0) => Datum::Null,
        (Type::Float8, 1) => Datum::Float(random.choice([f64::NAN, f64::INFINITY, f64::NEG_INFINITY]).unwrap()),
        (Type::Float8, _) => Datum::Float((random.f64() - 0.5) * 10f64.powi(random.i32(-40..40))),
        (Type::Numeric(_), 1) => Datum::Numeric(random.choice([Numeric::NAN, Numeric::INFINITY]).unwrap()),
        (Type::Numeric(_), _) => Datum::Numeric(Numeric::new(random.i64(-9..9) * 10, random.u8(..3))),
        (Type::Interval, _) => {
            Datum::Interval(Interval { months: random.i32(-9..9), days: 1, micros: random.i64(0..99) })
        }
        _ => Datum::Int(random.i64(..)),
    }
}

fn total(aggregate: &Aggregate, values: &[Datum]) -> Accumulator {
    let mut total = Accumulator::default();
    values.iter().for_each(|value| total.add(&aggregate.accumulator(*value).unwrap()));
    total
}

#[test]
fn values_that_are_taken_out_leave_no_trace() {
    for seed in 0..600 {
        let random = &mut Rng::with_seed(seed);
        let ty = random.choice([Type::Int8, Type::Float8, Type::Numeric(None), Type::Interval]).unwrap();
        let names = if ty == Type::Interval { &["count", "avg"][..] } else { &["count", "sum", "stddev"] };
        let aggregate = aggregate(random.choice(names).unwrap(), &ty);
        let values: Vec<_> = (0..8).map(|_| value(random, &ty)).collect();
        let (staying, leaving) = values.split_at(random.usize(..4));

        let mut all = total(&aggregate, &[leaving, staying, leaving].concat());
        let mut gone = total(&aggregate, leaving);
        gone.multiply(-2);
        all.add(&gone);
        assert_eq!(all, total(&aggregate, staying), "seed {seed}");
        assert_eq!(all.is_zero(), staying.iter().all(Datum::is_null), "seed {seed}");
    }
}

#[test]
fn a_float_sum_is_rounded_once() {
    let (sum, arena) = (aggregate("sum", &Type::Float8), Arena::new());
    let of = |values: &[f64]| {
        sum.finish(&total(&sum, &values.iter().copied().map(Datum::Float).collect::<Vec<_>>()), &arena)
    };
    assert_eq!(of(&[1e300, 0.1, -1e300]), Ok(Datum::Float(0.1)));
    assert_eq!(of(&[0.1; 10]), Ok(Datum::Float(1.0)));
    assert_eq!(of(&[5e-324, 5e-324]), Ok(Datum::Float(1e-323)));
    assert_eq!(of(&[-1.0, -f64::EPSILON / 2.0, -1e-300]), Ok(Datum::Float(-1.0 - f64::EPSILON)));
    assert_eq!(of(&[f64::MAX, f64::MAX]).unwrap_err().code, SqlState::NUMERIC_VALUE_OUT_OF_RANGE);
}

#[test]
fn groups_of_batches_agree_with_each_whole_group_in_any_order() {
    let (context, arena) = (Context::default(), Arena::new());
    let (env, bindings) = (Env::new(&context, &arena), Bindings { context: &context, outer: None });
    for seed in 0..1500 {
        let random = &mut Rng::with_seed(seed);
        let ty = random.choice([Type::Numeric(None), Type::Int4, Type::Float8]).unwrap();
        let mut aggregate =
            aggregate(random.choice(["count", "sum", "avg", "var_pop", "min", "max", "array_agg"]).unwrap(), &ty);
        aggregate.distinct = random.u8(..4) == 0;
        aggregate.filter = random.bool().then_some(Scalar::Column(1));
        aggregate.order.extend(random.bool().then_some(SortKey { value: Scalar::Column(0), order: Order::DESCENDING }));

        let grouping = Grouping::new(&[Scalar::Column(2)], std::slice::from_ref(&aggregate), &context);
        let (mut tables, mut groups) = ([Groups::new(&grouping), Groups::new(&grouping)], BTreeMap::new());
        for _ in 0..random.u8(..6) {
            let mut rows = Rows::new();
            for _ in 0..random.u8(1..4) {
                let key =
                    random.choice([Datum::Null, Datum::Float(0.0), Datum::Float(-0.0), Datum::Float(1.0)]).unwrap();
                let (columns, count) = ([value(random, &ty), Datum::Bool(random.u8(..4) > 0), key], random.i64(1..3));
                rows.push(&row::pack(columns), count);
                let (spelling, inputs) = groups.entry(key).or_insert((row::pack([key]), Vec::new()));
                *spelling = row::pack([key]).min(spelling.clone());
                let mut input = Vec::new();
                if aggregate.input(&columns, &env, &mut input).unwrap() {
                    inputs.push((&*arena.alloc_slice_copy(&input), count));
                }
            }
            let rows = Batch::Rows(rows).into_columns();
            let evaluated = grouping.evaluator.apply_columns(&rows, Selection::all(rows.len), bindings).unwrap();
            tables[random.usize(..2)].add(&evaluated, bindings).unwrap();
        }
        let [mut table, other] = tables;
        table.merge(other).unwrap();
        let table = table.finish().unwrap();
        let found = table.results(0..table.keys.len, bindings);
        let found = found.map(|rows| BTreeSet::from_iter(rows.to_rows().iter().map(|(row, _)| row.to_vec())));
        let whole = groups.into_values().map(|(spelling, mut inputs)| {
            random.shuffle(&mut inputs);
            aggregate.evaluate(&mut inputs, &env).map(|result| [spelling, row::pack([result])].concat())
        });
        assert_eq!(found, whole.collect(), "seed {seed}");
    }
}

#[test]
fn only_value_refuses_a_second_row() {
    let (context, arena, input) = (Context::default(), Arena::new(), row::pack([Datum::Int(7)]));
    let of =
        |count| Aggregate::only_value(Scalar::Column(0)).evaluate(&mut [(&input, count)], &Env::new(&context, &arena));
    assert_eq!(of(1), Ok(Datum::Int(7)));
    assert_eq!(of(2).unwrap_err().code, SqlState::CARDINALITY_VIOLATION);
}
