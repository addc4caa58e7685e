//! Runs a plan once, over index snapshots and stored batches.
