//! What Linux says of processes and of the machine.

use std::fs;

use rustix::process::Pid;

use crate::measure::seconds;

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
}

impl Cost {
    /// The time that `work` takes, and the processor time that the processes use meanwhile.
    pub fn of(pids: &[Pid], work: impl FnOnce()) -> Self {
        let before = cpu_seconds(pids);
        Self { seconds: seconds(work), cpu_seconds: cpu_seconds(pids) - before }
    }
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub fn machine() -> String {
    let gibibytes = bytes("/proc/meminfo", "MemTotal") / f64::from(1 << 30);
    let model = field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.into());
    format!("{} cores of {model}, {gibibytes:.0} GiB of memory.", cores())
}

/// The processor time, in user and kernel mode, that the processes have used so far.
fn cpu_seconds(pids: &[Pid]) -> f64 {
    /// Where the two times are among the fields that follow the program's name.
    const TIMES: usize = 11;
    const TICKS_PER_SECOND: f64 = 100.0;
    let ticks = |pid: &Pid| -> f64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_pid())).unwrap();
        let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
        fields.skip(TIMES).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum()
    };
    pids.iter().map(ticks).sum::<f64>() / TICKS_PER_SECOND
}

/// The most memory that the process has had resident.
pub fn peak_bytes(pid: Pid) -> f64 {
    bytes(&format!("/proc/{}/status", pid.as_raw_pid()), "VmHWM")
}

fn bytes(file: &str, name: &str) -> f64 {
    1024.0 * field(file, name).unwrap().trim_end_matches(" kB").parse::<f64>().unwrap()
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).unwrap();
    let (_, value) = text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name)?;
    Some(value.trim().into())
}
