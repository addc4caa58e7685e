//! The server on trial: its extra flags, and what its log must not say.

use freshet_support::Freshet;

#[derive(clap::Args, Clone, Debug)]
pub struct Flags {
    /// More flags for `freshet serve`, separated by spaces; they are given at every start
    #[arg(long, env = "FRESHET_SERVE_ARGS", default_value = "", allow_hyphen_values = true)]
    serve_args: String,
}

impl Flags {
    pub fn list(&self) -> Vec<&str> {
        self.serve_args.split_whitespace().collect()
    }

    pub fn start(&self) -> Freshet {
        Freshet::start_on(|_| {}, &self.list())
    }
}

/// The lines of a log that tell of a bug, each with the next, where a panic has its message.
pub fn alarms(log: &str) -> Vec<String> {
    const SIGNS: &[&str] = &["panicked", "internal error", "XX00", "overflowed its stack"];
    let lines = log.lines().zip(log.lines().skip(1).chain([""]));
    let alarming = lines.filter(|(line, _)| SIGNS.iter().any(|sign| line.contains(sign)));
    alarming.map(|(line, next)| format!("{line}\n{next}")).collect()
}

#[test]
fn panics_and_internal_errors_are_alarms() {
    let log = "INFO ready\nthread 'a' panicked at a.rs:1:\nwhy\nWARN a replica crashed\nWARN internal error: what";
    assert_eq!(alarms(log), ["thread 'a' panicked at a.rs:1:\nwhy", "WARN internal error: what\n"]);
}
