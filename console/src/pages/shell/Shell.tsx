import { History, Play, Square } from "lucide-react";
import { type MouseEvent, useEffect, useRef, useState } from "react";
import { quoteText } from "../../api/sql";
import { isSystem, useClusters } from "../../catalog/clusters";
import { Select } from "../../ui/controls";
import { Dialog } from "../../ui/dialogs";
import { Empty, Message, Page } from "../../ui/layout";
import { useUrlState } from "../../ui/memory";
import { SqlText } from "../../ui/SqlText";
import { Editor, type EditorHandle } from "./Editor";
import { Output } from "./Output";
import { session, useCluster, useSessionChanges } from "./session";

const EXAMPLES = [
  `-- Make a view that keeps itself up to date
CREATE TABLE IF NOT EXISTS sales (region text, amount numeric);
CREATE MATERIALIZED VIEW IF NOT EXISTS sales_by_region AS SELECT region, sum(amount) AS total FROM sales GROUP BY 1;
INSERT INTO sales VALUES ('north', 10), ('north', 5), ('south', 7);
SELECT * FROM sales_by_region;`,
  `-- Watch a view follow a stream
CREATE SOURCE IF NOT EXISTS ticks FROM LOAD GENERATOR COUNTER;
SUBSCRIBE (SELECT counter % 3 AS remainder, count(*) FROM ticks GROUP BY 1);`,
  `-- See what there is
SHOW OBJECTS;
SHOW CLUSTERS;`,
];
const LOST =
  "The connection ended, and with it any settings and open transaction. Running a statement opens a new one.";

/** The second half of a double click would run the statement again, or cancel it. */
const once = (act: () => void) => (event: MouseEvent) => event.detail <= 1 && act();

function Statements({ statements, onPick }: { statements: string[]; onPick: (sql: string) => void }) {
  return (
    <div className="statements">
      {statements.map((sql) => (
        <button key={sql} onClick={() => onPick(sql)}>
          <SqlText sql={sql} />
        </button>
      ))}
    </div>
  );
}

function ClusterPicker() {
  const names =
    useClusters()
      .data?.filter(({ id }) => !isSystem(id))
      .map(({ name }) => name) ?? [];
  const current = useCluster();
  return (
    <label className="picker">
      Cluster
      <Select
        label="Cluster"
        value={current}
        disabled={session.isRunning}
        options={[...new Set([...names, current])].map((name) => [name, name])}
        onChange={(name) => session.run(`SET cluster = ${quoteText(name)}`)}
      />
    </label>
  );
}

export function Shell() {
  useSessionChanges();
  const editor = useRef<EditorHandle>(null);
  const [linked, setLinked] = useUrlState("sql");
  const [showsHistory, setShowsHistory] = useState(false);
  const { transcript, transaction, isRunning, history } = session;
  // A link only fills the editor. Anyone can make one, so it is the user who runs it.
  useEffect(() => {
    if (!linked) return;
    editor.current?.replace(linked);
    // Or else a reload would put it over the draft again.
    setLinked("");
  }, [linked, setLinked]);
  const pick = (sql: string) => {
    setShowsHistory(false);
    editor.current?.replace(sql);
  };
  return (
    <Page
      title="SQL Shell"
      actions={
        <button className="button" onClick={() => setShowsHistory(true)}>
          <History size={14} /> History
        </button>
      }
    >
      <div className="card shell">
        <Editor ref={editor} transcript={transcript} />
        <footer>
          <ClusterPicker />
          {transaction !== "idle" && (
            <span className="tag">{transaction === "open" ? "In a transaction" : "Transaction failed: ROLLBACK"}</span>
          )}
          <div className="actions">
            {isRunning ? (
              <button className="button" onClick={once(() => session.cancel())}>
                <Square size={12} /> Cancel
              </button>
            ) : (
              <button className="button primary" onClick={once(() => editor.current?.run())}>
                <Play size={12} /> Run <kbd aria-hidden>Ctrl ↵</kbd>
              </button>
            )}
          </div>
        </footer>
      </div>
      {session.wasLost && <Message report={{ severity: "warning", message: LOST }} />}
      {transcript ? (
        <Output key={transcript.began} transcript={transcript} />
      ) : (
        <Empty title="Write a statement, or start from one of these.">
          <Statements statements={EXAMPLES} onPick={pick} />
        </Empty>
      )}
      {showsHistory && (
        <Dialog title="History" onClose={() => setShowsHistory(false)}>
          {history.length > 0 ? (
            <Statements statements={history} onPick={pick} />
          ) : (
            <Empty title="Nothing has been run yet." />
          )}
        </Dialog>
      )}
    </Page>
  );
}
