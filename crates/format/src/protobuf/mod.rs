//! Protobuf. A source's columns are the fields of one message type. A message is decoded by the type that wrote it,
//! and its fields are found by their numbers.

mod compile;
mod shape;

use freshet_value::{Arena, Column, Result, Type};
use prost_reflect::{DynamicMessage, FileDescriptor, MessageDescriptor};

pub use self::compile::{compile, message_in_file, message_in_set};
use self::shape::{Packer, Shape};
use crate::column::{cannot_read, max_expansion};
use crate::{Role, avro, malformed};

pub struct Reader {
    pub message: MessageDescriptor,
    shape: Shape,
    is_key: bool,
}

impl Reader {
    pub fn new(message: MessageDescriptor, role: Role) -> Result<Self> {
        Ok(Self { shape: Shape::of(&message)?, message, is_key: role.identifies() })
    }

    pub fn columns(&self) -> Vec<Column> {
        if let Type::Record(fields) = &self.shape.ty { fields.clone() } else { Vec::new() }
    }

    /// For what follows a schema's id: a path to the message's type in that file, and then the message.
    pub fn decode_framed(&self, file: &FileDescriptor, bytes: &[u8], arena: &Arena, out: &mut Vec<u8>) -> Result<()> {
        let mut input = avro::Input(bytes);
        let mut index = || input.long().ok().and_then(|index| usize::try_from(index).ok());
        let mut find = || {
            // An empty path stands for the first type.
            let length = index()?;
            let mut found = file.messages().nth(if length == 0 { 0 } else { index()? })?;
            for _ in 1..length {
                let child = found.child_messages().nth(index()?)?;
                found = child;
            }
            Some(found)
        };
        let writer = find().ok_or_else(|| malformed("the message names a type that its schema does not have"))?;
        if writer.name() != self.message.name() {
            return Err(cannot_read(format!("the Protobuf message {}", writer.full_name()), self.message.full_name()));
        }
        self.decode(writer, input.0, arena, out)
    }

    /// Appends a datum for each column.
    pub fn decode(&self, writer: MessageDescriptor, bytes: &[u8], arena: &Arena, out: &mut Vec<u8>) -> Result<()> {
        let message = DynamicMessage::decode(writer, bytes).map_err(|error| malformed(error.to_string()))?;
        Packer { arena, is_key: self.is_key, fuel: max_expansion(bytes) }.fields(&message, &self.shape, out)
    }
}
