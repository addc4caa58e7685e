//! What a server and its replicas use at one moment.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use freshet_support::Freshet;
use rustix::process::Pid;

use crate::process::{self, Process};

const MIB: f64 = (1 << 20) as f64;

pub struct Gauge {
    pub name: &'static str,
    /// How much it may grow without that counting as a trend.
    pub slack: f64,
    /// It follows allocators' caches and checkpoints, which take minutes to settle.
    pub is_slow: bool,
    read: fn(&Freshet, &[Pid]) -> f64,
}

const fn mebibytes(name: &'static str, read: fn(&Freshet, &[Pid]) -> f64) -> Gauge {
    Gauge { name, slack: 4.0, is_slow: true, read }
}

const fn number(name: &'static str, read: fn(&Freshet, &[Pid]) -> f64) -> Gauge {
    Gauge { name, slack: 16.0, is_slow: false, read }
}

pub const GAUGES: [Gauge; 7] = [
    mebibytes("server's memory, MiB", |server, _| total(&[server.pid()], process::resident_bytes) / MIB),
    mebibytes("replicas' memory, MiB", |_, replicas| total(replicas, process::resident_bytes) / MIB),
    mebibytes("disk, MiB", |server, _| disk_bytes(&server.data_directory()) as f64 / MIB),
    number("server's open files", |server, _| total(&[server.pid()], process::open_files)),
    number("replicas' open files", |_, replicas| total(replicas, process::open_files)),
    number("server's threads", |server, _| total(&[server.pid()], process::threads)),
    number("replicas' threads", |_, replicas| total(replicas, process::threads)),
];

pub struct Usage {
    pub values: [f64; GAUGES.len()],
    pub replicas: Vec<Pid>,
    pub cpu_seconds: f64,
}

impl Usage {
    pub fn of(server: &Freshet) -> Self {
        let replicas: Vec<_> = Process::children(server.pid()).iter().map(|replica| replica.pid).collect();
        let cpu_seconds = replicas.iter().copied().chain([server.pid()]).map(process::cpu_seconds).sum();
        Self { values: GAUGES.each_ref().map(|gauge| (gauge.read)(server, &replicas)), replicas, cpu_seconds }
    }
}

fn total(pids: &[Pid], read: fn(Pid) -> u64) -> f64 {
    pids.iter().copied().map(read).sum::<u64>() as f64
}

fn disk_bytes(path: &Path) -> u64 {
    const BLOCK_BYTES: u64 = 512;
    let inside = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| disk_bytes(&entry.path()));
    inside.sum::<u64>() + fs::symlink_metadata(path).map_or(0, |metadata| metadata.blocks() * BLOCK_BYTES)
}
