//! Avro. A source's columns come from one schema, the *reader's*, and each message names its own, the *writer's*.
//! `resolve` walks the two together, once, into the steps by which `decode` turns bytes into a packed row.

mod decode;
mod defaults;
mod resolve;
mod schema;
mod shape;
mod wire;
mod write;

use freshet_value::{Column, Datum, Result, Type, row};

use self::decode::{Scratch, Step};
use self::resolve::Resolver;
use self::schema::Schema;
use self::shape::Shape;
pub(super) use self::wire::Input;
pub use self::write::{encode, schema_of};
use crate::debezium::Event;
use crate::{Definition, Revision, Role, malformed};

pub struct Reader {
    schema: Schema,
    /// The node of the row, which in a change event is one field.
    row: usize,
    ty: Type,
    role: Role,
    revision: Revision,
    scratch: Scratch,
    whole: Vec<u8>,
}

/// How to read what one schema wrote.
pub struct Plan {
    writer: Schema,
    root: Step,
}

impl Reader {
    pub fn new(definition: &Definition, role: Role, revision: Revision) -> Result<Self> {
        let schema = Schema::parse(definition, revision)?;
        let mut row = schema.root;
        if role == Role::Event {
            let after = schema[row].fields().iter().find(|field| field.name == "after");
            row = after.ok_or_else(not_an_event)?.node;
        }
        let ty = Shape::of(&schema, row)?.ty;
        Ok(Self { schema, row, ty, role, revision, scratch: Scratch::default(), whole: Vec::new() })
    }

    pub fn columns(&self) -> Vec<Column> {
        match &self.ty {
            Type::Record(fields) => fields.clone(),
            ty => vec![Column::new("data", ty.clone())],
        }
    }

    pub fn resolve(&self, writer: &Definition) -> Result<Plan> {
        let (writer, shape) = (Schema::parse(writer, self.revision)?, Shape::of(&self.schema, self.row)?);
        let mut resolver = Resolver::new(&writer, self.role.identifies());
        let root = if self.role == Role::Event { resolver.event(&shape) } else { resolver.step(writer.root, &shape) }?;
        Ok(Plan { writer, root })
    }

    /// Appends a datum for each column, unless the event has no row.
    pub fn decode(&mut self, plan: &Plan, datum: &[u8], packed: &mut Vec<u8>) -> Result<Event> {
        if let (Step::Record(record), false) = (&plan.root, self.role == Role::Event) {
            self.scratch.run(&plan.writer, datum, packed, |run| run.fields(record))?;
            return Ok(Event::ROW);
        }
        self.whole.clear();
        self.scratch.run(&plan.writer, datum, &mut self.whole, |run| run.value(&plan.root))?;
        let (mut value, mut event) = (row::iter(&self.whole).next().unwrap_or_default(), Event::ROW);
        if self.role == Role::Event {
            let mut fields = value.as_array().unwrap_or_default().iter();
            let [after, source, op] = [(); 3].map(|()| fields.next().unwrap_or_default());
            let source = source.as_array().unwrap_or_default().iter().map(Datum::as_int);
            (value, event) = (after, Event::new(op.as_str(), !after.is_null(), source));
        }
        match (value, &self.ty) {
            _ if !event.has_row() => {}
            (Datum::Record(fields), _) => packed.extend_from_slice(fields.packed()),
            (_, Type::Record(fields)) => fields.iter().for_each(|_| row::push(packed, Datum::Null)),
            _ => row::push(packed, value),
        }
        Ok(event)
    }
}

fn not_an_event() -> freshet_value::Error {
    malformed("the Avro schema has no field \"after\": it is not Debezium's")
}
