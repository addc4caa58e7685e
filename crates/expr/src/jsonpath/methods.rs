//! The methods of a path, such as `.size()`.

use freshet_value::jsonpath::{Method, Step};
use freshet_value::{Jsonb, JsonbValue, Numeric, SqlState, TimeZone, Type, text};

use super::{Flow, Found, Item, Walk, misfit};

/// Between the ids of objects in different values.
const IDS_PER_BASE: i64 = 10_000_000_000;

impl<'a> Walk<'a> {
    pub(super) fn method(&mut self, item: Item<'a>, method: Method, rest: &[Step], found: &mut Found<'a>) -> Flow {
        let (arena, name) = (self.search.arena, method.name());
        let only_for = |what: &str| format!("jsonpath item method .{name}() can only be applied to {what}");
        let not_numeric = |message: String| misfit(SqlState::NON_NUMERIC_SQL_JSON_ITEM, message);
        let no_double =
            || not_numeric(format!("argument of jsonpath item method .{name}() is no finite double precision number"));
        let number = match (method, item.value()) {
            (Method::Type, _) => return self.next(Jsonb::string(type_name(item), arena), rest, found),
            (Method::KeyValue, Some(JsonbValue::Object(fields))) if let Item::Json(object) = item => {
                let id = self.base.1 * IDS_PER_BASE + offset_of(object, self.base.0) as i64;
                let id = Jsonb::number(id.into(), arena);
                for (key, value) in fields {
                    let pair =
                        Jsonb::object([("id", id), ("key", Jsonb::string(key, arena)), ("value", value)], arena)?;
                    self.next_id += 1;
                    self.based((pair, self.next_id - 1), pair, rest, found)?;
                }
                return Ok(());
            }
            (Method::KeyValue, _) => return Err(misfit(SqlState::SQL_JSON_OBJECT_NOT_FOUND, only_for("an object"))),
            (Method::Size, Some(JsonbValue::Array(elements))) => Numeric::from(elements.count() as i64),
            (Method::Size, _) if self.is_lax => Numeric::ONE,
            (Method::Size, _) => return self.missing(SqlState::SQL_JSON_ARRAY_NOT_FOUND, only_for("an array")),
            (Method::Abs, Some(JsonbValue::Number(number))) => number.abs(),
            (Method::Floor, Some(JsonbValue::Number(number))) => number.floor(arena)?,
            (Method::Ceiling, Some(JsonbValue::Number(number))) => number.ceil(arena)?,
            (Method::Double, Some(JsonbValue::Number(number))) => {
                number.to_f64().map(|_| number).map_err(|_| no_double())?
            }
            (Method::Double, Some(JsonbValue::String(digits))) => {
                let float = text::parse(digits, &Type::Float8, &TimeZone::UTC, arena).ok().and_then(|it| it.as_float());
                Numeric::from_f64(float.filter(|float| float.is_finite()).ok_or_else(no_double)?, arena)
            }
            (Method::Double, _) => return Err(not_numeric(only_for("a string or numeric value"))),
            _ => return Err(not_numeric(only_for("a numeric value"))),
        };
        self.next(Jsonb::number(number, arena), rest, found)
    }
}

fn type_name(item: Item) -> &'static str {
    match item {
        Item::Moment(moment) => moment.type_name(),
        Item::Json(value) => match value.value() {
            JsonbValue::Null => "null",
            JsonbValue::Bool(_) => "boolean",
            JsonbValue::Number(_) => "number",
            JsonbValue::String(_) => "string",
            JsonbValue::Array(_) => "array",
            JsonbValue::Object(_) => "object",
        },
    }
}

/// An object's id is the place that it would have in PostgreSQL's stored form of `whole`.
fn offset_of(object: Jsonb, whole: Jsonb) -> usize {
    let mut offset = 0;
    lay_out(whole, object, &mut offset);
    offset
}

/// Moves `offset` past `value`, or else to `sought`, and tells whether it did the latter. Containers and numbers start
/// at a multiple of four bytes, and a container has four for itself and for each key and value.
fn lay_out(value: Jsonb, sought: Jsonb, offset: &mut usize) -> bool {
    let start = offset.next_multiple_of(4);
    match value.value() {
        JsonbValue::Null | JsonbValue::Bool(_) => {}
        JsonbValue::String(text) => *offset += text.len(),
        JsonbValue::Number(number) => *offset = start + stored_size(number),
        JsonbValue::Object(_) if sought.encloses(value) => {
            *offset = start;
            return true;
        }
        JsonbValue::Object(mut fields) => {
            *offset = start + 4 + fields.clone().map(|(key, _)| 8 + key.len()).sum::<usize>();
            return fields.any(|(_, member)| lay_out(member, sought, offset));
        }
        JsonbValue::Array(mut elements) => {
            *offset = start + 4 + 4 * elements.clone().count();
            return elements.any(|member| lay_out(member, sought, offset));
        }
    }
    false
}

/// A header, and two bytes for each group of four digits from the point, but for zeros at either end.
fn stored_size(number: Numeric) -> usize {
    let digits = number.abs().to_string();
    let point = digits.find('.').unwrap_or(digits.len()) as i64;
    let group = |place: usize| (point - place as i64 - i64::from((place as i64) < point)).div_euclid(4);
    let is_significant = |digit: char| !matches!(digit, '0' | '.');
    let [first, last] = [digits.find(is_significant), digits.rfind(is_significant)].map(|place| place.map(group));
    let is_short = number.scale() < 64 && first.is_none_or(|weight| (-64..64).contains(&weight));
    (if is_short { 6 } else { 8 }) + first.zip(last).map_or(0, |(first, last)| 2 * (first - last + 1) as usize)
}
