//! One process's use of the blobs: it names the ones it writes, caches what it reads, and deletes what it owns.
//!
//! Garbage collection is reference counting. A blob has at most one [`Lease`] in a process, shared by every run that
//! names it, and the durable state counts as a holder too.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use freshet_value::{Error, Result};
use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::unsync::Cache;

use crate::run_blob::BlobIndex;
use crate::{BlobLocation, Blobs, Limits, Updates};

pub(crate) type BlobName = Arc<str>;

/// A blob, and the number of a page of it.
type Address = (BlobName, usize);

/// A process's access to the blobs, with its cache. Cheap to clone.
#[derive(Clone)]
pub struct BlobStore(Arc<Shared>);

struct Shared {
    location: BlobLocation,
    blobs: Box<dyn Blobs>,
    limits: Limits,
    name_prefix: String,
    names_taken: AtomicU64,
    cache: Mutex<Cache<Address, Cached, Weight>>,
    leases: Mutex<HashMap<BlobName, Weak<Lease>>>,
}

#[derive(Clone)]
pub(crate) enum Cached {
    Page(Arc<Updates>),
    Index(Arc<BlobIndex>),
}

#[derive(Clone)]
struct Weight;

impl Weighter<Address, Cached> for Weight {
    fn weight(&self, _: &Address, cached: &Cached) -> u64 {
        let bytes = match cached {
            Cached::Page(updates) => updates.bytes(),
            Cached::Index(index) => index.memory_bytes(),
        };
        (size_of::<Updates>() + bytes) as u64
    }
}

/// Whether a page that was read is worth a place in the cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Lookup,
    Scan,
}

impl BlobStore {
    /// Blobs written through the result are named after `writer_name` (letters, digits, `_`, `-`).
    pub fn open(location: &BlobLocation, writer_name: &str) -> Result<Self> {
        Self::open_with(location, writer_name, Limits::default())
    }

    pub fn open_with(location: &BlobLocation, writer_name: &str, limits: Limits) -> Result<Self> {
        Self::over(location.open(&limits)?, location.clone(), writer_name, limits)
    }

    pub(crate) fn over(
        blobs: Box<dyn Blobs>,
        location: BlobLocation,
        writer_name: &str,
        limits: Limits,
    ) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            location,
            blobs,
            limits,
            // The random part keeps a restarted writer from reusing a name.
            name_prefix: format!("{}{:016x}", writer_prefix(writer_name)?, fastrand::u64(..)),
            names_taken: AtomicU64::new(0),
            cache: Mutex::new(Cache::with_weighter(limits.cache_bytes as u64, Weight)),
            leases: Mutex::default(),
        })))
    }

    pub fn location(&self) -> &BlobLocation {
        &self.0.location
    }

    pub(crate) fn raw(&self) -> &dyn Blobs {
        &*self.0.blobs
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.0.limits
    }

    pub(crate) fn new_name(&self) -> BlobName {
        format!("{}.{}", self.0.name_prefix, self.0.names_taken.fetch_add(1, Ordering::Relaxed)).into()
    }

    pub(crate) fn cached(&self, name: &BlobName, page: usize) -> Option<Cached> {
        self.0.cache.lock().get(&(name.clone(), page)).cloned()
    }

    pub(crate) fn cache(&self, name: &BlobName, page: usize, cached: Cached) {
        self.0.cache.lock().insert((name.clone(), page), cached);
    }

    /// Takes ownership of a blob, or joins its owners.
    pub(crate) fn lease(&self, name: &BlobName) -> Arc<Lease> {
        let mut leases = self.0.leases.lock();
        if let Some(lease) = leases.get(name).and_then(Weak::upgrade) {
            lease.is_waived.store(false, Ordering::Relaxed);
            return lease;
        }
        let lease = Arc::new(Lease { owner: self.clone(), name: name.clone(), is_waived: AtomicBool::new(false) });
        leases.insert(name.clone(), Arc::downgrade(&lease));
        lease
    }

    pub(crate) fn owns(&self, name: &str) -> bool {
        self.0.leases.lock().contains_key(name)
    }

    /// One of the blobs that this process owns, if they are not all among `names`.
    pub(crate) fn missing_from(&self, names: &[String]) -> Option<BlobName> {
        let names: HashSet<&str> = names.iter().map(String::as_str).collect();
        self.0.leases.lock().keys().find(|owned| !names.contains(&***owned)).cloned()
    }

    /// Deletes the blobs of runs among `names` that this process does not own.
    pub(crate) fn remove_unowned(&self, mut names: Vec<String>) -> Result<()> {
        // Only the name of a run or of an unfinished upload has a dot.
        names.retain(|name| name.contains('.') && !self.owns(name));
        names.iter().try_for_each(|name| self.raw().delete(name))
    }
}

/// How the names of all of a writer's blobs start.
pub(crate) fn writer_prefix(writer_name: &str) -> Result<String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    if writer_name.is_empty() || !writer_name.bytes().all(is_allowed) {
        return Err(Error::internal(format_args!("invalid name for a writer of blobs: {writer_name:?}")));
    }
    Ok(format!("{writer_name}."))
}

impl fmt::Debug for BlobStore {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("BlobStore").field(self.location()).finish()
    }
}

/// Ownership of a blob: dropping it deletes the blob.
#[derive(Debug)]
pub(crate) struct Lease {
    owner: BlobStore,
    name: BlobName,
    is_waived: AtomicBool,
}

impl Lease {
    /// Lets the blob outlive the lease.
    pub(crate) fn waive(&self) {
        self.is_waived.store(true, Ordering::Relaxed);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut leases = self.owner.0.leases.lock();
        if leases.get(&self.name).is_some_and(|current| current.strong_count() > 0) {
            // The blob found a new owner just as this one ended.
            return;
        }
        leases.remove(&self.name);
        drop(leases);
        if !*self.is_waived.get_mut()
            && let Err(error) = self.owner.raw().delete(&self.name)
        {
            tracing::warn!("an unused blob stays until the next start: {error}");
        }
    }
}
