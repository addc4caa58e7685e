//! The ways in which one query can be asked. All must give the same answer.

use std::fmt;

use super::{Outcome, Session};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Select,
    MaterializedView,
    IndexedView,
}

impl Form {
    pub const ALL: [Self; 3] = [Self::Select, Self::MaterializedView, Self::IndexedView];
    pub const MAINTAINED: [Self; 2] = [Self::MaterializedView, Self::IndexedView];

    /// The statements that give this form to a query of `arity` columns, and the query that reads the result.
    pub fn definition(self, name: &str, arity: usize, query: &str) -> (Vec<String>, String) {
        // The query's own column names need not be distinct.
        let columns = (0..arity).map(|column| format!("c{column}")).collect::<Vec<_>>().join(", ");
        let view = format!("VIEW {name} ({columns}) AS {query}");
        let statements = match self {
            Self::Select => return (Vec::new(), query.into()),
            Self::MaterializedView => vec![format!("CREATE MATERIALIZED {view}")],
            Self::IndexedView => vec![format!("CREATE {view}"), format!("CREATE INDEX ON {name} (c0)")],
        };
        (statements, format!("SELECT * FROM {name}"))
    }

    /// Carries out the [`definition`](Self::definition), wholly or not at all, and returns the query that reads it.
    pub fn create(self, session: &mut Session, name: &str, arity: usize, query: &str) -> Outcome<String> {
        let (statements, select) = self.definition(name, arity, query);
        for (done, statement) in statements.iter().enumerate() {
            if let Err(failure) = session.execute(statement) {
                return if done > 0 { self.remove(session, name).and(Err(failure)) } else { Err(failure) };
            }
        }
        Ok(select)
    }

    pub fn remove(self, session: &mut Session, name: &str) -> Outcome<()> {
        match self {
            Self::Select => Ok(()),
            Self::MaterializedView => session.execute(&format!("DROP MATERIALIZED VIEW {name}")).map(drop),
            Self::IndexedView => session.execute(&format!("DROP VIEW {name} CASCADE")).map(drop),
        }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Select => "as written",
            Self::MaterializedView => "as a materialized view",
            Self::IndexedView => "as an indexed view",
        })
    }
}
