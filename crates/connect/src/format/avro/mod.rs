//! Avro as a schema registry frames it: a zero byte, the id of the writer's schema in four bytes, then the datum.

mod read;
mod shape;
mod write;

pub use read::Reader;
pub use write::{encode, schema_of};

const MAGIC: u8 = 0;
