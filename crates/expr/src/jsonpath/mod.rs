//! Follows a path through a `jsonb`. Each item that a step finds goes through the later steps before the next is sought.

mod methods;
mod moment;
mod predicate;

use std::cell::RefCell;
use std::rc::Rc;

use freshet_value::jsonpath::{JsonPath, LAST_LEVEL, Method, Node, Step};
use freshet_value::{Arena, Error, Jsonb, JsonbValue, Numeric, Result, SqlState, TimeZone, allowance};

use self::moment::Moment;
use crate::call::check_size;

/// How many parsed paths each thread keeps.
const CACHE_SIZE: usize = 16;

fn parsed(text: &str) -> Result<Rc<JsonPath>> {
    thread_local! {
        static CACHE: RefCell<Vec<(String, Rc<JsonPath>)>> = const { RefCell::new(Vec::new()) };
    }
    if let Some(path) = CACHE.with_borrow(|cache| cache.iter().find(|it| it.0 == text).map(|it| it.1.clone())) {
        return Ok(path);
    }
    let path = Rc::new(JsonPath::parse(text)?);
    CACHE.with_borrow_mut(|cache| {
        cache.truncate(CACHE_SIZE - 1);
        cache.insert(0, (text.into(), path.clone()));
    });
    Ok(path)
}

pub(crate) struct Search<'a> {
    pub target: Jsonb<'a>,
    /// An object. Without one, every variable is null.
    pub variables: Option<Jsonb<'a>>,
    /// A zone and today's date in it, for comparing times that have an offset with those that have none.
    pub zone: Option<(&'a TimeZone, i64)>,
    pub arena: &'a Arena,
}

/// What was found, up to the first error in the data, if there was one.
pub(crate) struct Outcome<'a> {
    pub items: Vec<Jsonb<'a>>,
    pub error: Option<Error>,
}

impl<'a> Search<'a> {
    /// With `wants_one`, a lax path stops at its first item.
    pub fn run(self, path: &str, wants_one: bool) -> Result<Outcome<'a>> {
        let (path, target, arena) = (parsed(path)?, self.target, self.arena);
        let mut walk = Walk {
            is_lax: !path.is_strict,
            forgives: !path.is_strict,
            current: Item::Json(target),
            last: 0,
            base: (target, 0),
            next_id: 1 + i64::from(self.variables.is_some()),
            search: self,
        };
        let mut found = Found { items: Vec::new(), wants_one: wants_one && walk.is_lax };
        let error = match walk.node(&path.root, &[], &mut found) {
            Ok(()) | Err(Stop::Enough) => None,
            Err(Stop::Data(error)) => Some(error),
            Err(Stop::Fatal(error)) => return Err(error),
        };
        let items = found.items.into_iter().map(|item| match item {
            Item::Json(value) => Ok(value),
            Item::Moment(moment) => moment.to_json(arena),
        });
        Ok(Outcome { items: items.collect::<Result<_>>()?, error })
    }
}

#[derive(Clone, Copy)]
enum Item<'a> {
    Json(Jsonb<'a>),
    Moment(Moment),
}

impl<'a> Item<'a> {
    fn value(self) -> Option<JsonbValue<'a>> {
        if let Self::Json(value) = self { Some(value.value()) } else { None }
    }

    fn number(self) -> Option<Numeric<'a>> {
        if let JsonbValue::Number(number) = self.value()? { Some(number) } else { None }
    }

    fn string(self) -> Option<&'a str> {
        if let Self::Json(value) = self { value.as_str() } else { None }
    }
}

enum Stop {
    /// The one item that was wanted is there.
    Enough,
    /// The data does not fit the path. A predicate makes that unknown, and `silent` hides it.
    Data(Error),
    Fatal(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

type Flow<T = ()> = Result<T, Stop>;

fn misfit(code: SqlState, message: impl Into<String>) -> Stop {
    Stop::Data(Error::new(code, message))
}

#[derive(Default)]
struct Found<'a> {
    items: Vec<Item<'a>>,
    wants_one: bool,
}

struct Walk<'a> {
    search: Search<'a>,
    is_lax: bool,
    /// Whether what is missing is passed over: in a lax path, and after `.**`.
    forgives: bool,
    /// What `@` and `last` stand for.
    current: Item<'a>,
    last: i64,
    /// The value from which `.keyvalue()` counts its ids, and that value's own number.
    base: (Jsonb<'a>, i64),
    next_id: i64,
}

impl<'a> Walk<'a> {
    /// Gives each item of `node` to `steps`.
    fn node(&mut self, node: &Node, steps: &[Step], found: &mut Found<'a>) -> Flow {
        let arena = self.search.arena;
        let value = match node {
            Node::Chain(head, steps) => return self.node(head, steps, found),
            Node::Current => return self.steps(self.current, steps, found),
            Node::Root => return self.based((self.search.target, 0), self.search.target, steps, found),
            Node::Variable(name) => {
                let Some(variables) = self.search.variables else { return self.next(Jsonb::NULL, steps, found) };
                let value = if let JsonbValue::Object(fields) = variables.value() { fields.get(name) } else { None };
                let missing =
                    || Error::new(SqlState::UNDEFINED_OBJECT, format!("could not find jsonpath variable \"{name}\""));
                return self.based((variables, 1), value.ok_or_else(missing)?, steps, found);
            }
            Node::Sign(sign, operand) => return self.signed(sign, operand, steps, found),
            Node::Last => Jsonb::number(self.last.into(), arena),
            Node::Null => Jsonb::NULL,
            Node::Bool(value) => Jsonb::boolean(*value, arena),
            Node::Number(digits) => Jsonb::number(Numeric::parse(digits, arena)?, arena),
            Node::String(content) => Jsonb::string(content, arena),
            Node::Arithmetic(symbol, sides) => Jsonb::number(self.arithmetic(symbol, sides)?, arena),
            Node::Predicate(predicate) => self.test(predicate)?.map_or(Jsonb::NULL, |it| Jsonb::boolean(it, arena)),
        };
        self.next(value, steps, found)
    }

    fn based(&mut self, base: (Jsonb<'a>, i64), value: Jsonb<'a>, steps: &[Step], found: &mut Found<'a>) -> Flow {
        let outer = std::mem::replace(&mut self.base, base);
        let flow = self.next(value, steps, found);
        self.base = outer;
        flow
    }

    fn items(&mut self, node: &Node) -> Flow<Vec<Item<'a>>> {
        let mut found = Found::default();
        self.node(node, &[], &mut found).map(|()| found.items)
    }

    /// The items of `node`. In a lax path, an array among them gives its elements.
    fn operands(&mut self, node: &Node) -> Flow<Vec<Item<'a>>> {
        let mut opened = Vec::new();
        for item in self.items(node)? {
            match item.value() {
                Some(JsonbValue::Array(elements)) if self.is_lax => opened.extend(elements.map(Item::Json)),
                _ => opened.push(item),
            }
            check_size(size_of_val(&opened[..]))?;
        }
        Ok(opened)
    }

    fn arithmetic(&mut self, symbol: &str, [left, right]: &[Node; 2]) -> Flow<Numeric<'a>> {
        let single = |items: Vec<Item<'a>>, side| {
            only_number(&items).ok_or_else(|| {
                let message = format!("{side} operand of jsonpath operator {symbol} is not a single numeric value");
                misfit(SqlState::SINGLETON_SQL_JSON_ITEM_REQUIRED, message)
            })
        };
        let (left, right) = (self.operands(left)?, self.operands(right)?);
        let operation = match symbol {
            "+" => Numeric::add,
            "-" => Numeric::sub,
            "*" => Numeric::mul,
            "/" => Numeric::div,
            _ => Numeric::rem,
        };
        operation(single(left, "left")?, single(right, "right")?, self.search.arena).map_err(Stop::Data)
    }

    fn signed(&mut self, sign: &str, operand: &Node, steps: &[Step], found: &mut Found<'a>) -> Flow {
        for item in self.operands(operand)? {
            match item.number() {
                Some(it) => {
                    self.next(Jsonb::number(if sign == "-" { -it } else { it }, self.search.arena), steps, found)?
                }
                None if found.wants_one && steps.is_empty() => {}
                None => {
                    let message = format!("operand of unary jsonpath operator {sign} is not a numeric value");
                    return Err(misfit(SqlState::SQL_JSON_NUMBER_NOT_FOUND, message));
                }
            }
        }
        Ok(())
    }

    fn next(&mut self, value: Jsonb<'a>, steps: &[Step], found: &mut Found<'a>) -> Flow {
        self.steps(Item::Json(value), steps, found)
    }

    fn steps(&mut self, item: Item<'a>, steps: &[Step], found: &mut Found<'a>) -> Flow {
        let Some((step, rest)) = steps.split_first() else {
            found.items.push(item);
            check_size(size_of_val(&found.items[..]))?;
            return if found.wants_one { Err(Stop::Enough) } else { Ok(()) };
        };
        let takes_arrays = matches!(
            step,
            Step::AnyElement | Step::Elements(_) | Step::Descend(..) | Step::Method(Method::Type | Method::Size)
        );
        match item.value() {
            Some(JsonbValue::Array(mut elements)) if self.is_lax && !takes_arrays => {
                elements.try_for_each(|element| self.step(Item::Json(element), step, rest, found))
            }
            _ => self.step(item, step, rest, found),
        }
    }

    /// What a step finds where the data has another shape.
    fn missing(&self, code: SqlState, message: impl std::fmt::Display) -> Flow {
        if self.forgives { Ok(()) } else { Err(misfit(code, message.to_string())) }
    }

    fn step(&mut self, item: Item<'a>, step: &Step, rest: &[Step], found: &mut Found<'a>) -> Flow {
        const WORK_OF_STEP: usize = 64;
        allowance::spend(WORK_OF_STEP)?;
        allowance::check_bytes(self.search.arena.allocated_bytes())?;
        let only_for =
            |accessor: &str, kind: &str| format!("jsonpath {accessor} accessor can only be applied to an {kind}");
        match (step, item.value()) {
            (Step::Key(key), Some(JsonbValue::Object(fields))) => match fields.get(key) {
                Some(value) => self.next(value, rest, found),
                None => self.missing(
                    SqlState::SQL_JSON_MEMBER_NOT_FOUND,
                    format_args!("JSON object does not contain key \"{key}\""),
                ),
            },
            (Step::Key(_), _) => self.missing(SqlState::SQL_JSON_MEMBER_NOT_FOUND, only_for("member", "object")),
            (Step::AnyKey, Some(JsonbValue::Object(mut fields))) => {
                fields.try_for_each(|(_, value)| self.next(value, rest, found))
            }
            (Step::AnyKey, _) => {
                self.missing(SqlState::SQL_JSON_OBJECT_NOT_FOUND, only_for("wildcard member", "object"))
            }
            (Step::AnyElement, Some(JsonbValue::Array(mut elements))) => {
                elements.try_for_each(|element| self.next(element, rest, found))
            }
            (Step::AnyElement, _) if self.is_lax => self.steps(item, rest, found),
            (Step::AnyElement, _) => {
                self.missing(SqlState::SQL_JSON_ARRAY_NOT_FOUND, only_for("wildcard array", "array"))
            }
            (Step::Elements(subscripts), value) => {
                let elements: Vec<_> = match value {
                    Some(JsonbValue::Array(elements)) => elements.map(Item::Json).collect(),
                    _ if self.is_lax => vec![item],
                    _ => return self.missing(SqlState::SQL_JSON_ARRAY_NOT_FOUND, only_for("array", "array")),
                };
                let outer = std::mem::replace(&mut self.last, elements.len() as i64 - 1);
                let flow =
                    subscripts.iter().try_for_each(|subscript| self.subscript(&elements, subscript, rest, found));
                self.last = outer;
                flow
            }
            (Step::Descend(first, last), _) => {
                let outer = std::mem::replace(&mut self.forgives, true);
                let flow = self.descend(item, [*first, *last], rest, found);
                self.forgives = outer;
                flow
            }
            (Step::Filter(condition), _) => {
                let outer = std::mem::replace(&mut self.current, item);
                let holds = self.test(condition);
                self.current = outer;
                if holds? == Some(true) { self.steps(item, rest, found) } else { Ok(()) }
            }
            (Step::Method(method), _) => self.method(item, *method, rest, found),
            (Step::Datetime(template), _) => {
                self.steps(Item::Moment(Moment::read(item.string(), template.as_deref())?), rest, found)
            }
        }
    }

    fn subscript(
        &mut self,
        elements: &[Item<'a>],
        (first, last): &(Node, Option<Node>),
        rest: &[Step],
        found: &mut Found<'a>,
    ) -> Flow {
        let (first, length) = (self.index(first)?, elements.len() as i64);
        let last = last.as_ref().map_or(Ok(first), |last| self.index(last))?;
        if first < 0 || first > last || last >= length {
            self.missing(SqlState::INVALID_SQL_JSON_SUBSCRIPT, "jsonpath array subscript is out of bounds")?;
        }
        (first.max(0)..=last.min(length - 1)).try_for_each(|index| self.steps(elements[index as usize], rest, found))
    }

    fn index(&mut self, node: &Node) -> Flow<i64> {
        let invalid =
            |problem| misfit(SqlState::INVALID_SQL_JSON_SUBSCRIPT, format!("jsonpath array subscript is {problem}"));
        let number = only_number(&self.items(node)?).ok_or_else(|| invalid("not a single numeric value"))?;
        let index = number.trunc(0, self.search.arena)?.to_i64().filter(|index| i32::try_from(*index).is_ok());
        index.ok_or_else(|| invalid("out of integer range"))
    }

    /// Parents come before their children. From the last level to the last are the leaves.
    fn descend(&mut self, top: Item<'a>, [first, last]: [u32; 2], rest: &[Step], found: &mut Found<'a>) -> Flow {
        let mut waiting = vec![(top, 0)];
        while let Some((item, level)) = waiting.pop() {
            let (start, mut is_leaf) = (waiting.len(), false);
            match item.value() {
                Some(JsonbValue::Array(_) | JsonbValue::Object(_)) if level == last => {}
                Some(JsonbValue::Array(elements)) => waiting.extend(elements.map(|it| (Item::Json(it), level + 1))),
                Some(JsonbValue::Object(fields)) => waiting.extend(fields.map(|it| (Item::Json(it.1), level + 1))),
                _ => is_leaf = level > 0,
            }
            waiting[start..].reverse();
            if level >= first || is_leaf && [first, last] == [LAST_LEVEL; 2] {
                self.steps(item, rest, found)?;
            }
        }
        Ok(())
    }
}

fn only_number<'a>(items: &[Item<'a>]) -> Option<Numeric<'a>> {
    if let [only] = items { only.number() } else { None }
}
