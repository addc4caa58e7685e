//! The durable state's hold on a blob.

use std::sync::Arc;

use crate::blob_store::Lease;
use crate::{Blob, Run};

/// Keeps a blob that the manifest or the log names. Only [`Pin::release`] lets it be deleted: if the pin is dropped,
/// because the store is closed or an error or a panic unwinds, the blob stays for recovery to judge.
pub(crate) struct Pin(Option<Arc<Lease>>);

impl Pin {
    /// `None` for an in-memory run, which needs no pin.
    pub(crate) fn new(run: &Run) -> Option<Self> {
        run.is_blob().then(|| Self(run.lease.clone()))
    }

    pub(crate) fn of_blob(blob: &Blob) -> Self {
        Self(blob.lease.clone())
    }

    pub(crate) fn release(mut self) {
        self.0 = None;
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        if let Some(lease) = &self.0 {
            lease.waive();
        }
    }
}
