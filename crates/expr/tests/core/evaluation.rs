//! Folding and compiling change no result.

use fastrand::Rng;
use freshet_batch::{Batch, Columns, Rows, Selection};
use freshet_expr::{
    Bindings, CastContext, Comparison, Context, Env, Evaluator, Linear, OuterRow, Scalar, SortKey, cast, resolve,
};
use freshet_value::{Arena, Datum, Order, Result, Row, SqlState, TimeZone, Type, key, row, text};

use crate::{arithmetic, integer, small_datum};

fn number(random: &mut Rng, columns: usize, depth: u8) -> Scalar {
    let operand = |random: &mut Rng| number(random, columns, depth - 1);
    match random.u8(..if depth == 0 { 3 } else { 7 }) {
        0 => Scalar::literal(small_datum(random)),
        1 | 2 => Scalar::Column(random.usize(..columns)),
        3 => arithmetic("+", operand(random), operand(random)),
        4 => arithmetic("/", operand(random), operand(random)),
        5 => Scalar::Coalesce(vec![operand(random), operand(random)]),
        _ => Scalar::Case(vec![(predicate(random, columns, depth - 1), operand(random))], Box::new(operand(random))),
    }
}

fn predicate(random: &mut Rng, columns: usize, depth: u8) -> Scalar {
    let operand = |random: &mut Rng| number(random, columns, depth.saturating_sub(1));
    let term = |random: &mut Rng| predicate(random, columns, depth - 1);
    match random.u8(..if depth == 0 { 4 } else { 7 }) {
        0 => Scalar::compare(Comparison::LessOrEqual, operand(random), operand(random)),
        1 => operand(random).is_null(),
        2 => Scalar::is_not_distinct(operand(random), operand(random)),
        3 => Scalar::in_list(operand(random), (0..3).map(|_| Scalar::literal(small_datum(random))).collect()),
        4 => !term(random),
        5 => Scalar::And(vec![term(random), term(random)]),
        _ => Scalar::Or(vec![term(random), term(random)]),
    }
}

#[test]
fn folding_keeps_values_and_analyses_are_sound() {
    let (context, arena) = (Context::default(), Arena::new());
    let env = Env::new(&context, &arena);
    for seed in 0..3000 {
        let random = &mut Rng::with_seed(seed);
        let scalar = predicate(random, 2, 3);
        let mut folded = scalar.clone();
        folded.fold();
        let columns = [small_datum(random), small_datum(random)];
        let Ok(value) = scalar.eval(&columns, &env) else {
            assert!(scalar.can_fail(), "{scalar}");
            continue;
        };
        assert_eq!(folded.eval(&columns, &env), Ok(value), "{scalar} became {folded}");
        assert!(value.is_null() || !scalar.propagates_nulls(&|column| columns[column].is_null()), "{scalar}");
    }
}

/// What `linear` means: each map stands for its expression, and a filter that drops the row wins over a failure.
fn naive(linear: &Linear, input: &[Datum], env: &Env) -> Result<Option<Vec<u8>>> {
    let mut columns: Vec<Result<Datum>> = input.iter().copied().map(Ok).collect();
    let evaluate = |scalar: &Scalar, columns: &[Result<Datum>]| {
        let mut scalar = scalar.clone();
        scalar.fold();
        let mut failure = Ok(());
        scalar.visit(&mut |node| {
            failure = failure.clone().and(node.as_column().map_or(Ok(()), |at| columns[at].clone().map(drop)))
        });
        failure?;
        let values: Vec<_> = columns.iter().map(|column| column.clone().unwrap_or_default()).collect();
        scalar.eval(&values, env).map(|value| value.copy_into(env.arena))
    };
    for map in &linear.maps {
        columns.push(evaluate(map, &columns));
    }
    let verdicts: Vec<_> = linear.filters.iter().map(|filter| evaluate(filter, &columns)).collect();
    if verdicts.iter().flatten().any(|verdict| *verdict != Datum::Bool(true)) {
        return Ok(None);
    }
    verdicts.into_iter().try_for_each(|verdict| verdict.map(drop))?;
    Ok(Some(row::pack(linear.projection.iter().map(|&column| columns[column].clone()).collect::<Result<Vec<_>>>()?)))
}

#[test]
fn a_compiled_linear_agrees_with_naive_evaluation() {
    let (context, arena) = (Context::default(), Arena::new());
    let env = Env::new(&context, &arena);
    for seed in 0..3000 {
        let random = &mut Rng::with_seed(seed);
        let (input_arity, arity) = (random.usize(1..5), random.usize(5..8));
        let linear = Linear {
            input_arity,
            maps: (input_arity..arity).map(|columns| number(random, columns, 2)).collect(),
            filters: (0..random.u8(..3)).map(|_| predicate(random, arity, 1)).collect(),
            projection: (0..random.u8(..6)).map(|_| random.usize(..arity)).collect(),
        };
        // The row may be short of columns or have too many, and is cut in two anywhere.
        let mut input: Vec<_> =
            (0..random.usize(input_arity - 1..input_arity + 2)).map(|_| small_datum(random)).collect();
        let (left, right) = input.split_at(random.usize(..=input.len()));
        let (left, right) = (row::pack(left.to_vec()), row::pack(right.to_vec()));
        input.resize(input_arity, Datum::Null);

        let mut out = Vec::new();
        let kept = linear.compile(&context).apply_pair(&left, &right, &env, &mut out);
        assert!(kept == Ok(true) || out.is_empty(), "seed {seed}");
        assert_eq!(kept.map(|kept| kept.then_some(out)), naive(&linear, &input, &env), "seed {seed}");
    }
}

/// Each result or error in turn, with its diff.
fn on_batch(linear: &Linear, batch: Columns, context: &Context) -> Vec<(Result<Vec<u8>>, i64)> {
    let (evaluator, bindings, mut found) = (linear.compile(context), Bindings { context, outer: None }, Vec::new());
    let mut evaluation = evaluator.start(Batch::Columns(batch), bindings);
    while let Some(result) = evaluator.resume(&mut evaluation, bindings) {
        match result {
            Ok(batch) => found.extend(batch.into_rows().iter().map(|(row, diff)| (Ok(row.to_vec()), diff))),
            Err((error, diff)) => found.push((Err(error), diff)),
        }
    }
    found
}

#[test]
fn a_batch_gives_what_each_of_its_rows_would() {
    let (context, arena, mut by_column) = (Context::default(), Arena::new(), 0);
    let env = Env::new(&context, &arena);
    for seed in 0..5000 {
        let random = &mut Rng::with_seed(seed);
        let linear = Linear {
            input_arity: 3,
            maps: (3..5).map(|columns| number(random, columns, 3)).collect(),
            filters: (0..random.u8(..3)).map(|_| predicate(random, 5, 2)).collect(),
            projection: (0..random.u8(..4)).map(|_| random.usize(..5)).collect(),
        };
        let (mut rows, mut expected) = (Rows::new(), Vec::new());
        for diff in 1..random.i64(2..7) {
            let input = [(); 3].map(|()| small_datum(random));
            rows.push(&row::pack(input), diff);
            expected.extend(naive(&linear, &input, &env).transpose().map(|result| (result, diff)));
        }
        let (batch, bindings) = (Batch::Rows(rows).into_columns(), Bindings { context: &context, outer: None });
        by_column += linear.compile(&context).apply_columns(&batch, Selection::all(batch.len), bindings).iter().count();
        assert_eq!(on_batch(&linear, batch, &context), expected, "seed {seed}");
    }
    assert!(by_column > 3000, "only {by_column} batches were evaluated by column");
}

#[test]
fn kernels_agree_with_their_declarations_at_the_edges_of_each_type() {
    use Comparison::*;
    let samples = [
        (Type::Int2, "0|63|64|-1|181|182|32767|-32768"),
        (Type::Int4, "0|-1|46341|2147483647|-2147483648"),
        (Type::Int8, "0|-1|3037000500|9223372036854775807|-9223372036854775808"),
        (Type::Numeric(None), "0|1|1.00|-0.05|0.00001|0.000001|92233720368547758.07|1e19|1e40|NaN|Infinity"),
        (Type::Float8, "0|-0|1.5|1e-300|1e308|Infinity|NaN"),
        (Type::Date, "1995-03-15|2000-01-01|2100-01-01|infinity|-infinity"),
        (Type::Timestamp, "1995-03-15|2000-01-01 00:00:01|infinity|-infinity"),
        (Type::Text, "| |\t|a|a |ab|b|é|aba|%|a%|%a|%b%|a%a|%a%%b%|_%"),
        (Type::Char(None), "| |\t|a|a |a\t|b|é"),
    ];
    let (context, arena) = (Context::default(), Arena::new());
    let env = Env::new(&context, &arena);
    for (ty, texts) in samples {
        let values = texts.split('|').map(|it| text::parse(it, &ty, &context.zone, &arena).unwrap());
        let values: Vec<_> = values.chain([Datum::Null]).collect();
        for input in values.iter().flat_map(|a| values.iter().map(|b| [*a, *b])) {
            let check = |maps: Vec<_>, filters| {
                let linear = Linear { input_arity: 2, projection: (0..2 + maps.len()).collect(), maps, filters };
                let mut rows = Rows::new();
                rows.push(&row::pack(input), 1);
                // Text becomes a dictionary.
                let batch = Batch::Rows(rows).into_columns().select(&vec![0; 3].into());
                let expected = naive(&linear, &input, &env).transpose().map(|result| vec![(result, 1); 3]);
                assert_eq!(on_batch(&linear, batch, &context), expected.unwrap_or_default(), "{linear:?} {input:?}");
            };
            for other in [Scalar::Column(1), Scalar::literal(input[1])] {
                for comparison in [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual] {
                    let filter = Scalar::compare(comparison, Scalar::Column(0), other.clone());
                    let limit = Scalar::compare(LessOrEqual, Scalar::literal(values[1]), Scalar::Column(0));
                    check(Vec::new(), vec![filter.clone()]);
                    check(Vec::new(), vec![limit, filter]);
                }
                for operator in ["+", "-", "*", "/", "%", "~~", "!~~"]
                    .iter()
                    .flat_map(|it| resolve::operator(it, &[ty.clone(), ty.clone()]))
                {
                    let call = |left| Scalar::Call(operator.function.clone(), vec![left, other.clone()]);
                    let nested = (operator.result == ty).then(|| call(call(Scalar::Column(0))));
                    check(vec![call(Scalar::Column(0))], Vec::new());
                    check(nested.into_iter().collect(), Vec::new());
                }
            }
        }
    }
}

#[test]
fn keys_read_columns_parameters_and_outer_rows() {
    let context = Context { parameters: Row::from_iter([Datum::Int(10)]).into(), ..Context::default() };
    let (arena, outer) = (Arena::new(), row::pack([Datum::Null, Datum::Int(100)]));
    let far = OuterRow { row: &outer, parent: None };
    let env = Env { context: &context, arena: &arena, outer: Some(&OuterRow { row: &[], parent: Some(&far) }) };
    let sum = arithmetic("+", Scalar::Parameter(0), Scalar::Outer { level: 1, column: 1, ty: Type::Int4 });
    let keys = [Scalar::Column(1), sum].map(|value| SortKey { value, order: Order::ASCENDING });
    let mut out = Vec::new();
    Evaluator::for_keys(&keys, &context).apply(&row::pack([Datum::Null, Datum::Text("a")]), &env, &mut out).unwrap();
    assert_eq!(out, key::pack([Datum::Text("a"), Datum::Int(110)]));
}

#[test]
fn what_reads_the_zone_is_folded_only_in_a_context() {
    let instant =
        |text| cast(Scalar::literal(Datum::Text(text)), &Type::Unknown, &Type::TimestampTz, CastContext::Implicit);
    assert_eq!(instant("no time").unwrap_err().code, SqlState::INVALID_DATETIME_FORMAT);
    let mut midnight = instant("2000-01-01").unwrap();
    midnight.fold();
    assert_eq!(midnight.as_literal(), None);
    midnight.specialize(&Context { zone: TimeZone::parse("Europe/Paris").unwrap(), ..Context::default() });
    assert_eq!(midnight.as_literal(), Some(Datum::Timestamp(-3_600_000_000)));
}

#[test]
fn an_expression_survives_serialization_and_shows_as_sql() {
    let quotient = arithmetic("/", Scalar::Column(0), arithmetic("+", Scalar::Column(1), integer(2)));
    let scalar = Scalar::Or(vec![quotient.is_not_null(), Scalar::in_list(Scalar::Parameter(0), vec![integer(1)])]);
    assert_eq!(postcard::from_bytes::<Scalar>(&postcard::to_stdvec(&scalar).unwrap()).unwrap(), scalar);
    assert_eq!(scalar.display(&["a".to_owned()]).to_string(), "((a / (#1 + 2)) IS NOT NULL) OR ($1 IN (1))");
}

#[test]
fn a_date_is_compared_with_a_midnight_as_a_date() {
    let widened = cast(Scalar::Column(0), &Type::Date, &Type::Timestamp, CastContext::Implicit).unwrap();
    let folded = |micros| {
        let mut scalar = Scalar::compare(Comparison::Less, Scalar::literal(Datum::Timestamp(micros)), widened.clone());
        scalar.fold();
        scalar.to_string()
    };
    assert_eq!(folded(0), "#0 > '2000-01-01'");
    assert_eq!(folded(1_000_000), "'2000-01-01 00:00:01' < #0::timestamp without time zone");
}
