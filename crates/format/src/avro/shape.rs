//! What an Avro schema is in SQL. What SQL has no type for (maps, real unions, arrays of arrays) is `jsonb`.

use freshet_value::{Column, Result, Type};

use super::schema::{Kind, Node, Schema};
use crate::Revision;
use crate::column::Parts;
use crate::logical::Logical;

/// A node spelled out as a tree.
pub struct Shape<'s> {
    pub schema: &'s Schema,
    pub node: &'s Node,
    pub ty: Type,
    /// A record's fields, a union's branches but for null, or the one element of an array or a map.
    pub parts: Vec<Shape<'s>>,
}

impl<'s> Shape<'s> {
    pub fn of(schema: &'s Schema, node: usize) -> Result<Self> {
        Self::new(schema, node, "", 0, &mut Parts::default())
    }

    fn new(schema: &'s Schema, node: usize, name: &str, depth: usize, count: &mut Parts) -> Result<Self> {
        count.count(name, depth)?;
        let node = &schema[node];
        let is_null = |node: usize| matches!(schema[node].kind, Kind::Null);
        let inner = match &node.kind {
            _ if node.logical.is_some() => Vec::new(),
            Kind::Array(inner) | Kind::Map(inner) => vec![(*inner, "")],
            Kind::Union(branches) => branches.iter().filter(|it| !is_null(**it)).map(|it| (*it, "")).collect(),
            _ => node.fields().iter().map(|field| (field.node, field.name.as_str())).collect(),
        };
        let parts = inner.into_iter().map(|(node, name)| Self::new(schema, node, name, depth + 1, count));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let ty = match (&node.kind, &parts[..]) {
            _ if node.logical.is_some() => scalar_type(node, schema.revision),
            (Kind::Union(_), [only]) => only.ty.clone(),
            (Kind::Array(items), [element]) if !is_null(*items) && !matches!(element.ty, Type::Array(_)) => {
                Type::Array(Box::new(element.ty.clone()))
            }
            (Kind::Union(_) | Kind::Array(_) | Kind::Map(_), _) => Type::Jsonb,
            (Kind::Record(fields), _) => {
                let columns = fields.iter().zip(&parts).map(|(field, part)| Column::new(&field.name, part.ty.clone()));
                Type::Record(columns.collect())
            }
            _ => scalar_type(node, schema.revision),
        };
        Ok(Self { schema, node, ty, parts })
    }
}

fn scalar_type(node: &Node, revision: Revision) -> Type {
    match node.logical {
        Some(Logical::Decimal { precision: Some(precision), scale }) if revision == Revision::First => {
            Type::Numeric(Some((precision, scale as i16)))
        }
        Some(logical) => logical.ty(),
        None => plain_type(&node.kind),
    }
}

/// Of a scalar that has no logical type.
pub fn plain_type(kind: &Kind) -> Type {
    match kind {
        Kind::Boolean => Type::Bool,
        Kind::Int => Type::Int4,
        Kind::Long => Type::Int8,
        Kind::Float => Type::Float4,
        Kind::Double => Type::Float8,
        Kind::Bytes | Kind::Fixed(_) => Type::Bytea,
        _ => Type::Text,
    }
}
