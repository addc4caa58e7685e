//! A connection that carries queries, one at a time. Each runs on the connection's own thread.

use std::cell::Cell;
use std::io::BufReader;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use freshet_batch::Rows;
use freshet_protocol::{Answer, Channel, Query, frame};
use freshet_value::{Error, Result, SqlState};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use crate::Replica;

/// An answer is sent in parts of about this size.
const ANSWER_BYTES: usize = 64 << 10;
/// How often a running query looks whether its connection is still open.
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) fn serve(reader: &mut BufReader<&Channel>, replica: &Replica) -> Result<()> {
    let mut stream = *reader.get_ref();
    while let Some(query) = frame::read(reader)? {
        let answer = catch_unwind(AssertUnwindSafe(|| answer(query, replica, stream)));
        let answer = answer.unwrap_or_else(|_| Err(Error::internal("the query made the replica panic")));
        frame::write(&mut stream, &Answer::Done(answer))?;
    }
    Ok(())
}

/// Sends all but the last part of the answer.
fn answer(query: Query, replica: &Replica, stream: &Channel) -> Result<Rows> {
    let mut rows = Rows::new();
    replica.query(query, &while_open(stream), &mut |row, count| {
        rows.push(row, count);
        if rows.bytes() < ANSWER_BYTES {
            return Ok(());
        }
        frame::write(&mut &*stream, &Answer::Rows(std::mem::take(&mut rows)))
    })?;
    Ok(rows)
}

/// Interrupts a query once its connection has been closed.
pub(crate) fn while_open(stream: &Channel) -> impl Fn() -> Result<()> {
    let checked = Cell::new(Instant::now());
    move || {
        if checked.get().elapsed() < CANCEL_CHECK_INTERVAL {
            return Ok(());
        }
        checked.set(Instant::now());
        match recv(stream.socket(), &mut [0_u8][..], RecvFlags::PEEK | RecvFlags::DONTWAIT) {
            Ok((1.., _)) | Err(Errno::AGAIN | Errno::INTR) => Ok(()),
            _ => Err(Error::new(SqlState::QUERY_CANCELED, "the query's connection was closed")),
        }
    }
}
