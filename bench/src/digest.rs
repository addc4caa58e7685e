//! Compares answers that are too large to keep.

use std::hash::{DefaultHasher, Hasher};
use std::io::BufRead;

use freshet_support::Session;

/// Stands for a set of rows in COPY's text format, whatever their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest {
    rows: usize,
    sum_of_hashes: u64,
}

impl Digest {
    pub fn of_query(session: &mut Session, sql: &str) -> Self {
        Self::of_lines(session.client().copy_out(&format!("COPY ({sql}) TO STDOUT")).unwrap())
    }

    pub fn of_lines(lines: impl BufRead) -> Self {
        lines.split(b'\n').fold(Self::default(), |digest, line| {
            let mut hasher = DefaultHasher::new();
            hasher.write(&line.unwrap());
            Self { rows: digest.rows + 1, sum_of_hashes: digest.sum_of_hashes.wrapping_add(hasher.finish()) }
        })
    }
}
