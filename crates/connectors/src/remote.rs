//! A driver's end of the connection to its task.

use std::io::{BufRead, BufReader, ErrorKind};
use std::net::Shutdown;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_catalog::Catalog;
use freshet_cluster::Endpoint;
use freshet_connect::{Notice, Statistics};
use freshet_protocol::{Channel, frame};
use freshet_value::{Error, Id};
use serde::Serialize;

use crate::driver::{Driver, End, silent};
use crate::status::Health;

/// A replica that has said nothing for this long loses its task, if another replica can take it.
const SILENCE: Duration = Duration::from_secs(5);
/// How long a message may take, once it has begun.
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a task is given to stop.
const HANG_UP_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Remote<'a> {
    pub driver: &'a Driver,
    catalog: Arc<Catalog>,
    replica: Id,
    channel: BufReader<Channel>,
    heard: Instant,
    /// What it was before the replica went silent.
    health_before_silence: Option<Health>,
    /// Of the earlier tasks.
    earlier: Statistics,
}

impl<'a> Remote<'a> {
    pub(crate) fn connect(driver: &'a Driver, catalog: Arc<Catalog>, replica: Id, to: &Endpoint) -> Result<Self, End> {
        let channel = to.open_task().map_err(|_| End::Lost)?;
        channel.socket().set_write_timeout(Some(MESSAGE_TIMEOUT)).map_err(|_| End::Lost)?;
        driver.report(|report| report.replica = Some(replica));
        let (channel, earlier) = (BufReader::new(channel), driver.report.lock().statistics);
        Ok(Self { driver, catalog, replica, channel, heard: Instant::now(), health_before_silence: None, earlier })
    }

    /// The first message is the `Task`, and the rest are `Order`s.
    pub fn send(&mut self, message: &impl Serialize) -> Result<(), End> {
        // A sink is sent no row that was written after its owner lost the right to it.
        self.driver.check_current(&mut self.catalog)?;
        frame::write(self.channel.get_mut(), message).map_err(|_| End::Lost)
    }

    /// Waits for one notice, for at most `timeout`. Those that every kind of task sends are dealt with here, and
    /// give `None`. This is also where the end of a task is noticed, so it is to be called every second or so.
    pub fn receive(&mut self, timeout: Duration) -> Result<Option<Notice>, End> {
        let notice = self.read(timeout)?;
        if let Err(end) = self.driver.check_current(&mut self.catalog) {
            self.discard(notice);
            return Err(end);
        }
        let Some(notice) = notice else { return self.check_silence().map(|()| None) };
        self.heard = Instant::now();
        if let Some(health) = self.health_before_silence.take() {
            self.driver.set_health(health);
        }
        match notice {
            Notice::Alive => {}
            Notice::Running => self.driver.set_health(Health::Running),
            Notice::Stalled(error) => self.driver.set_health(Health::Stalled(error)),
            Notice::Ended(failure) => return Err(End::Failed(failure)),
            Notice::Statistics(latest) => {
                let (messages, bytes) = (self.earlier.messages + latest.messages, self.earlier.bytes + latest.bytes);
                self.driver.report(|report| report.statistics = Statistics { messages, bytes, ..latest });
            }
            other => return Ok(Some(other)),
        }
        Ok(None)
    }

    /// The end that a failed commit means. It is no failure if the object was changed meanwhile.
    pub fn explain(&mut self, error: Error) -> End {
        self.driver.check_current(&mut self.catalog).err().unwrap_or_else(|| error.into())
    }

    /// Gives a task that may still be running the time to let go of its upstream.
    pub(crate) fn hang_up(mut self, end: &End) {
        self.driver.report(|report| report.replica = None);
        if matches!(end, End::Lost) || self.channel.get_ref().socket().shutdown(Shutdown::Write).is_err() {
            return;
        }
        let began = Instant::now();
        while began.elapsed() < HANG_UP_TIMEOUT
            && let Ok(notice) = self.read(HANG_UP_TIMEOUT)
        {
            self.discard(notice);
        }
    }

    /// Deletes the blobs that came with a notice.
    fn discard(&self, notice: Option<Notice>) {
        if let Some(Notice::Commit(batch)) = notice {
            let runs = batch.runs.into_iter().map(|(_, run)| run).chain(batch.rejects);
            runs.for_each(|run| drop(self.driver.coordinator.store.adopt(run)));
        }
    }

    fn read(&mut self, timeout: Duration) -> Result<Option<Notice>, End> {
        let limit = |channel: &BufReader<Channel>, timeout: Duration| {
            channel
                .get_ref()
                .socket()
                .set_read_timeout(Some(timeout.max(Duration::from_micros(1))))
                .map_err(|_| End::Lost)
        };
        limit(&self.channel, timeout)?;
        match self.channel.fill_buf() {
            Ok(_) => limit(&self.channel, MESSAGE_TIMEOUT)?,
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => return Ok(None),
            Err(_) => return Err(End::Lost),
        }
        frame::read(&mut self.channel).ok().flatten().map(Some).ok_or(End::Lost)
    }

    fn check_silence(&mut self) -> Result<(), End> {
        if self.heard.elapsed() < SILENCE {
            return Ok(());
        }
        let online: Vec<Id> = self.driver.online().into_iter().map(|(id, _)| id).collect();
        if online != [self.replica] {
            return Err(End::Lost);
        }
        self.health_before_silence.get_or_insert_with(|| self.driver.report.lock().health.clone());
        self.driver.set_health(Health::Stalled(silent()));
        Ok(())
    }
}
