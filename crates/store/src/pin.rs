//! The durable state's hold on a blob.

use crate::Run;

/// Keeps a blob that the manifest or the log names. Only [`Pin::release`] lets it be deleted: if the pin is dropped,
/// because the store is closed or an error or a panic unwinds, the blob stays for recovery to judge.
pub(crate) struct Pin(Option<Run>);

impl Pin {
    /// `None` for an in-memory run, which needs no pin.
    pub(crate) fn new(run: &Run) -> Option<Self> {
        run.is_blob().then(|| Self(Some(run.clone())))
    }

    pub(crate) fn release(mut self) {
        self.0 = None;
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        if let Some(run) = &self.0 {
            run.hand_over();
        }
    }
}
