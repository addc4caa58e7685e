//! What the server and a replica say to each other, and the encrypted link that they say it over.
//!
//! A replica's process is started with a [`Launch`], and listens. Each connection to it is a [`Channel`], on which both
//! ends show their [`Tokens`] and then exchange `messages`, one in each [`frame`].

mod accounts;
mod channel;
pub mod frame;
mod launch;
mod loan;
mod messages;
mod tokens;

pub use accounts::{Accounts, DataflowAccount, Held, OperatorAccount, ProcessAccount};
pub use channel::Channel;
pub use launch::{Launch, OUT_OF_MEMORY_STATUS, await_start, listen};
pub use loan::{LentBatch, LentIndex, Loan};
pub use messages::{
    Answer, Command, Dataflow, Hello, Initial, Output, Purpose, Query, ReplicaConfig, Report, Saved, Start,
};
pub use tokens::{Tokens, await_end};
