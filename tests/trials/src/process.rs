//! The processes that a server has started, as Linux shows them.

use std::fs;
use std::os::fd::OwnedFd;
use std::str::FromStr;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

// The fields of `stat`, counted from the one after the program's name.
const STATE: usize = 0;
const PARENT: usize = 1;
const TIMES: [usize; 2] = [11, 12];

/// A handle whose signals cannot reach a later process with the same id.
pub struct Process {
    pub pid: Pid,
    handle: OwnedFd,
}

impl Process {
    pub fn of(pid: Pid) -> Option<Self> {
        Some(Self { pid, handle: pidfd_open(pid, PidfdFlags::empty()).ok()? })
    }

    pub fn children(parent: Pid) -> Vec<Self> {
        let is_child = |pid: Pid| statistic(pid, PARENT) == Some(parent.as_raw_pid());
        let names = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        let pids = names.filter_map(|name| Pid::from_raw(name.parse().ok()?)).filter(|pid| is_child(*pid));
        pids.filter_map(Self::of).filter(|child| is_child(child.pid)).collect()
    }

    /// Returns whether the process was still there.
    pub fn signal(&self, signal: Signal) -> bool {
        pidfd_send_signal(&self.handle, signal).is_ok()
    }
}

/// The processor time used so far, in user and kernel mode.
pub fn cpu_seconds(pid: Pid) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    TIMES.into_iter().filter_map(|field| statistic::<u64>(pid, field)).sum::<u64>() as f64 / TICKS_PER_SECOND
}

pub fn resident_bytes(pid: Pid) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let value = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB")?.trim().parse().ok());
    value.unwrap_or(0) * 1024
}

pub fn open_files(pid: Pid) -> u64 {
    entries(pid, "fd")
}

pub fn threads(pid: Pid) -> u64 {
    entries(pid, "task")
}

/// Whether the server has mapped a file of an index that a replica has lent it.
pub fn has_loan(server: Pid) -> bool {
    let is_lent = |line: &str| line.contains(" r--s ") && line.ends_with("(deleted)");
    fs::read_to_string(format!("/proc/{server}/maps")).is_ok_and(|maps| maps.lines().any(is_lent))
}

fn entries(pid: Pid, directory: &str) -> u64 {
    fs::read_dir(format!("/proc/{pid}/{directory}")).map_or(0, |entries| entries.count() as u64)
}

/// Of a child that has not been waited for.
pub fn is_running(pid: Pid) -> bool {
    statistic(pid, STATE).is_some_and(|state: char| state != 'Z')
}

fn statistic<T: FromStr>(pid: Pid, field: usize) -> Option<T> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(')')?.1.split_whitespace().nth(field)?.parse().ok()
}
