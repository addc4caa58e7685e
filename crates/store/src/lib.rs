//! Durable collections over a commit log and immutable blobs.
