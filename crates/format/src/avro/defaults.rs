//! A field's default is JSON in its schema. It is encoded as a message would have it, and then read like one.

use serde_json::Value;

use super::schema::{Kind, Node, Schema};
use super::wire::{write_bytes, write_long};

/// A record's default takes in those of its fields, and a union's tries each branch.
const MAX_WORK: usize = 1 << 20;

/// `None` if the default is not a value of the node's type, which must not be recursive.
pub fn encode(schema: &Schema, node: &Node, default: &Value, work: &mut usize) -> Option<Vec<u8>> {
    let mut encoder = Encoder { schema, out: Vec::new(), work };
    encoder.value(node, default).map(|()| encoder.out)
}

pub fn is_too_much(work: usize) -> bool {
    work > MAX_WORK
}

struct Encoder<'a> {
    schema: &'a Schema,
    out: Vec<u8>,
    work: &'a mut usize,
}

impl Encoder<'_> {
    fn value(&mut self, node: &Node, json: &Value) -> Option<()> {
        *self.work += 1 + json.as_str().map_or(0, str::len);
        if is_too_much(*self.work) {
            return None;
        }
        let schema = self.schema;
        // Bytes are written as the characters up to U+00FF.
        let bytes = || json.as_str()?.chars().map(|it| u8::try_from(it).ok()).collect::<Option<Vec<_>>>();
        let float = || json.as_f64().or_else(|| json.as_str()?.parse().ok().filter(|it: &f64| !it.is_finite()));
        match &node.kind {
            Kind::Null => json.as_null()?,
            Kind::Boolean => self.out.push(json.as_bool()?.into()),
            Kind::Int => write_long(i32::try_from(json.as_i64()?).ok()?.into(), &mut self.out),
            Kind::Long => write_long(json.as_i64()?, &mut self.out),
            Kind::Float => self.out.extend((float()? as f32).to_le_bytes()),
            Kind::Double => self.out.extend(float()?.to_le_bytes()),
            Kind::String => write_bytes(json.as_str()?.as_bytes(), &mut self.out),
            Kind::Bytes => write_bytes(&bytes()?, &mut self.out),
            Kind::Fixed(size) => self.out.extend(bytes().filter(|bytes| bytes.len() == *size)?),
            Kind::Enum { symbols, .. } => {
                *self.work += symbols.len();
                write_long(symbols.iter().position(|symbol| json == symbol)? as i64, &mut self.out);
            }
            Kind::Array(items) => {
                for item in json.as_array()? {
                    write_long(1, &mut self.out);
                    self.value(&schema[*items], item)?;
                }
                write_long(0, &mut self.out);
            }
            Kind::Map(values) => {
                for (key, value) in json.as_object()? {
                    *self.work += key.len();
                    write_long(1, &mut self.out);
                    write_bytes(key.as_bytes(), &mut self.out);
                    self.value(&schema[*values], value)?;
                }
                write_long(0, &mut self.out);
            }
            Kind::Union(branches) => {
                let start = self.out.len();
                (0..).zip(branches).find_map(|(index, branch)| {
                    self.out.truncate(start);
                    write_long(index, &mut self.out);
                    self.value(&schema[*branch], json)
                })?;
            }
            Kind::Record(fields) => {
                let given = json.as_object()?;
                for field in fields {
                    self.value(&schema[field.node], given.get(&field.name).or(field.default.as_ref())?)?;
                }
            }
        }
        Some(())
    }
}
