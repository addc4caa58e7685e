//! Durable collections over a commit log and immutable blobs.
//!
//! A collection is a sum of [`Update`]s, kept as a few sorted [`Run`]s. A write is more runs: a [`Sorter`] makes them,
//! and the [`Store`] records them in the [`Log`]. A read merges the runs of a [`Snapshot`], and needs only a
//! [`BlobStore`], so any process can do it. In the background, checkpoints move runs from memory to [`Blobs`], and
//! merges keep them few and free of history that no one may read.
//!
//! A [`Location`] says what the two are: files in a directory, or PostgreSQL and S3.

mod aging;
mod alteration;
mod background;
mod backward;
mod blob;
mod blob_merge;
mod blob_store;
mod blobs;
mod block;
mod bound;
mod checkpoint;
mod codec;
mod collection;
mod column_buffer;
mod compare;
mod cursor;
mod cutoff;
mod directory;
mod disk;
mod files;
mod image;
mod journal;
mod keyring;
mod limits;
mod location;
mod log;
mod manifest;
mod merge;
mod pile;
mod pin;
mod recovery;
mod run;
mod run_blob;
mod run_reader;
mod saved;
mod scan;
mod secrets;
mod shared;
mod snapshot;
mod sorter;
mod state;
mod store;
mod updates;
mod watermark;

pub use aging::Aging;
pub use blob::Blob;
pub use blob_store::BlobStore;
pub use blobs::{BlobLocation, Blobs, S3Url, Upload};
pub use bound::Part;
pub use compare::{Anomaly, Difference};
pub use cursor::{Changes, CountedRow, Cursor};
pub use cutoff::Cutoff;
pub use disk::{Disk, DiskFile};
pub use image::Image;
pub use limits::Limits;
pub use location::{Location, Media};
pub use log::{Authority, Document, Log, PostgresTls, PostgresUrl, Sequence, SslMode};
pub use run::Run;
pub use saved::{Mark, Premises, SavedPart, SavedState};
pub use scan::{BlockColumns, Piece, Scan};
pub use secrets::Secrets;
pub use snapshot::Snapshot;
pub use sorter::Sorter;
pub use store::{Commit, Logged, Readable, Store};
pub use updates::{Update, Updates};
