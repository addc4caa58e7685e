import { History, Play, Square } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { quoteText, SLOW, useRows } from "../../api/sql";
import { isSystem, useClusters } from "../../catalog/clusters";
import { Select } from "../../ui/controls";
import { Dialog } from "../../ui/dialogs";
import { Empty, Message, Page } from "../../ui/layout";
import { useUrlState } from "../../ui/memory";
import { SqlText } from "../../ui/SqlText";
import { Editor, type EditorHandle } from "./Editor";
import { Output } from "./Output";
import { session, useSessionChanges } from "./session";

const EXAMPLES = ["SHOW CLUSTERS", "SHOW MATERIALIZED VIEWS", "SUBSCRIBE mz_internal.mz_cluster_replica_utilization"];
const LOST =
  "The connection ended, and with it any settings and open transaction. Running a statement opens a new one.";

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
  const initial = useRows<{ cluster: string }>("SHOW cluster", [], SLOW).data?.[0]?.cluster;
  const current = session.cluster ?? initial ?? "";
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
  const [linked] = useUrlState("sql");
  const [showsHistory, setShowsHistory] = useState(false);
  const { transcript, transaction, isRunning, history } = session;
  // A link only fills the editor. Anyone can make one, so it is the user who runs it.
  useEffect(() => {
    if (linked) editor.current?.replace(linked);
  }, [linked]);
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
        <Editor ref={editor} failed={transcript?.sql} error={transcript?.error} />
        <footer>
          <ClusterPicker />
          {transaction !== "idle" && (
            <span className="tag">{transaction === "open" ? "In a transaction" : "Transaction failed: ROLLBACK"}</span>
          )}
          <div className="actions">
            {isRunning ? (
              <button className="button" onClick={() => session.cancel()}>
                <Square size={12} /> Cancel
              </button>
            ) : (
              <button className="button primary" onClick={() => editor.current?.run()}>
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
