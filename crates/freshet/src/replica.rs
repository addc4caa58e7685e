//! `freshet replica`: one process of a replica, as the server's child or as a pod's container.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use freshet_compute::Service;
use freshet_protocol::{Launch, Tokens};
use freshet_value::{Error, Result};
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use crate::serve::{allow_more_files, own_program};

#[derive(clap::Args)]
pub struct Arguments {
    /// Waits here for a server that has the same FRESHET_REPLICA_KEY
    #[arg(long, value_name = "ADDR", requires = "scratch_dir")]
    listen: Option<SocketAddr>,
    /// Where it spills, and caches blobs
    #[arg(long, value_name = "DIR", requires = "listen")]
    scratch_dir: Option<PathBuf>,
}

pub fn run(Arguments { listen, scratch_dir }: Arguments) -> Result<()> {
    let (Some(address), Some(scratch_directory)) = (listen, scratch_dir) else { return run_as_child() };
    allow_more_files();
    // The first process of a container ignores any signal that it does not handle.
    let mut signals = Signals::new([SIGTERM])?;
    std::thread::Builder::new().spawn(move || signals.forever().next().map(|_| std::process::exit(0)))?;
    if let Err(error) =
        Service::start(Launch { address, tokens: Tokens::from_environment()?, scratch_directory })?.wait()
    {
        tracing::warn!("the replica has ended: {error}");
    }
    // The next incarnation starts afresh in the same container, since Kubernetes would wait ever longer to restart that.
    Err(Command::new(own_program()?).arg0("freshet").args(std::env::args_os().skip(1)).exec().into())
}

fn run_as_child() -> Result<()> {
    if std::io::stdin().is_terminal() {
        return Err(Error::unsupported("starting a replica by hand"));
    }
    // A replica ends when its server's connection does, but a stopped process would not notice.
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))
        .map_err(std::io::Error::from)?;
    freshet_compute::run_child()
}
