import { useMutation, useQueryClient } from "@tanstack/react-query";
import { type ReactNode, useEffect, useRef } from "react";
import type { Answer } from "../api/protocol";
import { execute } from "../api/sql";
import { Failure } from "./layout";
import { SqlText } from "./SqlText";

interface Props {
  title: string;
  onClose: () => void;
  children?: ReactNode;
}

/** Open for as long as it is mounted. The browser keeps the focus inside it, and closes it on Escape. */
export function Dialog({ title, onClose, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => {
    const opener = document.activeElement;
    dialog.current?.showModal();
    return () => {
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, []);
  return (
    <dialog
      ref={dialog}
      aria-label={title}
      onClose={onClose}
      onMouseDown={(event) => event.target === dialog.current && onClose()}
    >
      {children}
    </dialog>
  );
}

/** A value that its cell has no room for. */
export function WholeText({ title, text, onClose }: Props & { text: string }) {
  return (
    <Dialog title={title} onClose={onClose}>
      <form method="dialog">
        <h2>{title}</h2>
        <pre className="sql">{text}</pre>
        <footer className="actions">
          <button className="button">Close</button>
        </footer>
      </form>
    </Dialog>
  );
}

/** Every change that the console makes goes through here: the user sees the SQL, and then runs it. */
export function SqlDialog({
  title,
  sql,
  danger,
  onClose,
  onDone,
  children,
}: Props & { sql: string; danger?: boolean; onDone?: (answer: Answer) => void }) {
  const client = useQueryClient();
  // The second click of two can come before the button is drawn as disabled.
  const isSent = useRef(false);
  const run = useMutation({
    mutationFn: () => execute(sql),
    onError: () => (isSent.current = false),
    onSuccess(answer) {
      void client.invalidateQueries();
      onClose();
      onDone?.(answer);
    },
  });
  return (
    <Dialog title={title} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          if (!isSent.current) run.mutate();
          isSent.current = true;
        }}
      >
        <h2>{title}</h2>
        {children}
        <SqlText sql={sql} />
        {run.error && <Failure error={run.error} />}
        <footer className="actions">
          <button type="button" className="button" onClick={onClose}>
            Close
          </button>
          <button className={`button ${danger ? "danger" : "primary"}`} disabled={run.isPending}>
            {run.isPending ? "Running…" : "Run"}
          </button>
        </footer>
      </form>
    </Dialog>
  );
}
