//! The faults that are statements: clusters are resized, and objects made, replaced and dropped under their readers.

use std::collections::HashMap;

use fastrand::Rng;

use super::link::Link;
use super::schema::{CLUSTERS, name};
use super::stage::Stage;
use crate::bank::{Bank, VIEWS};
use crate::history::Fate;

/// In the name of each object that comes and goes.
pub const SPARE: &str = "_spare";

/// A second materialized view with the same definition.
pub fn spare_name(bank: Bank, view: usize) -> String {
    name(bank, view) + SPARE
}

/// Each method returns whether its statement was acknowledged.
pub struct Objects<'a> {
    stage: &'a Stage,
    sizes: &'a [String],
    /// By name, whether a spare exists. One that is not listed does not, and `None` is after a lost answer.
    spares: HashMap<String, Option<bool>>,
}

impl<'a> Objects<'a> {
    pub fn new(stage: &'a Stage, sizes: &'a [String]) -> Self {
        Self { stage, sizes, spares: HashMap::new() }
    }

    pub fn resize(&self, rng: &mut Rng) -> bool {
        let size = &self.sizes[rng.usize(..self.sizes.len())];
        self.run(&format!("ALTER CLUSTER {} SET (SIZE '{size}')", cluster(rng))) == Fate::Committed
    }

    pub fn replicate(&self, cluster: &str, factor: u8) -> bool {
        self.run(&format!("ALTER CLUSTER {cluster} SET (REPLICATION FACTOR {factor})")) == Fate::Committed
    }

    pub fn toggle_view(&mut self, rng: &mut Rng) -> bool {
        let (bank, view) = any_view(rng);
        let definition = format!("IN CLUSTER {} AS {}", cluster(rng), VIEWS[view].query(bank));
        self.toggle("MATERIALIZED VIEW", spare_name(bank, view), "", &definition)
    }

    pub fn toggle_index(&mut self, rng: &mut Rng) -> bool {
        const KEYS: &[(&str, &str, &str)] = &[
            ("public.", "busy", "key"),
            ("public.", "rebuilt", "key"),
            ("here.", "accounts", "id"),
            ("here.", "tallies", "key"),
            ("there.", "accounts", "id"),
            ("there.", "branches", "key"),
        ];
        let (schema, relation, key) = KEYS[rng.usize(..KEYS.len())];
        let definition = format!("IN CLUSTER {} ON {schema}{relation} ({key})", cluster(rng));
        self.toggle("INDEX", format!("{schema}{relation}{SPARE}_index"), schema, &definition)
    }

    /// Gives a materialized view the definition that it has, and perhaps another cluster.
    pub fn replace_view(&self, rng: &mut Rng) -> bool {
        let mut views = std::iter::repeat_with(|| any_view(rng));
        let (bank, view) = views.find(|(_, view)| VIEWS[*view].cluster.is_some()).unwrap();
        let (name, cluster, query) = (name(bank, view), cluster(rng), VIEWS[view].query(bank));
        self.run(&format!("CREATE OR REPLACE MATERIALIZED VIEW {name} IN CLUSTER {cluster} AS {query}"))
            == Fate::Committed
    }

    /// Drops the object if it exists, and else makes it. So an acknowledged statement that was lost gives an error.
    fn toggle(&mut self, kind: &str, name: String, implied_schema: &str, definition: &str) -> bool {
        let exists = self.spares.get(&name).copied().unwrap_or(Some(false));
        let fate = self.run(&match exists {
            Some(false) => format!("CREATE {kind} {} {definition}", &name[implied_schema.len()..]),
            Some(true) => format!("DROP {kind} {name}"),
            None => format!("DROP {kind} IF EXISTS {name}"),
        });
        let now = match fate {
            Fate::Committed => Some(exists == Some(false)),
            Fate::Aborted => exists,
            Fate::Unknown => None,
        };
        self.spares.insert(name, now);
        fate == Fate::Committed
    }

    fn run(&self, sql: &str) -> Fate {
        let mut link = Link::to_server(self.stage);
        // A replacement waits for its new definition to hydrate.
        link.query("SET statement_timeout = '4s'").map_or(Fate::Aborted, |_| link.commit(sql))
    }
}

pub fn cluster(rng: &mut Rng) -> &'static str {
    CLUSTERS[rng.usize(..CLUSTERS.len())]
}

fn any_view(rng: &mut Rng) -> (Bank, usize) {
    (Bank::ALL[rng.usize(..Bank::ALL.len())], rng.usize(..VIEWS.len()))
}
