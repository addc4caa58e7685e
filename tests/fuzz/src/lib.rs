//! Fuzz targets for the parsers and decoders. `tests/mutations.rs` runs each briefly, and `./x fuzz` at length.

mod copy;
mod database;
mod messages;
mod parquet;
mod paths;
mod pgoutput;
mod sql;
mod stored;
mod values;
mod wire;

use freshet_value::Result;

pub struct Target {
    pub name: &'static str,
    /// Takes any bytes. An error is the product's refusal of them, and a panic is a fault.
    pub run: fn(&[u8]) -> Result<()>,
    /// Inputs to start from, most of which are accepted.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const SQL: Target = Target { name: "sql", run: sql::run, seeds: sql::seeds };
pub const COPY: Target = Target { name: "copy", run: copy::run, seeds: copy::seeds };
pub const VALUES: Target = Target { name: "values", run: values::run, seeds: values::seeds };
pub const JSONPATH: Target = Target { name: "jsonpath", run: paths::run, seeds: paths::seeds };
pub const WIRE: Target = Target { name: "wire", run: wire::run, seeds: wire::seeds };
pub const PGOUTPUT: Target = Target { name: "pgoutput", run: pgoutput::run, seeds: pgoutput::seeds };
pub const STORED: Target = Target { name: "stored", run: stored::run, seeds: stored::seeds };
pub const AVRO: Target = Target { name: "avro", run: messages::avro, seeds: messages::avro_seeds };
pub const PROTOBUF: Target = Target { name: "protobuf", run: messages::protobuf, seeds: messages::protobuf_seeds };
pub const DEBEZIUM: Target = Target { name: "debezium", run: messages::debezium, seeds: messages::debezium_seeds };
pub const PARQUET: Target = Target { name: "parquet", run: parquet::run, seeds: parquet::seeds };

pub const TARGETS: &[Target] =
    &[SQL, COPY, VALUES, JSONPATH, WIRE, PGOUTPUT, STORED, AVRO, PROTOBUF, DEBEZIUM, PARQUET];

/// Between the parts of an input that has several. Unlike a length, it survives a mutation that inserts bytes.
const SEPARATOR: &[u8] = b"\xfe|\xfe";

fn parts(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memmem::find_iter(input, SEPARATOR).chain([input.len()]);
    ends.map(move |end| &input[std::mem::replace(&mut start, end + SEPARATOR.len())..end])
}
