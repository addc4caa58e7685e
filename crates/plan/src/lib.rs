//! From a syntax tree to a plan, without I/O.
//!
//! [`bind`] settles names and types, and gives a [`Relation`]: what a query means. The optimizer rewrites it, and
//! lowers it to a [`Plan`] for one of two [`Target`]s: to run once, or to maintain as a dataflow. [`explain`] shows
//! each stage.

pub mod bind;
mod builders;
mod environment;
mod inspect;
mod physical;
mod relation;
mod statement;
mod traverse;

use freshet_value::Result;

pub use environment::{ColumnDefault, Contents, IndexShape, Names, Objects, Shape, TableRules, UniqueKey};
pub use inspect::KeyReads;
pub use physical::{Bounds, ColumnBounds, DeltaPath, DeltaStep, Join, JoinInput, JoinRows, Plan, Source};
pub use relation::{ApplyKind, JoinKind, LocalId, Relation};
pub use statement::*;

/// What a plan is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    OneShot,
    Dataflow,
}

/// Plans a query to run once. The plan yields exactly the query's columns, in its order. Parameters stay symbolic.
pub fn plan_query(_query: Query, _objects: &dyn Objects) -> Result<Plan> {
    todo!()
}

/// Plans a relation to run once, with its rows in no particular order: the rows of a [`Write`].
pub fn plan_rows(_relation: Relation, _objects: &dyn Objects) -> Result<Plan> {
    todo!()
}

/// Plans a relation to be maintained. Fails with 0A000 if its value depends on more than its sources and the
/// passing of time; see [`Relation::bind_parameters`].
pub fn plan_dataflow(_relation: Relation, _objects: &dyn Objects) -> Result<Plan> {
    todo!()
}

/// One stage of planning `query`, as lines of an indented tree.
pub fn explain(_query: Query, _target: Target, _stage: freshet_sql::ast::ExplainStage, _objects: &dyn Objects) -> Result<String> {
    todo!()
}

/// A finished plan, as lines of an indented tree.
pub fn explain_plan(_plan: &Plan, _objects: &dyn Objects) -> String {
    todo!()
}
