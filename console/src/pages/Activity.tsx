// Who is connected, and who changed what.

import { useState } from "react";
import { quoteText, SLOW, useRows, useSeesAll } from "../api/sql";
import { Status } from "../ui/controls";
import { SqlDialog } from "../ui/dialogs";
import { duration, words } from "../ui/format";
import { Card, Loaded, Message, Page } from "../ui/layout";
import { type Column, figure, Table, when } from "../ui/Table";

interface Session {
  connection_id: number;
  role: string | null;
  client: string;
  cluster: string;
  state: string;
  statement: string | null;
  running_ms: number | null;
  /** These two are text, which keeps their microseconds. */
  connected_at: string;
  statement_started_at: string | null;
}

/** Without the queries by which pages keep themselves fresh. */
const SESSIONS = `
  SELECT s.connection_id, r.name AS role, concat_ws(' · ', nullif(s.application_name, ''), s.client_ip) AS client,
         s.cluster, s.state, s.statement, extract(epoch FROM now() - s.statement_started_at) * 1000 AS running_ms,
         s.connected_at::text, s.statement_started_at::text
  FROM mz_internal.mz_sessions s LEFT JOIN mz_catalog.mz_roles r ON r.id = s.role_id
  WHERE s.application_name <> current_setting('application_name')
  ORDER BY s.statement_started_at, s.connection_id`;

const SESSION_COLUMNS: Column<Session>[] = [
  { title: "Role", value: (it) => it.role, width: 120 },
  { title: "Client", value: (it) => it.client, width: 170 },
  { title: "Cluster", value: (it) => it.cluster, width: 110 },
  { title: "State", value: (it) => it.state, cell: (it) => <Status status={it.state} />, width: 160 },
  { title: "Statement", value: (it) => it.statement, cell: (it) => <code>{it.statement}</code>, expands: true },
  figure("Running for", (it) => it.running_ms && Math.max(it.running_ms, 0), duration),
];

interface Change {
  occurred_at: number;
  user: string;
  event_type: string;
  object_type: string;
  name: string;
  details: string;
}

const CHANGES = `
  SELECT e.occurred_at, coalesce(e.user, 'the system') AS "user", e.event_type, e.object_type, 
         concat(nullif(s.name, 'public') || '.', e.details->>'name') AS name,
         (SELECT string_agg(key || ': ' || value, ', ' ORDER BY key) FROM jsonb_each_text(e.details)
          WHERE key NOT IN ('id', 'name', 'schema_id')) AS details
  FROM (SELECT * FROM mz_catalog.mz_audit_events ORDER BY id DESC LIMIT 200) e
  LEFT JOIN mz_catalog.mz_schemas s ON s.id = e.details->>'schema_id' ORDER BY e.id DESC`;

const CHANGE_COLUMNS: Column<Change>[] = [
  when("Time", (it) => it.occurred_at),
  { title: "User", value: (it) => it.user, width: 120 },
  { title: "Event", value: (it) => words(it.event_type), width: 90 },
  { title: "Type", value: (it) => words(it.object_type), width: 150 },
  { title: "Name", value: (it) => it.name, width: "fit" },
  { title: "Details", value: (it) => it.details, expands: true },
];

/** By the time that it is confirmed, the session may be running another statement, or its number be another's. */
const signalling = (call: string, session: Session, moment: "connected_at" | "statement_started_at") =>
  `SELECT ${call}(connection_id) FROM mz_internal.mz_sessions\n` +
  `WHERE connection_id = ${session.connection_id} AND ${moment} = ${quoteText(session[moment] ?? "")}`;

const TOO_LATE = { severity: "notice", message: "It had already ended, so nothing was done." } as const;

export function Activity() {
  const seesAll = useSeesAll();
  const [wasLate, setLate] = useState(false);
  const [sessions, changes] = [useRows<Session>(SESSIONS), useRows<Change>(CHANGES, [], SLOW)];
  const [signal, setSignal] = useState<{ title: string; sql: string }>();
  const button = (label: string, title: string, sql: string) => (
    <button className="button quiet" onClick={() => setSignal({ title, sql })}>
      {label}
    </button>
  );
  const actions: Column<Session> = {
    title: "Actions",
    value: () => null,
    numeric: true,
    width: 150,
    cell: (it) => (
      <>
        {it.statement_started_at !== null &&
          button("Cancel", "Cancel the statement", signalling("pg_cancel_backend", it, "statement_started_at"))}
        {button("End", "End the session", signalling("pg_terminate_backend", it, "connected_at"))}
      </>
    ),
  };
  return (
    <Page title="Activity" about="Who is connected, and who changed what.">
      {wasLate && <Message report={TOO_LATE} />}
      <Card
        title="Sessions"
        about={seesAll ? "The longest-running first." : "Only your own. The role mz_monitor sees everyone's."}
      >
        <Loaded query={sessions}>
          {(rows) => (
            <Table
              label="Sessions"
              columns={[...SESSION_COLUMNS, actions]}
              rows={rows}
              rowKey={(it) => String(it.connection_id)}
              empty={seesAll ? "No one is connected." : "You have no other session."}
            />
          )}
        </Loaded>
      </Card>
      <Card title="Audit log" about="The newest 200 changes.">
        <Loaded query={changes}>
          {(rows) => <Table label="Audit log" columns={CHANGE_COLUMNS} rows={rows} empty="Nothing has been changed." />}
        </Loaded>
      </Card>
      {signal && (
        <SqlDialog
          {...signal}
          danger
          onDone={({ results }) => setLate(results[0]?.rows.length === 0)}
          onClose={() => setSignal(undefined)}
        />
      )}
    </Page>
  );
}
