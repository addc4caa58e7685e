//! From a schema to its message types. A registry has `.proto` text, and a statement a compiled descriptor set.

use std::panic::{AssertUnwindSafe, catch_unwind};

use freshet_value::{Error, Result, SqlState};
use prost_reflect::prost::{DecodeError, Message};
use prost_reflect::prost_types::{FileDescriptorSet, UninterpretedOption};
use prost_reflect::{DescriptorPool, DynamicMessage, FileDescriptor, MessageDescriptor, ReflectMessage, Value};
use protox::Compiler;
use protox::file::{File, FileResolver, GoogleFileResolver};

use crate::{Definition, malformed};

/// A registry's schema has no name of its own.
const ROOT: &str = "<schema>";

/// Files that a registry knows, and so does not list among a schema's references. `google/protobuf` is the compiler's.
const BUILT_IN: &[(&str, &str)] = &[
    // It only declares options.
    ("confluent/meta.proto", ""),
    (
        "confluent/type/decimal.proto",
        "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    ("google/type/date.proto", "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    (
        "google/type/timeofday.proto",
        "package google.type;
         message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
    (
        "google/type/money.proto",
        "package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    ("google/type/latlng.proto", "package google.type; message LatLng { double latitude = 1; double longitude = 2; }"),
];

struct Files(Definition);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let referenced = self.0.references.iter().find(|(file, _)| file == name).map(|(_, text)| text);
        if let Some(text) = if name == ROOT { Some(&self.0.text) } else { referenced } {
            let file = without_custom_options(File::from_source(name, text)?.file_descriptor_proto().clone());
            return file.map(File::from_file_descriptor_proto).map_err(protox::Error::new);
        }
        match BUILT_IN.iter().find(|(file, _)| *file == name) {
            Some((_, text)) => File::from_source(name, &format!("syntax = 'proto3'; {text}")),
            None => GoogleFileResolver::new().open_file(name),
        }
    }
}

pub fn compile(definition: &Definition) -> Result<FileDescriptor> {
    let mut compiler = Compiler::with_file_resolver(Files(definition.clone()));
    let pool = guarded(|| compiler.open_file(ROOT).map(|compiled| compiled.descriptor_pool()))?;
    pool.get_file_by_name(ROOT).ok_or_else(|| Error::internal("a compiled file is missing"))
}

/// The type of this full name, or else the file's first.
pub fn message_in_file(file: &FileDescriptor, name: Option<&str>) -> Result<MessageDescriptor> {
    match name {
        Some(name) => message_named(file.parent_pool(), name),
        None => file.messages().next().ok_or_else(|| invalid("it has no message")),
    }
}

/// `descriptors` is an encoded `FileDescriptorSet`.
pub fn message_in_set(descriptors: &[u8], name: &str) -> Result<MessageDescriptor> {
    let set = without_custom_options(FileDescriptorSet::decode(descriptors).map_err(invalid)?).map_err(invalid)?;
    message_named(&guarded(|| DescriptorPool::from_file_descriptor_set(set))?, name)
}

fn message_named(pool: &DescriptorPool, name: &str) -> Result<MessageDescriptor> {
    pool.get_message_by_name(name).ok_or_else(|| {
        Error::new(SqlState::UNDEFINED_OBJECT, format!("the Protobuf schema has no message \"{name}\""))
            .with_hint("Give its full name, with its package.")
    })
}

/// They do not bear on how a message is encoded, and the library would recurse into their values without a limit.
fn without_custom_options<T: ReflectMessage + Default>(descriptor: T) -> Result<T, DecodeError> {
    fn strip(message: &mut DynamicMessage) {
        let is_custom = |option: &DynamicMessage| {
            let is_custom =
                |it: UninterpretedOption| it.aggregate_value.is_some() || it.name.iter().any(|part| part.is_extension);
            option.descriptor().name() == "UninterpretedOption" && option.transcode_to().is_ok_and(is_custom)
        };
        for (_, value) in message.fields_mut() {
            if let Value::List(items) = value {
                items.retain(|item| !item.as_message().is_some_and(is_custom));
                items.iter_mut().filter_map(Value::as_message_mut).for_each(strip);
            } else if let Value::Message(inner) = value {
                strip(inner);
            }
        }
    }
    let mut dynamic = DynamicMessage::new(descriptor.descriptor());
    dynamic.transcode_from(&descriptor)?;
    strip(&mut dynamic);
    dynamic.transcode_to()
}

/// The library panics at some descriptors that no compiler would write.
fn guarded<E: std::fmt::Display>(build: impl FnOnce() -> Result<DescriptorPool, E>) -> Result<DescriptorPool> {
    catch_unwind(AssertUnwindSafe(build)).map_err(|_| invalid("it is inconsistent"))?.map_err(invalid)
}

fn invalid(why: impl std::fmt::Display) -> Error {
    malformed(format!("invalid Protobuf schema: {why}"))
}
