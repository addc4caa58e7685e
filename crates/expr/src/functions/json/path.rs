//! The functions and operators that take a `jsonpath`.

use freshet_value::{self as value, Datum, Error, JsonbValue, Result, SqlState, Type, datetime};

use crate::call::{Call, check_size, invalid_parameter, ok, set};
use crate::definition::Pattern::{self, *};
use crate::definition::{Definition, ScalarBody, Set, function, set_function};
use crate::jsonpath::{Outcome, Search};

const PATH: Pattern = Of(&Type::JsonPath);
const PARAMETERS: &[Pattern] = &[Jsonb, PATH, Jsonb, Bool];
const IN_ZONE: &str = "The same, with the session's time zone for `.datetime()` values that have none.";

const fn search(name: &'static str, result: Pattern, doc: &'static str, body: ScalarBody) -> Definition {
    function(name, PARAMETERS, result, doc, body).optional(2)
}

#[rustfmt::skip]
pub(crate) static FUNCTIONS: &[Definition] = &[
    function("@?", &[Jsonb, PATH], Bool, "Whether the path finds anything; NULL if the data does not fit it.", exists),
    function("@@", &[Jsonb, PATH], Bool, "What a path that is a condition gives; NULL if that is no boolean.", matches),
    set_function("jsonb_path_query", PARAMETERS, Jsonb,
        "What the path finds. `vars` is an object of its variables. With `silent`, data that does not fit is no error.",
        query).optional(2),
    set_function("jsonb_path_query_tz", PARAMETERS, Jsonb, IN_ZONE, query).optional(2).stable(),
    search("jsonb_path_query_array", Jsonb, "What the path finds, as an array.", array),
    search("jsonb_path_query_array_tz", Jsonb, IN_ZONE, array).stable(),
    search("jsonb_path_query_first", Jsonb, "The first that the path finds.", first),
    search("jsonb_path_query_first_tz", Jsonb, IN_ZONE, first).stable(),
    search("jsonb_path_exists", Bool, "Whether the path finds anything.", exists),
    search("jsonb_path_exists_tz", Bool, IN_ZONE, exists).stable(),
    search("jsonb_path_match", Bool, "What a path that is a condition gives.", matches),
    search("jsonb_path_match_tz", Bool, IN_ZONE, matches).stable(),
];

fn is_silent(call: &Call) -> bool {
    call.optional(3, Call::bool).unwrap_or(call.overload.definition.is_operator())
}

fn run<'a>(call: &Call<'a, '_>, wants_one: bool) -> Result<Outcome<'a>> {
    let variables = match call.optional(2, Call::jsonb) {
        Some(given) if !matches!(given.value(), JsonbValue::Object(_)) => {
            return Err(invalid_parameter("\"vars\" argument is not an object"));
        }
        None if !call.overload.definition.is_operator() => Some(value::Jsonb::object([], call.arena)?),
        given => given,
    };
    let zone = match call.overload.name().ends_with("_tz") {
        true => Some((call.zone(), datetime::split(call.zone().to_local(call.context.now)?).0)),
        false => None,
    };
    match (Search { target: call.jsonb(0), variables, zone, arena: call.arena }).run(call.text(1), wants_one)? {
        Outcome { error: Some(error), .. } if !is_silent(call) => Err(error),
        outcome => Ok(outcome),
    }
}

fn query<'a>(call: &Call<'a, '_>) -> Result<Set<'a>> {
    set(run(call, false)?.items.into_iter().map(Datum::Jsonb))
}

fn array<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let items = run(call, false)?.items;
    check_size(items.iter().map(|item| item.size()).sum())?;
    ok(value::Jsonb::array(items, call.arena)?)
}

fn first<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    ok(run(call, false)?.items.first().copied())
}

fn exists<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let Outcome { items, error } = run(call, true)?;
    ok(error.is_none().then_some(!items.is_empty()))
}

fn matches<'a>(call: &Call<'a, '_>) -> Result<Datum<'a>> {
    let items = run(call, false)?.items;
    match items.first().filter(|_| items.len() == 1).map(|only| only.value()) {
        Some(JsonbValue::Bool(holds)) => ok(holds),
        Some(JsonbValue::Null) => Ok(Datum::Null),
        _ if is_silent(call) => Ok(Datum::Null),
        _ => Err(Error::new(SqlState::SINGLETON_SQL_JSON_ITEM_REQUIRED, "single boolean result is expected")),
    }
}
