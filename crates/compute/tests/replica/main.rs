//! Drives a replica as its server would, and compares what it maintains with queries that are run once.

mod large;
mod lifecycle;
mod rig;
mod sockets;
mod temporal;
mod views;
