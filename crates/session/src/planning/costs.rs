//! EXPLAIN ANALYZE of an index or a materialized view: what its operators have cost, as its replicas last reported.
//! It runs nothing, so it answers however busy they are.

use std::fmt::Write;
use std::time::Duration;

use freshet_catalog::{Catalog, Entry};
use freshet_protocol::{DataflowAccount, Held};
use freshet_value::{Error, Result, SqlState};

use crate::Session;

pub fn explain_costs(session: &Session, entry: &Entry) -> Result<String> {
    let Some(placement) = entry.record.placement() else {
        let message = format!("{} is not maintained, so it has no costs", entry.describe());
        return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message)
            .with_hint("Use EXPLAIN ANALYZE on an index of it, or on a query of it."));
    };
    let (catalog, mut text) = (session.transaction.catalog(), String::new());
    for (replica, _) in catalog.replicas(placement.cluster) {
        text += &format!("Replica {}: ", catalog.qualified_name(replica.id));
        match session.coordinator.account(entry.id, replica.id) {
            Some(account) => show(&account, catalog, &mut text).map_err(Error::internal)?,
            None => text += "not reported yet\n",
        }
    }
    Ok(if text.is_empty() { format!("Cluster \"{}\" has no replica", catalog.name(placement.cluster)) } else { text })
}

/// A tree from the output down. An operator with several readers is shown under the first.
fn show(account: &DataflowAccount, catalog: &Catalog, text: &mut String) -> std::fmt::Result {
    let DataflowAccount { operators, rows_read, rows_total, .. } = account;
    match account.hydration {
        Some(took) => write!(text, "hydrated in {took:.1?}"),
        None => write!(text, "hydrating, {rows_read} of {rows_total} rows read"),
    }?;
    writeln!(text, " ({})", costs(account.held, account.cpu_ns))?;
    let (mut shown, mut unvisited) = (vec![false; operators.len()], Vec::new());
    unvisited.extend(operators.len().checked_sub(1).map(|output| (output, 1)));
    while let Some((place, depth)) = unvisited.pop() {
        let operator = &operators[place];
        write!(text, "{}{}", "  ".repeat(depth), operator.name)?;
        operator.source.iter().try_for_each(|source| write!(text, " {}", catalog.name(*source)))?;
        if std::mem::replace(&mut shown[place], true) {
            writeln!(text, " (as above)")?;
            continue;
        }
        let received =
            if operator.inputs.is_empty() { String::new() } else { format!(" in={}", operator.rows_received) };
        writeln!(text, " ({}{received})", costs(operator.held, operator.cpu_ns))?;
        unvisited.extend(operator.inputs.iter().rev().map(|input| (*input, depth + 1)));
    }
    Ok(())
}

fn costs(held: Held, cpu_ns: u64) -> String {
    let cpu = format!("cpu={:.1?}", Duration::from_nanos(cpu_ns));
    if held == Held::default() { cpu } else { format!("memory={}B records={} {cpu}", held.bytes, held.records) }
}
