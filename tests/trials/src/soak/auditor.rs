//! A client that reads a bank's views, on any cluster, in one statement or in a transaction.

use fastrand::Rng;

use super::link::{Link, numbers};
use super::objects::spare_name;
use super::schema::{CLUSTERS, name, union};
use super::stage::{self, Stage};
use crate::bank::{Bank, Row, TALLIES, VIEWS};
use crate::history::{Audit, Fate};

pub const WORK: &str = "audit";

pub fn work(stage: &Stage, bank: Bank, mut rng: Rng) {
    let mut link = Link::to_server(stage);
    while stage.works_after(rng.u64(..200)) {
        audit(&mut link, bank, some_views(&mut rng), &mut rng);
    }
}

/// The tallies and one other.
pub fn some_views(rng: &mut Rng) -> Vec<usize> {
    vec![TALLIES, rng.usize(TALLIES + 1..VIEWS.len())]
}

pub fn audit(link: &mut Link, bank: Bank, views: Vec<usize>, rng: &mut Rng) -> Option<Vec<Row>> {
    let stage = link.stage;
    link.query(&format!("SET cluster = {}", CLUSTERS[rng.usize(..CLUSTERS.len())])).ok()?;
    let relation = |&view: &usize| (view, if rng.u8(..8) == 0 { spare_name(bank, view) } else { name(bank, view) });
    let mut relations: Vec<_> = views.iter().map(relation).collect();
    rng.shuffle(&mut relations);
    let (lines, span) = stage.timed(|| {
        if rng.bool() {
            return link.query(&union(relations)).ok();
        }
        let mut lines = Vec::new();
        let fate = link.transact(|link| {
            for relation in relations {
                lines.extend(link.query(&union([relation]))?);
            }
            Ok(true)
        });
        (fate == Fate::Committed).then_some(lines)
    });
    let mut rows: Vec<_> = lines?.iter().map(|line| parse(line)).collect();
    rows.sort_unstable();
    stage.history().bank(bank).audits.push(Audit { views, rows: rows.clone(), span });
    stage.succeed(stage::of(bank, WORK));
    stage.note_audit(bank);
    Some(rows)
}

/// A row of a [`union`].
pub fn parse(line: &str) -> Row {
    let [view, values @ ..] = numbers::<4>(line);
    Row { view: view as usize, values }
}
