//! Runs the steps that turn a message's bytes into packed datums. Nothing is trusted of the bytes.

use freshet_value::{Arena, Array, Datum, Error, Jsonb, Result, TimeZone, Type, row, text};

use super::schema::{Kind, Schema};
use super::wire::{Input, invalid};
use crate::column::{assign, key_has_grown, max_expansion, too_large, within_field};
use crate::logical::{self, Logical};

/// Of a recursive value that the source has no column for.
const MAX_SKIPPED_DEPTH: usize = 1000;

/// Each reads one value of the writer's schema, if any, and appends one datum.
pub enum Step {
    /// A packed datum that takes no bytes: NULL, or a default.
    Constant(Vec<u8>),
    Plain(Wire),
    /// Given its meaning, and then the column's type.
    Converted(Wire, Option<Logical>, Option<Type>),
    /// A packed datum for each symbol.
    Enum(Vec<Vec<u8>>),
    Union(Vec<Step>),
    Array(Box<Step>),
    /// Gives `jsonb`, as its step must.
    Map(Box<Step>),
    Record(Record),
    /// Turns the step's value, which is of this type, into `jsonb`. NULL stays.
    Json(Box<Step>, Type),
    /// What the source has no place for. Messages that do not come this way are still read.
    Fail(Error),
}

/// How a scalar is encoded.
#[derive(Clone, Copy)]
pub enum Wire {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    Text,
    Fixed(usize),
    BigDecimal,
    VariableScaleDecimal,
}

pub struct Record {
    /// By name, in the writer's order.
    pub fields: Vec<(String, Action)>,
    /// For each of the reader's fields, which of those read it is. Empty if they are read in order.
    pub order: Vec<usize>,
    /// What it counts for against the limit on a message's values.
    pub cost: usize,
}

pub enum Action {
    Read(Step),
    /// A node of the writer's schema.
    Skip(usize),
    /// A field that only the writer's key has. It must be NULL, or this packed default.
    Expect(Step, Vec<u8>),
}

/// Memory that is kept from one message to the next.
#[derive(Default)]
pub struct Scratch {
    arena: Arena,
    members: Vec<u8>,
}

impl Scratch {
    /// `read` must take the whole of `datum`.
    pub fn run(
        &mut self,
        writer: &Schema,
        datum: &[u8],
        out: &mut Vec<u8>,
        read: impl FnOnce(&mut Run) -> Result<()>,
    ) -> Result<()> {
        self.arena.reset();
        let limit = max_expansion(datum);
        let mut run = Run { writer, input: Input(datum), fuel: limit, max_len: out.len() + limit, out, scratch: self };
        read(&mut run)?;
        if run.input.0.is_empty() { Ok(()) } else { Err(invalid("bytes follow the value")) }
    }
}

pub struct Run<'a> {
    writer: &'a Schema,
    input: Input<'a>,
    /// How many more values it may read or skip. Some take no bytes, so the input alone is no bound.
    fuel: usize,
    max_len: usize,
    out: &'a mut Vec<u8>,
    scratch: &'a mut Scratch,
}

impl Run<'_> {
    #[inline]
    pub fn value(&mut self, mut step: &Step) -> Result<()> {
        if let Step::Union(branches) = step {
            step = self.input.choice(branches)?;
        }
        match step {
            Step::Plain(wire) => row::push(self.out, wire.read(&mut self.input, &self.scratch.arena)?),
            Step::Constant(datum) => self.out.extend_from_slice(datum),
            _ => return self.uncommon(step),
        }
        Ok(())
    }

    fn uncommon(&mut self, step: &Step) -> Result<()> {
        let start = self.out.len();
        match step {
            Step::Union(_) | Step::Plain(_) | Step::Constant(_) => self.value(step)?,
            Step::Converted(wire, logical, column) => {
                let arena = &self.scratch.arena;
                let sent = wire.read(&mut self.input, arena)?;
                let value = logical.map_or(Ok(sent), |logical| logical.read(sent, arena))?;
                row::push(self.out, column.as_ref().map_or(Ok(value), |column| assign(value, column, arena))?);
            }
            Step::Enum(symbols) => self.out.extend_from_slice(self.input.choice(symbols)?),
            Step::Array(element) => {
                self.each_item(|run| run.value(element))?;
                self.replace(start, |members, _| Ok(Datum::Array(members)))?;
            }
            Step::Map(value) => {
                self.each_item(|run| run.value(&Step::Plain(Wire::Text)).and_then(|()| run.value(value)))?;
                self.replace(start, |members, arena| {
                    let mut members = members.iter();
                    let entry = || Some((members.next()?.as_str()?, members.next()?.as_jsonb().unwrap_or(Jsonb::NULL)));
                    Jsonb::object(std::iter::from_fn(entry), arena).map(Datum::Jsonb)
                })?;
            }
            Step::Record(record) => {
                self.fields(record)?;
                self.replace(start, |members, _| Ok(Datum::Record(members)))?;
            }
            Step::Json(step, ty) => {
                self.value(step)?;
                self.replace(start, |read, arena| match read.get(0).unwrap_or_default() {
                    Datum::Null => Ok(Datum::Null),
                    value => Jsonb::from_datum(value, ty, &TimeZone::UTC, arena).map(Datum::Jsonb),
                })?;
            }
            Step::Fail(error) => return Err(error.clone()),
        }
        if self.out.len() > self.max_len { Err(too_large()) } else { Ok(()) }
    }

    /// Appends a datum for each of the reader's fields.
    pub fn fields(&mut self, record: &Record) -> Result<()> {
        self.spend(record.cost)?;
        let start = self.out.len();
        for (name, action) in &record.fields {
            let outcome = match action {
                Action::Read(step) => self.value(step),
                Action::Skip(node) => self.skip(*node, 0),
                Action::Expect(step, default) => self.expect(step, default),
            };
            outcome.map_err(|error| within_field(name, error))?;
        }
        if !record.order.is_empty() {
            self.take_members(start);
            let mut members = row::iter(&self.scratch.members);
            let read = Vec::from_iter(std::iter::from_fn(|| members.next_raw()));
            record.order.iter().for_each(|place| self.out.extend_from_slice(read[*place]));
        }
        Ok(())
    }

    fn expect(&mut self, step: &Step, default: &[u8]) -> Result<()> {
        let start = self.out.len();
        self.value(step)?;
        self.take_members(start);
        if [row::ONE_NULL, default].contains(&&self.scratch.members[..]) { Ok(()) } else { Err(key_has_grown()) }
    }

    fn skip(&mut self, node: usize, depth: usize) -> Result<()> {
        self.spend(1)?;
        if depth > MAX_SKIPPED_DEPTH {
            return Err(invalid("a value is nested too deeply"));
        }
        let writer = self.writer;
        match &writer[node].kind {
            Kind::Null => Ok(()),
            Kind::Int | Kind::Long | Kind::Enum { .. } => self.input.long().map(drop),
            Kind::Boolean => self.input.fixed(1).map(drop),
            Kind::Float => self.input.fixed(4).map(drop),
            Kind::Double => self.input.fixed(8).map(drop),
            Kind::Fixed(size) => self.input.fixed(*size).map(drop),
            Kind::Bytes | Kind::String => self.input.bytes().map(drop),
            Kind::Array(items) => self.each_item(|run| run.skip(*items, depth + 1)),
            Kind::Map(values) => self.each_item(|run| run.input.bytes().and_then(|_| run.skip(*values, depth + 1))),
            Kind::Union(branches) => self.input.choice(branches).and_then(|branch| self.skip(*branch, depth + 1)),
            Kind::Record(fields) => fields.iter().try_for_each(|field| self.skip(field.node, depth + 1)),
        }
    }

    fn each_item(&mut self, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        while let count @ 1.. = self.input.block()? {
            self.spend(count)?;
            for _ in 0..count {
                read(self)?;
                self.scratch.arena.reset();
                if self.out.len() > self.max_len {
                    return Err(too_large());
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn spend(&mut self, values: usize) -> Result<()> {
        self.fuel = self.fuel.checked_sub(values).ok_or_else(too_large)?;
        Ok(())
    }

    /// Puts one datum in the place of those appended since `start`.
    fn replace(
        &mut self,
        start: usize,
        combine: impl for<'m> FnOnce(Array<'m>, &'m Arena) -> Result<Datum<'m>>,
    ) -> Result<()> {
        self.take_members(start);
        row::push(self.out, combine(Array::from_packed(&self.scratch.members), &self.scratch.arena)?);
        self.scratch.arena.reset();
        Ok(())
    }

    fn take_members(&mut self, start: usize) {
        self.scratch.members.clear();
        self.scratch.members.extend_from_slice(&self.out[start..]);
        self.out.truncate(start);
    }
}

impl Wire {
    #[inline(always)]
    fn read<'v, 'i: 'v>(self, input: &mut Input<'i>, arena: &'v Arena) -> Result<Datum<'v>> {
        Ok(match self {
            Self::Boolean => match input.array()? {
                [byte @ (0 | 1)] => Datum::Bool(byte == 1),
                _ => return Err(invalid("a boolean is neither 0 nor 1")),
            },
            Self::Int => Datum::Int(input.int()?),
            Self::Long => Datum::Int(input.long()?),
            Self::Float => Datum::Float(f32::from_le_bytes(input.array()?).into()),
            Self::Double => Datum::Float(f64::from_le_bytes(input.array()?)),
            Self::Bytes => Datum::Bytes(input.bytes()?),
            Self::Text => Datum::Text(text::from_utf8(input.bytes()?)?),
            Self::Fixed(size) => Datum::Bytes(input.fixed(size)?),
            Self::BigDecimal => {
                let mut inner = Input(input.bytes()?);
                logical::decimal(inner.bytes()?, inner.long()?, arena)?.into()
            }
            Self::VariableScaleDecimal => {
                let scale = input.int()?;
                logical::decimal(input.bytes()?, scale, arena)?.into()
            }
        })
    }
}
