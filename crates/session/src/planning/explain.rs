//! EXPLAIN.

use freshet_catalog::builtin::roles::MONITOR;
use freshet_catalog::{Definition, Entry, PlanningScope, ddl};
use freshet_plan::{Query, Relation, Target, bind};
use freshet_sql::ast::{Explain, ExplainStage, ExplainSubject, Name, ObjectKind, Statement};
use freshet_value::{Column, Error, Id, Result, Type};

use crate::Session;
use crate::planning::compile::bind_write;
use crate::planning::costs::explain_costs;
use crate::planning::planner::named_relations;
use crate::planning::timestamp::explain_timestamp;
use crate::statements::as_of::Instant;

pub fn describe(session: &Session, explain: &Explain, parameters: &mut Vec<Type>) -> Result<String> {
    if let Explain { analyze: true, stage: None, subject: ExplainSubject::Object(kind, name) } = explain {
        return explain_costs(session, explained(session, *kind, name)?);
    }
    if explain.analyze {
        return Err(Error::unsupported("EXPLAIN ANALYZE"));
    }
    let (names, stage) = (session.names(), explain.stage.unwrap_or(ExplainStage::Physical));
    let show = |query: Query, target: Target, scope: PlanningScope| freshet_plan::explain(query, target, stage, &scope);
    match &explain.subject {
        ExplainSubject::Statement(Statement::Query(query)) => {
            let query = bind::query(query, &names, parameters)?;
            session
                .planner()
                .with_scope_for(&named_relations(&query.relation), |scope| show(query, Target::OneShot, scope))
        }
        ExplainSubject::Statement(Statement::AsOf { query, time }) => {
            Instant::bind(time, parameters)?;
            let query = bind::query(query, &names, parameters)?;
            session.planner().historical(true).with_scope(|scope| show(query, Target::OneShot, scope))
        }
        ExplainSubject::Statement(Statement::Write(write)) => {
            let write = bind_write(session, &names, write, parameters)?;
            session.planner().with_scope(|scope| show(as_query(write.rows, &[]), Target::OneShot, scope))
        }
        ExplainSubject::Statement(_) => Err(Error::unsupported("EXPLAIN of this statement")),
        ExplainSubject::Timestamp { query, as_json } => {
            let planned = session.planner().plan_query(bind::query(query, &names, parameters)?)?;
            Ok(explain_timestamp(session, &planned, *as_json))
        }
        ExplainSubject::CreateMaterializedView(create) => {
            let name = create.cluster.as_ref().map_or(&session.settings().cluster, |cluster| &cluster.text);
            let (cluster, query) =
                (Some(names.catalog.cluster(name)?.id), bind::query(&create.query.node, &names, parameters)?);
            session.planner().with_scope(|scope| show(query, Target::Dataflow, PlanningScope { cluster, ..scope }))
        }
        ExplainSubject::Object(kind, name) => {
            let entry = explained(session, *kind, name)?;
            let query = as_query(names.catalog.definition(entry)?, entry.columns());
            session.planner().with_scope(|scope| match entry.record.placement() {
                None => show(query, Target::OneShot, scope),
                // A dataflow uses the indexes that were there before it, or before its replacement.
                Some(_) => PlanningScope {
                    is_readable: &|id: Id| id < entry.id || entry.record.replaced_at().is_some(),
                    ..scope
                }
                .for_dataflow(entry, |scope| show(query, Target::Dataflow, scope)),
            })
        }
    }
}

/// A plan shows no rows, so it is for those who monitor as well as for those who read.
fn explained<'s>(session: &'s Session, kind: ObjectKind, name: &Name) -> Result<&'s Entry> {
    let entry = ddl::resolve(session.names(), kind, name)?;
    let relation = if let Definition::Index(index) = &entry.record.definition { index.on } else { entry.id };
    if !session.authority().rights().includes(MONITOR) {
        session.authority().rights().require_readable(session.transaction.catalog().entry(relation)?)?;
    }
    Ok(entry)
}

/// A plan shows no types, so columns that are not given need none.
fn as_query(relation: Relation, named: &[Column]) -> Query {
    let column = |place: usize| named.get(place).cloned().unwrap_or_else(|| Column::new("?column?", Type::Unknown));
    Query { columns: (0..relation.arity()).map(column).collect(), relation, order: Vec::new() }
}
