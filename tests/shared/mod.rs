//! Stores in S3 and PostgreSQL, with MinIO as S3.

mod conformance;
mod standby;
mod storage;

use std::sync::{Arc, Mutex, Weak};

use freshet_store::Location;
use tempfile::TempDir;

use crate::support::{Freshet, SharedStorage};

/// Rows that take several blobs.
const MANY_ROWS: &str = "SELECT g, repeat(md5(g::text), 100) FROM generate_series(1, 2000) g";

/// For tests that leave the servers alone, and so can have them together.
pub fn storage() -> Arc<SharedStorage> {
    static RUNNING: Mutex<Weak<SharedStorage>> = Mutex::new(Weak::new());
    let mut running = RUNNING.lock().unwrap();
    let storage = running.upgrade().unwrap_or_else(|| Arc::new(SharedStorage::start()));
    *running = Arc::downgrade(&storage);
    storage
}

fn location(storage: &SharedStorage, store: &str, home: &TempDir) -> Location {
    let (blobs, metadata) = (storage.blob_url(store).parse().unwrap(), storage.metadata_url().parse().unwrap());
    Location::directory(home.path()).unwrap().shared(blobs, metadata)
}

/// A server with a new data directory, once it has the store.
pub fn serve(storage: &SharedStorage, store: &str) -> Freshet {
    Freshet::start_on(|_| {}, &storage.flags(store).each_ref().map(String::as_str))
}
