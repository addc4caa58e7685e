//! Schema resolution: the steps that read a writer's values as the reader's.
//!
//! Whatever the specification resolves is resolved as it says. But it expects the reader to be the newer, and a source
//! outlives its topic's schemas. So the changes that a registry allows are also read backwards: a removed field is
//! NULL, the writer's aliases count, a new symbol or branch is kept, and a widened number is taken if it fits.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;

use freshet_value::{Datum, Error, Result, Type, row};

use super::decode::{Action, Record, Scratch, Step, Wire};
use super::schema::{Field, Kind, Node, Schema};
use super::shape::{Shape, plain_type};
use super::{defaults, not_an_event};
use crate::column::{cannot_read, is_assignable, key_has_grown};
use crate::logical::Logical;
use crate::{debezium, malformed};

/// Bounds the time and the memory of a resolution, in which the branches of unions multiply.
const MAX_WORK: usize = 32 << 20;
const STEP_WORK: usize = 128;

#[derive(Clone, Copy)]
struct Context {
    /// The value identifies a row, so no two may be read as one.
    is_key: bool,
    /// The value becomes JSON, which repeats the names of fields.
    in_json: bool,
}

pub struct Resolver<'w> {
    writer: &'w Schema,
    context: Context,
    work: usize,
    work_on_defaults: usize,
}

/// How well a branch of the reader's union suits a writer's value. The least is taken.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Same,
    /// An alias, or another logical type.
    Related,
    OtherNamespace,
    Promoted,
}

impl<'w> Resolver<'w> {
    pub fn new(writer: &'w Schema, is_key: bool) -> Self {
        Self { writer, context: Context { is_key, in_json: false }, work: 0, work_on_defaults: 0 }
    }

    /// Reads a change event as the record `(after, source, op)`. Its `source` has the fields that order events.
    pub fn event(&mut self, row: &Shape) -> Result<Step> {
        let writer = self.writer;
        if !writer[writer.root].fields().iter().any(|field| field.name == "after") {
            return Err(not_an_event());
        }
        self.pick(writer.root, &["after", "source", "op"], |resolver, name, node| match name {
            "after" => resolver.step(node, row),
            "source" => resolver.pick(node, &debezium::ORDER_FIELDS, |resolver, _, node| resolver.as_written(node)),
            _ => resolver.as_written(node),
        })
    }

    /// Reads some fields of a record, which may be optional, and skips the others.
    fn pick(
        &mut self,
        node: usize,
        names: &[&str],
        read: impl Fn(&mut Self, &str, usize) -> Result<Step>,
    ) -> Result<Step> {
        let writer = self.writer;
        let mut of_record = |node: usize| {
            let Kind::Record(fields) = &writer[node].kind else { return self.as_written(node) };
            let mut actions = Vec::new();
            for field in fields {
                self.spend(STEP_WORK + field.name.len())?;
                let place = names.iter().position(|name| *name == field.name);
                let step = place.map(|_| read(self, &field.name, field.node)).transpose()?;
                actions.push((place, field.name.clone(), step.map_or(Action::Skip(field.node), Action::Read)));
            }
            self.in_order(actions, names, |_, _| Ok(null()))
        };
        match &writer[node].kind {
            Kind::Union(branches) => branches.iter().map(|it| of_record(*it)).collect::<Result<_>>().map(Step::Union),
            _ => of_record(node),
        }
    }

    fn as_written(&mut self, node: usize) -> Result<Step> {
        self.step(node, &Shape::of(self.writer, node)?)
    }

    /// An error is for the schemas as a whole. Types that do not match give a step that fails.
    pub fn step(&mut self, node: usize, reader: &Shape) -> Result<Step> {
        self.spend(STEP_WORK)?;
        let written = &self.writer[node];
        let is_plain = written.logical.is_none() && reader.node.logical.is_none();
        Ok(match (&written.kind, &reader.node.kind, &reader.parts[..]) {
            (Kind::Null, ..) => null(),
            (Kind::Union(branches), ..) => {
                Step::Union(branches.iter().map(|branch| self.step(*branch, reader)).collect::<Result<_>>()?)
            }
            (_, Kind::Union(_), [only]) => self.step(node, only)?,
            (_, Kind::Union(_), branches) => self.branch(node, branches)?,
            (Kind::Array(items), Kind::Array(_), [element]) if reader.ty == Type::Jsonb => Step::Json(
                Box::new(Step::Array(Box::new(self.json(*items, element)?))),
                Type::Array(Type::Jsonb.into()),
            ),
            (Kind::Array(items), Kind::Array(_), [element]) => Step::Array(Box::new(self.step(*items, element)?)),
            (Kind::Map(values), Kind::Map(_), [value]) => Step::Map(Box::new(self.json(*values, value)?)),
            (Kind::Record(fields), Kind::Record(_), _) if is_plain && self.likeness(written, reader)?.is_some() => {
                self.record(fields, reader)?
            }
            (Kind::Enum { symbols, .. }, Kind::Enum { .. } | Kind::String, _) if is_plain => {
                self.symbols(symbols, &reader.node.kind)?
            }
            _ => self.scalar(written, reader).unwrap_or_else(|| Step::Fail(mismatch(written, reader))),
        })
    }

    /// The reader's union is `jsonb`, which can also hold a branch that it does not have.
    fn branch(&mut self, node: usize, branches: &[Shape]) -> Result<Step> {
        let mut matches = Vec::new();
        for branch in branches {
            matches.extend(self.likeness(&self.writer[node], branch)?.map(|likeness| (likeness, branch)));
        }
        if let Some((_, branch)) = matches.into_iter().min_by(|a, b| a.0.cmp(&b.0)) {
            return self.json(node, branch);
        }
        match self.own_shape(node)? {
            Ok(own) => self.json(node, &own),
            Err(error) => Ok(Step::Fail(error)),
        }
    }

    /// Or why the writer's node has none.
    fn own_shape(&mut self, node: usize) -> Result<Result<Shape<'w>>> {
        let shape = Shape::of(self.writer, node);
        // A failure has been the most work.
        self.spend(if shape.is_ok() { 0 } else { MAX_WORK / 256 })?;
        Ok(shape)
    }

    fn json(&mut self, node: usize, reader: &Shape) -> Result<Step> {
        let outer = self.context;
        self.context.in_json = true;
        let step = self.step(node, reader)?;
        self.context = outer;
        if reader.ty == Type::Jsonb {
            return Ok(step);
        }
        self.spend(type_size(&reader.ty))?;
        Ok(Step::Json(Box::new(step), reader.ty.clone()))
    }

    fn likeness(&mut self, written: &Node, reader: &Shape) -> Result<Option<Likeness>> {
        let read = reader.node;
        self.spend(1 + written.names.len() * read.names.len())?;
        let pairs = || written.names.iter().flat_map(|a| read.names.iter().map(move |b| (a, b)));
        let is_alike = || written.logical.is_none() || read.logical.is_none() || self.scalar(written, reader).is_some();
        Ok(match (&written.kind, &read.kind) {
            (Kind::Int, Kind::Long | Kind::Float | Kind::Double)
            | (Kind::Long, Kind::Float | Kind::Double)
            | (Kind::Float, Kind::Double)
            | (Kind::String, Kind::Bytes)
            | (Kind::Bytes, Kind::String) => self.scalar(written, reader).map(|_| Likeness::Promoted),
            (a, b) if discriminant(a) != discriminant(b) || !is_alike() => None,
            _ if written.names.first() == read.names.first() && written.logical == read.logical => Some(Likeness::Same),
            _ if written.names.is_empty() || pairs().any(|(a, b)| a == b) => Some(Likeness::Related),
            _ => pairs().any(|(a, b)| a.rsplit('.').next() == b.rsplit('.').next()).then_some(Likeness::OtherNamespace),
        })
    }

    fn record(&mut self, written: &[Field], reader: &Shape) -> Result<Step> {
        let wanted = reader.node.fields();
        let names = |field: &Field| field.aliases.iter().chain([&field.name]).map(|it| 16 + it.len()).sum::<usize>();
        self.spend(written.iter().chain(wanted).map(|field| STEP_WORK + names(field)).sum())?;
        let mut actions = Vec::new();
        for (field, place) in written.iter().zip(match_fields(written, wanted)) {
            let action = match place {
                Some(place) => Action::Read(self.step(field.node, &reader.parts[place])?),
                None if self.context.is_key => self.new_in_key(field)?,
                None => Action::Skip(field.node),
            };
            actions.push((place, field.name.clone(), action));
        }
        let names = Vec::from_iter(wanted.iter().map(|field| field.name.as_str()));
        self.in_order(actions, &names, |resolver, place| {
            Ok(match resolver.default(&wanted[place], &reader.parts[place])? {
                Some(default) => Step::Constant(default),
                None if resolver.context.is_key => Step::Fail(malformed("the message's key does not have it")),
                None => null(),
            })
        })
    }

    fn new_in_key(&mut self, field: &Field) -> Result<Action> {
        let Ok(own) = self.own_shape(field.node)? else {
            return Ok(Action::Expect(Step::Fail(key_has_grown()), Vec::new()));
        };
        Ok(Action::Expect(self.step(field.node, &own)?, self.default(field, &own)?.unwrap_or_default()))
    }

    /// `written` has the writer's fields, each with its place among the reader's `names`. `absent` gives the others.
    fn in_order(
        &mut self,
        written: Vec<(Option<usize>, String, Action)>,
        names: &[&str],
        absent: impl Fn(&mut Self, usize) -> Result<Step>,
    ) -> Result<Step> {
        let present: HashSet<usize> = written.iter().filter_map(|(place, ..)| *place).collect();
        let mut missing = (0..names.len()).filter(|place| !present.contains(place)).peekable();
        let (mut fields, mut places) = (Vec::new(), Vec::new());
        // Each goes where it spares a reordering.
        for next in written.into_iter().map(Some).chain([None]) {
            let bound = next.as_ref().map_or(Some(usize::MAX), |(place, ..)| *place);
            while let Some(place) = missing.next_if(|place| Some(*place) < bound) {
                fields.push((names[place].into(), Action::Read(absent(self, place)?)));
                places.push(place);
            }
            if let Some((place, name, action)) = next {
                fields.push((name, action));
                places.extend(place);
            }
        }
        let mut order = if places.is_sorted() { Vec::new() } else { Vec::from_iter(0..places.len()) };
        order.sort_by_key(|read| places[*read]);
        let repeated = if self.context.in_json { names.iter().map(|name| name.len()).sum() } else { 0 };
        Ok(Step::Record(Record { cost: fields.len() + repeated, fields, order }))
    }

    /// As a packed datum. One that is not of its field's type counts as none.
    fn default(&mut self, field: &Field, shape: &Shape) -> Result<Option<Vec<u8>>> {
        let Some(json) = &field.default else { return Ok(None) };
        let encoded = defaults::encode(shape.schema, shape.node, json, &mut self.work_on_defaults);
        if defaults::is_too_much(self.work_on_defaults) {
            return Err(too_complex());
        }
        let Some(encoded) = encoded else { return Ok(None) };
        let mut own = Resolver { work: self.work, ..Resolver::new(shape.schema, false) };
        let (step, mut packed) = (own.step(field.node, shape)?, Vec::new());
        let outcome = Scratch::default().run(shape.schema, &encoded, &mut packed, |run| run.value(&step));
        self.work = own.work;
        self.spend(packed.len())?;
        Ok(outcome.ok().map(|()| packed))
    }

    fn symbols(&mut self, written: &[String], reader: &Kind) -> Result<Step> {
        let (known, default) = match reader {
            Kind::Enum { symbols, default: Some(default) } if !self.context.is_key => (&symbols[..], Some(default)),
            _ => (&[][..], None),
        };
        let default_size = default.map_or(0, String::len);
        self.spend(written.iter().chain(known).map(|symbol| 32 + symbol.len() + default_size).sum())?;
        let known: HashSet<_> = known.iter().collect();
        let read = |symbol| row::pack([Datum::Text(default.filter(|_| !known.contains(symbol)).unwrap_or(symbol))]);
        Ok(Step::Enum(written.iter().map(read).collect()))
    }

    /// A value means what the writer's logical type says, or else the reader's. A reader with none takes it as sent.
    fn scalar(&self, written: &Node, reader: &Shape) -> Option<Step> {
        let read = reader.node;
        let logical = match (written.logical, read.logical) {
            (Some(own), Some(_)) => Some(own),
            (None, Some(ours)) => Some(ours).filter(|ours| self.writer.can_carry(written, *ours)),
            (Some(own), None) if own.ty() == Type::Numeric(None) && reader.ty != Type::Bytea => Some(own),
            (_, None) => None,
        };
        let (wire, sent) = match (&written.kind, logical) {
            (_, Some(Logical::BigDecimal)) => (Wire::BigDecimal, Type::Unknown),
            (_, Some(Logical::VariableScaleDecimal)) => (Wire::VariableScaleDecimal, Type::Unknown),
            (Kind::Bytes, None) if reader.ty == Type::Text => (Wire::Text, Type::Text),
            (Kind::String, None) if reader.ty == Type::Bytea => (Wire::Bytes, Type::Bytea),
            (kind, _) => (wire(kind)?, plain_type(kind)),
        };
        let sent = logical.map_or(sent, Logical::ty);
        let column = Some(&reader.ty).filter(|column| **column != sent);
        is_assignable(&sent, &reader.ty).then(|| match (logical, column) {
            (None, None) => Step::Plain(wire),
            _ => Step::Converted(wire, logical, column.cloned()),
        })
    }

    fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        if self.work > MAX_WORK { Err(too_complex()) } else { Ok(()) }
    }
}

/// For each of the writer's fields, which of the reader's it is: by name, then by the reader's aliases, then by its own.
fn match_fields(written: &[Field], wanted: &[Field]) -> Vec<Option<usize>> {
    let by_name: HashMap<_, _> = wanted.iter().enumerate().map(|(place, field)| (&field.name, place)).collect();
    let aliases = wanted.iter().enumerate().flat_map(|(place, field)| field.aliases.iter().map(move |it| (it, place)));
    let by_alias: HashMap<_, _> = aliases.collect();
    let (mut places, mut taken) = (vec![None; written.len()], HashSet::new());
    for (index, by_own_alias) in [(&by_name, false), (&by_alias, false), (&by_name, true)] {
        for (field, place) in written.iter().zip(&mut places).filter(|(_, place)| place.is_none()) {
            let names = if by_own_alias { &field.aliases[..] } else { std::slice::from_ref(&field.name) };
            *place = names.iter().filter_map(|name| index.get(name).copied()).find(|found| taken.insert(*found));
        }
    }
    places
}

fn wire(kind: &Kind) -> Option<Wire> {
    Some(match kind {
        Kind::Boolean => Wire::Boolean,
        Kind::Int => Wire::Int,
        Kind::Long => Wire::Long,
        Kind::Float => Wire::Float,
        Kind::Double => Wire::Double,
        Kind::Bytes => Wire::Bytes,
        Kind::String => Wire::Text,
        Kind::Fixed(size) => Wire::Fixed(*size),
        _ => return None,
    })
}

/// Roughly, in bytes.
fn type_size(ty: &Type) -> usize {
    match ty {
        Type::Array(element) => 32 + type_size(element),
        Type::Record(fields) => fields.iter().map(|field| 64 + field.name.len() + type_size(&field.ty)).sum(),
        _ => 0,
    }
}

fn null() -> Step {
    Step::Constant(row::ONE_NULL.into())
}

fn mismatch(written: &Node, reader: &Shape) -> Error {
    match reader.ty {
        Type::Record(_) => cannot_read(written.describe(), reader.node.describe()),
        _ => cannot_read(written.describe(), &reader.ty),
    }
}

fn too_complex() -> Error {
    Error::unsupported("an Avro schema that takes this much work to resolve")
}
