//! An Avro schema, as a graph: a named type is one node, however often it is used.
//!
//! Names may be any text, as Debezium's namespaces are. The properties that Kafka Connect adds are kept.

use std::collections::{HashMap, HashSet};
use std::ops::Index;

use freshet_value::{Error, Result};
use serde_json::Value;

use crate::logical::{Logical, Unit};
use crate::{Definition, Revision, malformed};

/// Of a `numeric` that declares it.
const MAX_PRECISION: u64 = 1000;
/// Each use of a short name copies its namespace.
const MAX_NAME_BYTES: usize = 4096;

pub struct Schema {
    nodes: Vec<Node>,
    pub root: usize,
    pub revision: Revision,
}

pub struct Node {
    pub kind: Kind,
    pub logical: Option<Logical>,
    /// The full name of a record, an enum or a fixed, and then its aliases.
    pub names: Vec<String>,
}

/// A `usize` is a node, except that of `Fixed`.
pub enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum { symbols: Vec<String>, default: Option<String> },
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<Field>),
}

pub struct Field {
    pub name: String,
    pub aliases: Vec<String>,
    pub node: usize,
    pub default: Option<Value>,
}

impl Schema {
    pub fn parse(definition: &Definition, revision: Revision) -> Result<Self> {
        let mut parser = Parser { schema: Self { nodes: Vec::new(), root: 0, revision }, named: HashMap::new() };
        for text in definition.references.iter().map(|(_, text)| text).chain([&definition.text]) {
            parser.schema.root = parser.node(&serde_json::from_str(text).map_err(invalid)?, "")?;
        }
        Ok(parser.schema)
    }
}

impl Index<usize> for Schema {
    type Output = Node;

    fn index(&self, node: usize) -> &Node {
        &self.nodes[node]
    }
}

impl Node {
    /// None, unless it is a record.
    pub fn fields(&self) -> &[Field] {
        if let Kind::Record(fields) = &self.kind { fields } else { &[] }
    }

    /// For errors.
    pub fn describe(&self) -> String {
        let kind = match self.kind {
            Kind::Null => "null",
            Kind::Boolean => "boolean",
            Kind::Int => "int",
            Kind::Long => "long",
            Kind::Float => "float",
            Kind::Double => "double",
            Kind::Bytes => "bytes",
            Kind::String => "string",
            Kind::Fixed(_) => "fixed",
            Kind::Enum { .. } => "enum",
            Kind::Array(_) => "array",
            Kind::Map(_) => "map",
            Kind::Union(_) => "union",
            Kind::Record(_) => "record",
        };
        match (self.logical, self.names.first()) {
            (Some(logical), _) => format!("an Avro {}", logical.ty()),
            (None, Some(name)) => format!("the Avro {kind} {name}"),
            (None, None) => format!("an Avro {kind}"),
        }
    }
}

struct Parser {
    schema: Schema,
    named: HashMap<String, usize>,
}

impl Parser {
    /// JSON's parser has bounded the depth.
    fn node(&mut self, json: &Value, namespace: &str) -> Result<usize> {
        let node = match json {
            Value::String(name) => return self.by_name(name, namespace),
            Value::Array(branches) => {
                let branches = branches.iter().map(|it| self.node(it, namespace)).collect::<Result<Vec<_>>>()?;
                if branches.iter().any(|branch| matches!(self.schema[*branch].kind, Kind::Union(_))) {
                    return Err(invalid("a union is a branch of a union"));
                }
                return Ok(self.add(Kind::Union(branches)));
            }
            Value::Object(_) => match json["type"].as_str() {
                Some(kind @ ("record" | "error" | "enum" | "fixed")) => self.definition(kind, json, namespace)?,
                Some("array") => self.node(&json["items"], namespace).map(|items| self.add(Kind::Array(items)))?,
                Some("map") => self.node(&json["values"], namespace).map(|values| self.add(Kind::Map(values)))?,
                _ => {
                    // A type that is only named here keeps its meaning elsewhere.
                    let (known, node) = (self.schema.nodes.len(), self.node(&json["type"], namespace)?);
                    if node < known {
                        return Ok(node);
                    }
                    node
                }
            },
            _ => return Err(invalid(format!("{json} is not a type"))),
        };
        if self.schema[node].logical.is_none() {
            self.schema.nodes[node].logical = self.logical(json, &self.schema[node]);
        }
        Ok(node)
    }

    fn add(&mut self, kind: Kind) -> usize {
        self.schema.nodes.push(Node { kind, logical: None, names: Vec::new() });
        self.schema.nodes.len() - 1
    }

    fn by_name(&mut self, name: &str, namespace: &str) -> Result<usize> {
        Ok(self.add(match name {
            "null" => Kind::Null,
            "boolean" => Kind::Boolean,
            "int" => Kind::Int,
            "long" => Kind::Long,
            "float" => Kind::Float,
            "double" => Kind::Double,
            "bytes" => Kind::Bytes,
            "string" => Kind::String,
            _ => {
                let found = self.named.get(&full_name(name, namespace)?).or(self.named.get(name));
                return found.copied().ok_or_else(|| invalid(format!("the type {name} is not defined")));
            }
        }))
    }

    fn definition(&mut self, kind: &str, json: &Value, enclosing: &str) -> Result<usize> {
        let name = full_name(string(&json["name"], "name")?, json["namespace"].as_str().unwrap_or(enclosing))?;
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        // Its fields may name it.
        let node = self.add(Kind::Null);
        self.named.insert(name.clone(), node);
        let mut names = vec![name.clone()];
        for alias in aliases(json) {
            let alias = full_name(&alias, namespace)?;
            self.named.entry(alias.clone()).or_insert(node);
            names.push(alias);
        }
        let kind = match kind {
            "fixed" => Kind::Fixed(json["size"].as_u64().ok_or_else(|| invalid("a fixed has no size"))? as usize),
            "enum" => {
                let symbols = list(json, "symbols")?.iter().map(|symbol| string(symbol, "symbol").map(String::from));
                let default = json.get("default").map(|default| string(default, "default")).transpose()?;
                Kind::Enum { symbols: symbols.collect::<Result<_>>()?, default: default.map(String::from) }
            }
            _ => Kind::Record(self.fields(list(json, "fields")?, namespace)?),
        };
        self.schema.nodes[node] = Node { kind, logical: None, names };
        Ok(node)
    }

    fn fields<'j>(&mut self, fields: &'j [Value], namespace: &str) -> Result<Vec<Field>> {
        let mut seen = HashSet::new();
        let field = |json: &'j Value| {
            let name = string(&json["name"], "name")?;
            if !seen.insert(name) {
                return Err(invalid(format!("two fields are named \"{name}\"")));
            }
            let (node, default) = (self.node(&json["type"], namespace)?, json.get("default").cloned());
            Ok(Field { name: name.into(), aliases: aliases(json).collect(), node, default })
        };
        fields.iter().map(field).collect()
    }

    /// As the specification says, a logical type that is unknown or does not suit its type is ignored.
    fn logical(&self, json: &Value, node: &Node) -> Option<Logical> {
        let of_connect = || {
            let name = json["connect.name"].as_str().or(node.names.first().map(String::as_str))?;
            let logical = Logical::of_connect(name, json["connect.parameters"]["scale"].as_str())?;
            (self.schema.revision > Revision::First && self.schema.can_carry(node, logical)).then_some(logical)
        };
        of_avro(json, &node.kind).or_else(of_connect)
    }
}

impl Schema {
    /// Whether a node's values have the form that a logical type is sent in.
    pub fn can_carry(&self, node: &Node, logical: Logical) -> bool {
        match (&node.kind, logical) {
            (Kind::Int | Kind::Long, _) => logical.is_count(),
            (Kind::String, Logical::Uuid | Logical::IsoTimestamp | Logical::IsoInterval | Logical::Json)
            | (Kind::Bytes, Logical::Decimal { .. } | Logical::BigDecimal | Logical::Uuid)
            | (Kind::Fixed(_), Logical::Decimal { .. })
            | (Kind::Fixed(12), Logical::Duration)
            | (Kind::Fixed(16), Logical::Uuid) => true,
            (Kind::Record(fields), Logical::VariableScaleDecimal) => match &fields[..] {
                [scale, value] => matches!((&self[scale.node].kind, &self[value.node].kind), (Kind::Int, Kind::Bytes)),
                _ => false,
            },
            _ => false,
        }
    }
}

fn of_avro(json: &Value, kind: &Kind) -> Option<Logical> {
    Some(match (json["logicalType"].as_str()?, kind) {
        ("decimal", Kind::Bytes | Kind::Fixed(_)) => {
            let (precision, scale) = (json["precision"].as_u64()?, json.get("scale").map_or(Some(0), Value::as_u64)?);
            let scale = i32::try_from(scale).ok().filter(|_| precision > 0 && scale <= precision)?;
            Logical::Decimal { precision: (precision <= MAX_PRECISION).then_some(precision as u16), scale }
        }
        ("big-decimal", Kind::Bytes) => Logical::BigDecimal,
        ("uuid", Kind::String | Kind::Bytes | Kind::Fixed(16)) => Logical::Uuid,
        ("duration", Kind::Fixed(12)) => Logical::Duration,
        ("date", Kind::Int) => Logical::Date,
        ("time-millis", Kind::Int) => Logical::Time(Unit::Millis),
        ("time-micros", Kind::Long) => Logical::Time(Unit::Micros),
        ("timestamp-millis", Kind::Long) => Logical::Timestamp(Unit::Millis),
        ("timestamp-micros", Kind::Long) => Logical::Timestamp(Unit::Micros),
        ("timestamp-nanos", Kind::Long) => Logical::Timestamp(Unit::Nanos),
        ("local-timestamp-millis", Kind::Long) => Logical::LocalTimestamp(Unit::Millis),
        ("local-timestamp-micros", Kind::Long) => Logical::LocalTimestamp(Unit::Micros),
        ("local-timestamp-nanos", Kind::Long) => Logical::LocalTimestamp(Unit::Nanos),
        _ => return None,
    })
}

fn full_name(name: &str, namespace: &str) -> Result<String> {
    if name.len() + namespace.len() > MAX_NAME_BYTES {
        return Err(invalid("a name is too long"));
    }
    let is_full = name.contains('.') || namespace.is_empty();
    Ok(if is_full { name.trim_start_matches('.').into() } else { format!("{namespace}.{name}") })
}

fn aliases(json: &Value) -> impl Iterator<Item = String> {
    json["aliases"].as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from)
}

/// Names and symbols become SQL's text, which has no NUL.
fn string<'a>(json: &'a Value, what: &str) -> Result<&'a str> {
    json.as_str().filter(|text| !text.contains('\0')).ok_or_else(|| invalid(format!("{json} is not a {what}")))
}

fn list<'a>(json: &'a Value, name: &str) -> Result<&'a [Value]> {
    json[name].as_array().map(Vec::as_slice).ok_or_else(|| invalid(format!("\"{name}\" is not a list")))
}

fn invalid(why: impl std::fmt::Display) -> Error {
    malformed(format!("invalid Avro schema: {why}"))
}
