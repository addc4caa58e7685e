// The SQL editor. It is in a shadow root, where CodeMirror needs no inline style sheet, which the security policy forbids.

import { acceptCompletion, autocompletion, closeBrackets } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { sql, type SQLNamespace } from "@codemirror/lang-sql";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { Compartment } from "@codemirror/state";
import { drawSelection, EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { type Ref, useEffect, useImperativeHandle, useMemo, useRef } from "react";
import type { Report } from "../../api/protocol";
import { SLOW, useRows } from "../../api/sql";
import { groupBy } from "../../groups";
import { dialect, TOKEN_COLORS } from "../../ui/SqlText";
import { session } from "./session";
import { offsetOf } from "./transcript";

const theme = EditorView.theme({
  "&": { height: "100%", fontSize: "13px" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.65" },
  ".cm-content": { padding: "12px 0" },
  ".cm-gutters": { background: "var(--surface)", color: "var(--muted)", border: "none", padding: "0 4px 0 8px" },
  ".cm-cursor": { borderColor: "var(--text)" },
  ".cm-placeholder": { color: "var(--muted)" },
  ".cm-selectionBackground": { background: "var(--selection) !important" },
  ".cm-lintRange-error": {
    background: "none",
    textDecoration: "underline wavy var(--bad)",
    textUnderlineOffset: "3px",
  },
  ".cm-tooltip": {
    background: "var(--surface)",
    border: "1px solid var(--line)",
    borderRadius: "6px",
    overflow: "hidden",
  },
  ".cm-tooltip-autocomplete ul li[aria-selected]": { background: "var(--selection)", color: "var(--text)" },
});

const language = new Compartment();

const COLUMNS = `
  SELECT s.name AS schema, o.name AS relation, c.name
  FROM mz_catalog.mz_columns c JOIN mz_catalog.mz_objects o ON o.id = c.id JOIN mz_catalog.mz_schemas s ON s.id = o.schema_id
  ORDER BY o.id, c.position`;

/** Relations and their columns, by schema; those on the usual search path also by their own names. */
function useNamespace() {
  const { data } = useRows<{ schema: string; relation: string; name: string }>(COLUMNS, [], SLOW);
  return useMemo((): SQLNamespace => {
    const escape = (name: string) => name.replaceAll(".", "\\.");
    const paths = (data ?? []).flatMap(({ schema, relation, name }) => [
      { path: `${escape(schema)}.${escape(relation)}`, name },
      ...(schema === "public" || schema === "mz_catalog" ? [{ path: escape(relation), name }] : []),
    ]);
    return Object.fromEntries(
      [...groupBy(paths, ({ path }) => path)].map(([path, columns]) => [path, columns.map(({ name }) => name)]),
    );
  }, [data]);
}

/** The selection, or everything if nothing is selected. */
function run({ state }: EditorView) {
  const { from, to, empty } = state.selection.main;
  session.run(empty ? state.doc.toString() : state.sliceDoc(from, to));
  return true;
}

export interface EditorHandle {
  run: () => void;
  replace: (text: string) => void;
}

/** Underlines where `error` is, if `failed`, the text that it is in, is still there. */
export function Editor({ ref, failed, error }: { ref: Ref<EditorHandle>; failed?: string; error?: Report }) {
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const schema = useNamespace();

  useEffect(() => {
    if (!host.current) return;
    const root = host.current.shadowRoot ?? host.current.attachShadow({ mode: "open" });
    const extensions = [
      keymap.of([{ key: "Mod-Enter", run }, { key: "Tab", run: acceptCompletion }, ...defaultKeymap, ...historyKeymap]),
      [history(), drawSelection(), lineNumbers(), closeBrackets(), bracketMatching(), autocompletion({ icons: false })],
      [theme, syntaxHighlighting(HighlightStyle.define(TOKEN_COLORS)), language.of(sql({ dialect }))],
      placeholder("SELECT, CREATE or SUBSCRIBE…"),
      EditorView.contentAttributes.of({ "aria-label": "SQL" }),
      EditorView.updateListener.of(({ state, docChanged }) => {
        if (docChanged) session.draft = state.doc.toString();
      }),
    ];
    const made = new EditorView({ doc: session.draft, extensions, parent: root, root });
    view.current = made;
    made.focus();
    return () => made.destroy();
  }, []);

  useEffect(() => {
    view.current?.dispatch({ effects: language.reconfigure(sql({ dialect, schema, upperCaseKeywords: true })) });
  }, [schema]);

  useEffect(() => {
    if (!view.current) return;
    const { state } = view.current;
    const start = failed === undefined ? -1 : state.doc.toString().indexOf(failed);
    const marks = [];
    if (failed !== undefined && error?.position && start >= 0) {
      const from = start + Math.min(offsetOf(failed, error.position), failed.length - 1);
      marks.push({ from, to: state.wordAt(from)?.to ?? from + 1, severity: "error" as const, message: error.message });
    }
    view.current.dispatch(setDiagnostics(state, marks));
  }, [failed, error]);

  useImperativeHandle(
    ref,
    () => ({
      run: () => view.current && run(view.current),
      replace(insert) {
        view.current?.dispatch({ changes: { from: 0, to: view.current.state.doc.length, insert } });
        view.current?.focus();
      },
    }),
    [],
  );

  return <div className="editor" ref={host} />;
}
