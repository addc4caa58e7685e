//! The Kafka source: its options, what each message does to it, and what to do when its topic breaks off.
//!
//! A source with keys stands for the topic's present state. So if the topic cannot tell what changed, but still has
//! all of that state, it is read again and the difference is committed. Any other source fails until it is resynced.

use std::time::{Duration, Instant};

use freshet_value::{Error, Id, Interval, Result, SqlState};
use rdkafka::message::OwnedMessage;
use rdkafka::{Message, Offset};

use super::client::{Brokers, Isolation, Probe};
use super::message::{Change, Unpacker, pin_formats};
use super::position::{Break, Extent, Offsets, Position};
use super::reader::{Phase, Reader, Source, Stop};
use super::topic;
use crate::codec::Undecoded;
use crate::{Connections, Failure, KafkaSource, Layout, Notice, Options, Output, Reject, Setback, SourceTask};

const DEFAULT_REFRESH_INTERVAL: Duration = Duration::from_secs(5);
/// How long a topic that has just been made may take to be known to every broker, and to have its leaders.
const NEW_TOPIC_TIME: Duration = Duration::from_secs(3);
/// The name under which the first position is pinned.
const START: &str = "start";

pub struct Settings<'a> {
    pub topic: &'a str,
    pub group_prefix: &'a str,
    pub refresh_interval: Duration,
}

impl<'a> Settings<'a> {
    fn new(options: &'a Options) -> Result<Self> {
        const REFRESH: &str = "topic metadata refresh interval";
        options.allow(&["topic", "start offset", "group id prefix", REFRESH])?;
        let duration = |text| {
            let micros = Interval::parse(text).ok().and_then(|it| u64::try_from(it.total_micros()).ok());
            let duration = micros.map(Duration::from_micros).filter(|it| (1..=3600).contains(&it.as_secs()));
            duration.ok_or_else(|| Options::invalid(REFRESH, "from '1s' to '1h'"))
        };
        Ok(Self {
            topic: topic::name(options, "topic")?,
            group_prefix: options.text("group id prefix")?.unwrap_or(""),
            refresh_interval: options.text(REFRESH)?.map_or(Ok(DEFAULT_REFRESH_INTERVAL), duration)?,
        })
    }
}

/// Checks a new source, pins what must not change, and gives its columns.
pub fn describe_source(source: &mut KafkaSource, connections: &Connections) -> Result<Layout> {
    describe(source, connections).map_err(|error| connections.redact(error))
}

fn describe(source: &mut KafkaSource, connections: &Connections) -> Result<Layout> {
    let topic = Settings::new(&source.options)?.topic.to_owned();
    pin_formats(source, connections)?;
    let layout = Unpacker::new(source, connections)?.layout;
    let probe = Brokers::new(&connections.get(source.connection)?.options)?.probe(Isolation::Committed)?;
    let began = Instant::now();
    let extent = loop {
        match extent(&probe, &topic) {
            Err(_) if began.elapsed() < NEW_TOPIC_TIME => std::thread::sleep(NEW_TOPIC_TIME / 30),
            outcome => break outcome?,
        }
    };
    if source.options.contains("start offset") {
        let start = start_offsets(source.options.list("start offset"), &extent.firsts, &extent.ends)?;
        source.pinned.insert(START.into(), Position::starting_at(start, extent.id).to_json()?);
    }
    Ok(layout)
}

fn start_offsets(given: &[String], first: &[i64], ends: &[i64]) -> Result<Offsets> {
    if given.len() > ends.len() {
        return Err(Options::invalid("start offset", &format!("a list of at most {}, one a partition", ends.len())));
    }
    let mut position = Offsets::new();
    for (partition, (text, (first, end))) in (0..).zip(given.iter().zip(first.iter().zip(ends))) {
        let wanted = || Options::invalid("start offset", &format!("from 0 to {end} for partition {partition}"));
        let offset = text.parse().ok().filter(|offset| (0..=*end).contains(offset)).ok_or_else(wanted)?;
        position.extend((offset > *first).then_some((partition, offset)));
    }
    Ok(position)
}

fn extent(probe: &Probe, topic: &str) -> Result<Extent> {
    // The id comes first: if the topic is replaced meanwhile, the next look at it shows that.
    let (id, partitions) = (probe.topic_id(topic)?, probe.partitions(topic)?.ok_or_else(|| topic::missing(topic))?);
    let [firsts, ends] = [Offset::Beginning, Offset::End].map(|which| probe.offsets(topic, partitions, which));
    Ok(Extent { id, firsts: firsts?, ends: ends? })
}

pub fn run_source(spec: &KafkaSource, task: &SourceTask, output: &mut Output) -> Result<(), Failure> {
    let brokers = Brokers::new(&task.connections.get(spec.connection)?.options)?;
    let origin = spec.pinned.get(START).map(String::as_str);
    let position = task.position.as_deref().or(origin).map(|text| Position::parse(text, origin)).transpose()?;
    let mut source = Source {
        id: task.id,
        settings: Settings::new(&spec.options)?,
        probe: brokers.probe(Isolation::Committed)?,
        brokers,
        unpacker: Unpacker::new(spec, &task.connections)?,
        position: position.unwrap_or_default(),
        judged: Offsets::new(),
    };
    let target = task.targets.first().ok_or_else(|| Error::internal("a Kafka source has no relation"))?;
    let mut start = if task.position.is_none() { Start::New } else { Start::Stored };
    let mut resync = target.resync;
    loop {
        let phase = prepare(&mut source, start, std::mem::take(&mut resync), output)?;
        let is_awaited = phase != Phase::Resuming || !target.loaded || target.setback.is_some();
        let mut reader = Reader::new(&mut source, phase, is_awaited)?;
        match reader.run(output) {
            Err(Stop::Broken(cause)) => start = Start::Broken(cause),
            Err(Stop::Failed(error)) => {
                // Closing the consumer takes seconds when its broker has gone.
                output.line.send(&Notice::Stalled(task.connections.redact(error.clone())))?;
                return Err(error.into());
            }
        }
    }
}

/// Where a reader's position comes from.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    /// The source's definition.
    New,
    Stored,
    /// A reader that could not go on.
    Broken(Break),
}

/// Compares the position with the topic, and moves it back if the topic is to be read from its start.
fn prepare(source: &mut Source, start: Start, resync: bool, output: &mut Output) -> Result<Phase, Failure> {
    let (topic, position) = (source.settings.topic, &mut source.position);
    let extent = extent(&source.probe, topic)?;
    let broken = match start {
        Start::New => position.check(&extent).err().filter(|cause| *cause != Break::Replaced),
        Start::Stored => position.check(&extent).err(),
        Start::Broken(cause) => Some(cause),
    };
    let is_retained = broken == Some(Break::Emptied) || position.is_retained_by(&extent);
    let can_mend = !source.unpacker.layout.key.is_empty() && is_retained;
    if let Some(cause) = broken.filter(|_| !resync && !can_mend) {
        let hint =
            "ALTER SOURCE ... RESYNC replaces the source's rows with those of the messages that the topic has now.";
        return Err(Failure::Permanent(Error::new(SqlState::DATA_CORRUPTED, cause.describe(topic)).with_hint(hint)));
    }
    if start == Start::New {
        *position = position.rewound(&extent);
        return Ok(Phase::Loading);
    }
    let Some(reason) = broken.map(|cause| cause.describe(topic)).or(resync.then(|| "it is resynced".into())) else {
        position.topic_id = extent.id;
        return Ok(Phase::Resuming);
    };
    output.set_back([(0, Setback::Behind(reason))])?;
    output.writers[0].truncate()?;
    let is_same_log = !matches!(broken, Some(Break::Replaced | Break::Truncated { .. }));
    source.judged = if is_same_log { position.next.clone() } else { Offsets::new() };
    *position = position.rewound(&extent);
    Ok(Phase::Reloading)
}

/// A message before `judged` has been read before, and is not recorded as a reject again.
pub fn write(
    source: Id,
    unpacker: &mut Unpacker,
    message: &impl Message,
    judged: &Offsets,
    output: &mut Output,
) -> Result<()> {
    let (key, value) = (message.key(), message.payload());
    output.statistics.messages += 1;
    output.statistics.bytes += [key, value].into_iter().flatten().map(|bytes| bytes.len() as u64).sum::<u64>();
    let was_read = judged.get(&message.partition()).is_some_and(|next| message.offset() < *next);
    match unpacker.unpack(message, was_read, output) {
        Ok(Change::Add(row)) => output.writers[0].add(&[], row, 1),
        Ok(Change::Upsert { key, row }) => output.writers[0].upsert(key, row),
        Ok(Change::Truncate) => output.writers[0].truncate(),
        Ok(Change::Outdated) => Ok(()),
        Err(Undecoded::Unavailable(error)) => Err(error),
        Err(Undecoded::Malformed(error)) => {
            remove_row(unpacker, message, output)?;
            if was_read {
                return Ok(());
            }
            let (stream, position) = (Some(message.partition()), Some(message.offset()));
            output.reject(&Reject { source, stream, position, key, value, error: &error.message })
        }
    }
}

/// The key's row is outdated even if its new value cannot be read, so the message counts as its tombstone.
fn remove_row(unpacker: &mut Unpacker, message: &impl Message, output: &mut Output) -> Result<()> {
    let (key, topic) = (message.key().map(<[u8]>::to_vec), message.topic().into());
    let tombstone =
        OwnedMessage::new(None, key, topic, message.timestamp(), message.partition(), message.offset(), None);
    match unpacker.unpack(&tombstone, false, output) {
        Ok(Change::Upsert { key, .. }) => output.writers[0].upsert(key, None),
        Err(Undecoded::Unavailable(error)) => Err(error),
        _ => Ok(()),
    }
}
