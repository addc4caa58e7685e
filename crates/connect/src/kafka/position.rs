//! How far a source has read, and whether its topic can still tell what came next.

use std::collections::BTreeMap;

use freshet_format::debezium::Order;
use freshet_value::{Error, Result};
use serde::{Deserialize, Serialize};

/// An offset for each partition.
pub type Offsets = BTreeMap<i32, i64>;

/// Stored, as JSON, with the rows that come before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// A partition that is absent is read from its beginning.
    pub next: Offsets,
    /// Where the reading that gave the rows began.
    start: Offsets,
    /// The offset and the checksum of each partition's last message. A log that was cut short and has grown again
    /// has another message there.
    last: BTreeMap<i32, (i64, u32)>,
    pub topic_id: Option<String>,
    /// Every message written before this moment has been read. Only for a source with keys.
    pub complete_unix_ms: Option<u64>,
    /// Debezium's events up to this one, which is a `TRUNCATE`, are passed over. Only with several partitions.
    pub emptied: Option<Order>,
}

/// What a topic holds now.
pub struct Extent {
    pub id: Option<String>,
    /// By partition.
    pub firsts: Vec<i64>,
    pub ends: Vec<i64>,
}

/// Why going on from a position could give wrong rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Break {
    Replaced,
    Expired {
        partition: i32,
        from: i64,
        to: i64,
    },
    Truncated {
        partition: i32,
    },
    TombstonesExpired,
    /// Debezium sends a `TRUNCATE` to one partition, so it has no place among the messages of the others.
    Emptied,
}

/// How a message stands to a position.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Next,
    /// Offsets before it have no message: they were compacted, aborted or a transaction's markers.
    AfterGap,
    AlreadyRead,
}

impl Position {
    pub fn starting_at(start: Offsets, topic_id: Option<String>) -> Self {
        Self { next: start.clone(), start, topic_id, ..Self::default() }
    }

    /// `origin` is where the source was made to start, if that is not the beginning. The first release stored only
    /// the offsets.
    pub fn parse(text: &str, origin: Option<&str>) -> Result<Self> {
        let Ok(next) = serde_json::from_str::<Offsets>(text) else {
            return serde_json::from_str(text).map_err(Error::internal);
        };
        let start = origin.map(|origin| Self::parse(origin, None)).transpose()?.unwrap_or_default().next;
        Ok(Self { next, start, ..Self::default() })
    }

    pub fn to_json(&self) -> Result<String> {
        serde_json::to_string(self).map_err(Error::internal)
    }

    pub fn is_of(&self, topic_id: &Option<String>) -> bool {
        self.topic_id.is_none() || topic_id.is_none() || self.topic_id == *topic_id
    }

    pub fn check(&self, topic: &Extent) -> Result<(), Break> {
        if !self.is_of(&topic.id) {
            return Err(Break::Replaced);
        }
        for (&partition, &next) in &self.next {
            match topic.firsts.get(partition as usize).zip(topic.ends.get(partition as usize)) {
                Some((&first, _)) if next < first => {
                    return Err(Break::Expired { partition, from: next, to: first - 1 });
                }
                Some((_, &end)) if next <= end => {}
                _ => return Err(Break::Truncated { partition }),
            }
        }
        Ok(())
    }

    /// Whether the topic has dropped nothing from the start of its log that the rows may have come from.
    pub fn is_retained_by(&self, topic: &Extent) -> bool {
        let start = |partition| self.start.get(&partition).filter(|_| self.is_of(&topic.id)).copied().unwrap_or(0);
        (0..).zip(&topic.firsts).all(|(partition, first)| *first <= start(partition))
    }

    /// Where to begin, to read all that the source should have of the topic.
    pub fn rewound(&self, topic: &Extent) -> Self {
        let mut rewound = Self { topic_id: topic.id.clone(), ..Self::default() };
        rewound.emptied = self.emptied.filter(|_| self.is_of(&topic.id));
        for (partition, (&first, &end)) in (0..).zip(topic.firsts.iter().zip(&topic.ends)) {
            let start = self.start.get(&partition).filter(|it| self.is_of(&topic.id) && (first + 1..=end).contains(it));
            rewound.start.insert(partition, *start.unwrap_or(&first));
            // The beginning has no offset yet, since retention may move it before the first fetch.
            rewound.next.extend(start.map(|start| (partition, *start)));
        }
        rewound
    }

    /// Where to fetch from: the last message is read again if it may still be there, to be compared.
    pub fn resume_at(&self, partition: i32, first: i64) -> Option<i64> {
        let last = self.last.get(&partition).map(|(offset, _)| *offset).filter(|offset| *offset >= first);
        last.or(self.next.get(&partition).copied())
    }

    /// The caller also has to [`Self::remember`] each partition's last message, before the position is stored.
    pub fn advance(&mut self, partition: i32, offset: i64, checksum: impl FnOnce() -> u32) -> Result<Step, Break> {
        let next = self.next.entry(partition).or_insert(offset);
        if offset < *next {
            let is_same = self.last.get(&partition) == Some(&(offset, checksum()));
            return if is_same { Ok(Step::AlreadyRead) } else { Err(Break::Truncated { partition }) };
        }
        Ok(if std::mem::replace(next, offset + 1) == offset { Step::Next } else { Step::AfterGap })
    }

    pub fn remember(&mut self, partition: i32, offset: i64, checksum: u32) {
        self.last.insert(partition, (offset, checksum));
    }

    /// Moves on to `offset` without a message. Returns whether that passed any offset.
    pub fn skip_to(&mut self, partition: i32, offset: i64) -> bool {
        let next = self.next.entry(partition).or_insert(offset);
        std::mem::replace(next, offset.max(*next)) < offset
    }

    /// How many offsets lie between here and the end of a partition.
    pub fn distance(&self, partition: i32, end: i64) -> u64 {
        let next = self.next.get(&partition).or(self.start.get(&partition));
        (end - next.unwrap_or(&0)).max(0) as u64
    }
}

impl Break {
    pub fn describe(self, topic: &str) -> String {
        let topic = format!("Kafka topic \"{topic}\"");
        match self {
            Self::Replaced => format!("{topic} was deleted and made again"),
            Self::Expired { partition, from, to } => {
                format!("partition {partition} of {topic} has deleted offsets {from} to {to} unread")
            }
            Self::Truncated { partition } => {
                format!("partition {partition} of {topic} was truncated, and no longer has all that was read")
            }
            Self::Emptied => format!("the table behind {topic} was truncated"),
            Self::TombstonesExpired => {
                format!("{topic} was left unread for longer than its delete.retention.ms, and may have dropped deletes")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_release_s_positions_go_on_where_they_were() {
        let position = Position::parse(r#"{"0":7,"1":0}"#, Some(r#"{"0":5}"#)).unwrap();
        let topic = Extent { id: Some("new".into()), firsts: vec![2, 0], ends: vec![9, 0] };
        assert_eq!((position.check(&topic), position.resume_at(0, 2)), (Ok(()), Some(7)));
        assert_eq!(position.rewound(&topic).next, [(0, 5)].into());
        assert_eq!(Position::parse(&position.to_json().unwrap(), None).unwrap(), position);
    }
}
