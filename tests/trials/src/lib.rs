//! Long runs against a server, which `docs/reliability.md` describes.
//!
//! The [`soak`] records a [`history`] under faults, and [`check`] judges it, with no I/O. The [`load`] watches what a
//! busy server uses.

pub mod bank;
pub mod check;
pub mod history;
pub mod load;
mod process;
mod server;
pub mod soak;
