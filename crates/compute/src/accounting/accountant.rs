//! The thread that turns counters into reports.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use freshet_protocol::{Accounts, DataflowAccount, ProcessAccount};
use freshet_value::Id;
use rustix::time::ClockId;

use super::Accounting;
use super::meter::cpu_time_ns;

/// From the first work after a sleep to the first report.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_secs(1);
/// Freed memory takes a moment to go back to the system.
const QUIET_ROUNDS: usize = 3;
const NANO_CORES_STEP: u64 = 10_000_000;

/// What the server was last told.
#[derive(Default)]
struct Reported {
    process: Option<ProcessAccount>,
    dataflows: HashMap<Id, DataflowAccount>,
}

impl Accounting {
    /// Never returns.
    pub fn keep_reporting(&self, report: impl Fn(Accounts)) {
        let mut reported = Reported::default();
        loop {
            let (mut pause, mut quiet_rounds) = (FIRST_PAUSE, 0);
            while quiet_rounds < QUIET_ROUNDS {
                let process = measure_process_over(std::mem::replace(&mut pause, PAUSE), &self.charged_ns);
                let is_busy = self.activity.take() || process.cpu_nano_cores > 0;
                quiet_rounds = if is_busy { 0 } else { quiet_rounds + 1 };
                let accounts = self.changes(process, &mut reported);
                if accounts != Accounts::default() {
                    report(accounts);
                }
            }
            self.activity.wait();
        }
    }

    fn changes(&self, process: ProcessAccount, reported: &mut Reported) -> Accounts {
        let tallies = self.tallies.lock().clone();
        let mut accounts = Accounts {
            process: reported.process.is_none_or(|before| process.supersedes(&before)).then_some(process),
            dropped: reported.dataflows.extract_if(|id, _| !tallies.contains_key(id)).map(|(id, _)| id).collect(),
            indexes_read: self.indexes_read.lock().take(),
            ..Accounts::default()
        };
        reported.process = accounts.process.or(reported.process);
        for (id, tally) in tallies {
            if reported.dataflows.get(&id).is_none_or(|before| tally.summary().supersedes(before, tally.is_echo)) {
                let account = tally.account();
                reported.dataflows.insert(id, DataflowAccount { operators: Vec::new(), ..account.clone() });
                accounts.dataflows.push((id, account));
            }
        }
        accounts
    }
}

fn measure_process_over(pause: Duration, charged_ns: &AtomicU64) -> ProcessAccount {
    let (began, cpu_before_ns) = (Instant::now(), cpu_time_ns(ClockId::ProcessCPUTime));
    std::thread::sleep(pause);
    let cpu_ns = cpu_time_ns(ClockId::ProcessCPUTime) + charged_ns.swap(0, Relaxed);
    let nano_cores = (cpu_ns.saturating_sub(cpu_before_ns) as f64 / began.elapsed().as_secs_f64()) as u64;
    let heap_bytes = crate::memory::heap_bytes() as u64;
    ProcessAccount {
        cpu_nano_cores: nano_cores - nano_cores % NANO_CORES_STEP,
        memory_bytes: anonymous_resident_bytes().unwrap_or(heap_bytes),
        heap_bytes,
        disk_bytes: crate::memory::scratch_bytes() as u64,
    }
}

/// Only Linux tells.
fn anonymous_resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}
