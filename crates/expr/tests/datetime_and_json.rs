//! Calls of the date, time and JSON functions, with PostgreSQL's answers.

use std::ops::ControlFlow;

use freshet_expr::resolve::{self, Kind};
use freshet_expr::{CastContext, Context, Env, Scalar, TableCall, TableFunction, cast};
use freshet_value::{Arena, Datum, Result, TimeZone, Type, row, text};

/// Reads `type text`.
fn literal(argument: &str, env: &Env) -> Result<(Type, Scalar)> {
    let (name, input) = argument.split_once(' ').unwrap();
    let mut types = Type::scalars().flat_map(|ty| [ty.clone(), Type::array_of(ty)]);
    let ty = types.find(|ty| ty.catalog_name() == name).unwrap();
    let value = if input == "NULL" { Datum::Null } else { text::parse(input, &ty, &env.context.zone, env.arena)? };
    Ok((ty, Scalar::literal(value)))
}

fn show(value: Datum, ty: &Type, env: &Env) -> Option<String> {
    let shown = text::to_string(value, ty, &env.context.zone);
    (!value.is_null()).then(|| shown.replace('\n', "\\n").replace('\t', "\\t"))
}

fn answer(case: &str, env: &Env) -> Result<String> {
    let mut fields = case.split(" | ");
    let name = fields.next().unwrap();
    let (types, literals): (Vec<_>, Vec<_>) = fields.map(|argument| literal(argument, env)).collect::<Result<_>>()?;
    let convert = |wanted: &[Type]| -> Result<Vec<Scalar>> {
        let casts = literals.iter().zip(&types).zip(wanted);
        casts.map(|((literal, from), to)| cast(literal.clone(), from, to, CastContext::Implicit)).collect()
    };
    if resolve::kind(name) == Some(Kind::Table) {
        let found = resolve::table_function(name, &types)?;
        let calls = vec![TableCall { arguments: convert(&found.arguments)?, function: found.function }];
        let mut rows = Vec::new();
        TableFunction { calls, ordinality: false }.evaluate(&[], env, &mut |packed| {
            let value = match found.result {
                Type::Record(_) => Datum::Record(freshet_value::Array::from_packed(packed)),
                _ => row::iter(packed).next().unwrap(),
            };
            rows.push(show(value, &found.result, env).unwrap_or("NULL".into()));
            Ok(ControlFlow::Continue(()))
        })?;
        return Ok(format!("[{}]", rows.join("; ")));
    }
    let is_function = name.starts_with(char::is_alphabetic);
    let found = if is_function { resolve::function(name, &types)? } else { resolve::operator(name, &types)? };
    let call = Scalar::Call(found.function, convert(&found.arguments)?);
    let shown = show(call.eval(&[], env)?, &found.result, env);
    Ok(format!("{} {}", found.result, shown.map_or("NULL".into(), |shown| format!("[{shown}]"))))
}

fn check(table: &str) {
    let context = Context { zone: TimeZone::parse("America/New_York").unwrap(), ..Context::default() };
    let mut differences = Vec::new();
    for line in table.lines().filter(|line| !line.starts_with("# ")) {
        let (case, expected) = line.split_once(" => ").unwrap();
        let found = answer(case, &Env::new(&context, &Arena::new()));
        let found = found.unwrap_or_else(|error| format!("ERROR {} {error}", error.code));
        if found != expected {
            differences.push(format!("{line}\n    but found {found}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn dates_and_times() {
    check(include_str!("data/datetime.txt"));
}

#[test]
fn json() {
    check(include_str!("data/json.txt"));
}
