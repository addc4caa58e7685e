//! The replica: dataflows, arrangements and the queries that read them.

pub mod frame;
pub mod protocol;

/// Serves as a replica until the control connection ends or standard input closes.
pub fn run_replica() -> freshet_value::Result<()> {
    Err(freshet_value::Error::unsupported("running a replica"))
}
