//! EXPLAIN ANALYZE of a query: it runs as it would, and its plan is shown with what each read examined.

use std::sync::Arc;
use std::time::Instant;

use freshet_batch::Rows;
use freshet_catalog::{Definition, Privilege};
use freshet_plan::{Plan, QueryOperator, bind, explain_analyzed};
use freshet_sql::ast::{self, Explain, ExplainStage, ExplainSubject, Statement};
use freshet_value::{Datum, Error, Result, Row, Type, row};

use crate::Session;
use crate::planning::planner::Planned;
use crate::statements::Outcome;
use crate::statements::select::select;
use crate::stream::Stream;
use crate::watch::Watch;

/// The query, if this is EXPLAIN ANALYZE of one.
pub fn analyzed_query(explain: &Explain) -> Option<(&ast::Query, Option<ExplainStage>)> {
    match explain {
        Explain { analyze: true, stage, subject: ExplainSubject::Statement(Statement::Query(query)), .. } => {
            Some((query, *stage))
        }
        _ => None,
    }
}

pub fn plan_analysis(
    session: &Session,
    (query, stage): (&ast::Query, Option<ExplainStage>),
    parameters: &mut Vec<Type>,
) -> Result<Planned> {
    if stage.is_some_and(|stage| stage != ExplainStage::Physical) {
        return Err(Error::unsupported("EXPLAIN ANALYZE of a plan that is not the physical one"));
    }
    let mut planned = session.planner().plan_query(bind::query(query, &session.names(), parameters)?)?;
    // The counts would tell a view's reader about the rows that it hides.
    let catalog = session.transaction.catalog();
    for source in &planned.sources {
        let entry = catalog.entry(catalog.table_of(source.id()))?;
        let read =
            if let Definition::Index(index) = &entry.record.definition { catalog.entry(index.on)? } else { entry };
        let allowed = session.authority().rights().require(Privilege::Select, read);
        allowed.map_err(|error| error.with_context("counting the rows under a view, for EXPLAIN ANALYZE"))?;
    }
    planned.plan = Arc::new(Plan::Own(QueryOperator::Analyze { input: Box::new(Arc::unwrap_or_clone(planned.plan)) }));
    Ok(planned)
}

/// Nothing if the catalog has changed, so that the statement must be planned again.
pub fn analyze(
    session: &mut Session,
    planned: &Planned,
    parameters: &Row,
    watch: &mut Watch,
) -> Result<Option<Outcome>> {
    let (began, mut counts) = (Instant::now(), Vec::new());
    let Some(stream) = select(session, planned, parameters, crate::transaction::Purpose::Reading, watch)? else {
        return Ok(None);
    };
    stream.drain(watch, |packed, _, _| {
        counts.extend_from_slice(packed);
        Ok(())
    })?;
    let milliseconds = began.elapsed().as_secs_f64() * 1e3;
    let (returned, reads) = freshet_query::analysis(&counts)?;
    let tree = session.planner().with_scope(|scope| explain_analyzed(&planned.plan, &reads, &scope));
    let examined: u64 = reads.iter().map(|read| read.rows).sum();
    let text =
        format!("{tree}Rows examined: {examined}\nRows returned: {returned}\nExecution time: {milliseconds:.3} ms");
    let mut rows = Rows::new();
    text.lines().for_each(|line| rows.push(&row::pack([Datum::Text(line)]), 1));
    Ok(Some(Outcome::Rows(Stream::of(rows), Some("EXPLAIN".into()))))
}
