//! `freshet dump`: a client that prints the statements of `mz_dump`, and the tables' rows between them, all as they
//! were at one time.

use std::io::{self, BufRead, BufWriter, Write};

use freshet_value::Result;
use postgres::Client;

use crate::client::{Server, failure};

pub const EXAMPLES: &str = "Examples:
  freshet dump > all.sql
  psql -X -v ON_ERROR_STOP=1 -f all.sql NEW_SERVER_URL
  freshet dump --schema-only > schema.sql";

const HEADING: &str = "-- A dump of Freshet. Replay it on a new server with: psql -X -v ON_ERROR_STOP=1 -f FILE URL
-- It has no password, and '********' stands for the text of each secret.";

/// Whatever the role's defaults are. An index could be behind, or still hydrating.
const SETTINGS: &str = "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET TimeZone = 'UTC';
    SET transaction_isolation = 'strict serializable'; SET enable_index_lookups = off; SET cluster_replica = '';
    SET database = freshet";

/// If the session's own is gone or stopped, the rows are read on the system's.
const HAS_CLUSTER: &str = "SELECT FROM mz_catalog.mz_clusters c WHERE c.name = current_setting('cluster')
    AND (c.replication_factor > 0 OR c.id IN (SELECT cluster_id FROM mz_catalog.mz_cluster_replicas))";

const STEPS: &str = "SELECT statement, rows_query FROM mz_internal.mz_dump WHERE $1 OR NOT is_data ORDER BY position";

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    server: Server,
    /// Leaves out the rows, and the current values of sequences
    #[arg(long)]
    schema_only: bool,
}

pub fn run(Arguments { server, schema_only }: &Arguments) -> Result<()> {
    let (mut client, mut output) = (server.connect()?, BufWriter::new(io::stdout().lock()));
    client.batch_execute(SETTINGS).map_err(failure)?;
    if !schema_only && client.query(HAS_CLUSTER, &[]).map_err(failure)?.is_empty() {
        client.batch_execute("SET cluster = mz_system").map_err(failure)?;
    }
    client.batch_execute("BEGIN READ ONLY").map_err(failure)?;
    let steps = client.query(STEPS, &[&!schema_only]).map_err(failure)?;
    writeln!(output, "{HEADING}\n\nSET client_encoding = 'UTF8';")?;
    for step in steps {
        writeln!(output, "\n{}", step.try_get::<_, &str>(0).map_err(failure)?)?;
        if let Some(query) = step.try_get(1).map_err(failure)? {
            copy_rows(&mut client, query, &mut output)?;
        }
    }
    writeln!(output, "\n-- The dump is complete.")?;
    Ok(output.flush()?)
}

fn copy_rows(client: &mut Client, query: &str, output: &mut impl Write) -> Result<()> {
    let refused = |error: io::Error| error.downcast().map_or_else(Into::into, failure);
    let (mut rows, mut is_first) = (client.copy_out(query).map_err(failure)?, true);
    loop {
        let data = rows.fill_buf().map_err(refused)?;
        if data.is_empty() {
            return Ok(writeln!(output, "\\.")?);
        }
        // Or else the start of the first value would be taken for one.
        if std::mem::take(&mut is_first) && data.starts_with(BYTE_ORDER_MARK) {
            output.write_all(BYTE_ORDER_MARK)?;
        }
        output.write_all(data)?;
        let length = data.len();
        rows.consume(length);
    }
}
