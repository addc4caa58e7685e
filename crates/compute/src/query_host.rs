//! What a replica offers one query: as many threads as it has workers, and its scratch disk.

use std::fs::File;

use freshet_query::{Host, Interrupt};
use freshet_value::Result;

use crate::memory::{self, QueryAccount, QueryMemory};
use crate::throttle::Throttle;

pub struct QueryHost<'a> {
    pub workers: usize,
    pub throttle: &'a Throttle,
    pub account: QueryAccount,
}

impl Host for QueryHost<'_> {
    fn threads(&self) -> usize {
        self.workers
    }

    fn enlist(&self, stop: Interrupt, work: &mut dyn FnMut(Interrupt) -> Result<()>) -> Result<()> {
        let (memory, usage) = (QueryMemory::join(&self.account), self.throttle.begin());
        let outcome = work(&|| memory.check().and_then(|()| stop()).and_then(|()| usage.pace(stop)));
        outcome.and(memory.check()).and_then(|()| usage.finish(stop))
    }

    fn is_short_of_memory(&self) -> bool {
        memory::are_queries_short()
    }

    fn has_scratch(&self) -> bool {
        memory::scratch().is_some_and(|scratch| scratch.limit_bytes() > 0)
    }

    fn scratch_file(&self) -> Result<File> {
        Ok(memory::scratch().map_or_else(tempfile::tempfile, |scratch| scratch.file())?)
    }

    fn claim_scratch(&self, bytes: usize) -> bool {
        memory::scratch().is_some_and(|scratch| scratch.claim_for_query(bytes))
    }

    fn release_scratch(&self, bytes: usize) {
        memory::scratch().inspect(|scratch| scratch.release(bytes));
    }
}
