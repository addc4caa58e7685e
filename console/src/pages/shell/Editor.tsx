// The SQL editor. It is in a shadow root, where CodeMirror needs no inline style sheet, which the security policy forbids.

import { acceptCompletion, autocompletion, completionKeymap } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, insertNewline } from "@codemirror/commands";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { Compartment } from "@codemirror/state";
import { drawSelection, EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { type Ref, useEffect, useImperativeHandle, useRef } from "react";
import { TOKEN_COLORS } from "../../ui/SqlText";
import { useLanguage } from "./completions";
import { session } from "./session";
import type { Transcript } from "./transcript";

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
  ".cm-completionDetail": { color: "var(--muted)", fontStyle: "normal" },
  ".cm-tooltip-autocomplete ul li[aria-selected]": { background: "var(--selection)", color: "var(--text)" },
});

const language = new Compartment();

/** The selection, or everything if nothing is selected. */
function run({ state }: EditorView) {
  const { from, to } = state.selection.main.empty ? { from: 0, to: state.doc.length } : state.selection.main;
  session.run(state.sliceDoc(from, to), { offset: from, line: state.doc.lineAt(from).number });
  return true;
}

/** What is typed is what is there: only Tab takes a completion, and nothing adds a bracket or an indent. */
const keys = [
  EditorView.domEventHandlers({
    // Held down, the key would run the statement again and again.
    keydown: (event) => event.repeat && event.key === "Enter" && (event.ctrlKey || event.metaKey),
  }),
  keymap.of([
    { key: "Mod-Enter", run },
    { key: "Enter", run: insertNewline, shift: insertNewline },
    { key: "Tab", run: acceptCompletion },
    ...completionKeymap,
    ...defaultKeymap,
    ...historyKeymap,
  ]),
];

export interface EditorHandle {
  run: () => void;
  /** What was there goes into the history. */
  replace: (text: string) => void;
}

/** Underlines the error of the `transcript`, if its script is still where it was. */
export function Editor({ ref, transcript }: { ref: Ref<EditorHandle>; transcript?: Transcript }) {
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const sql = useLanguage();
  const error = transcript?.error;

  useEffect(() => {
    if (!host.current) return;
    const root = host.current.shadowRoot ?? host.current.attachShadow({ mode: "open" });
    const extensions = [
      [keys, history(), drawSelection(), lineNumbers(), bracketMatching()],
      autocompletion({ icons: false, defaultKeymap: false, interactionDelay: 0 }),
      [theme, syntaxHighlighting(HighlightStyle.define(TOKEN_COLORS)), language.of([])],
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

  useEffect(() => view.current?.dispatch({ effects: language.reconfigure(sql) }), [sql]);

  useEffect(() => {
    if (!view.current) return;
    const { state } = view.current;
    const [start, offset] = [transcript?.origin?.offset, transcript?.errorOffset];
    const isThere =
      start !== undefined && state.sliceDoc(start, start + (transcript?.sql.length ?? 0)) === transcript?.sql;
    if (!error || !isThere || offset === undefined || transcript.wasCanceled)
      return view.current.dispatch(setDiagnostics(state, []));
    const from = start + offset;
    const mark = { from, to: state.wordAt(from)?.to ?? from + 1, severity: "error" as const, message: error.message };
    view.current.dispatch(setDiagnostics(state, [mark]), { effects: EditorView.scrollIntoView(from) });
  }, [transcript, error]);

  useImperativeHandle(
    ref,
    () => ({
      run: () => view.current && run(view.current),
      replace(insert) {
        if (session.draft !== insert) session.addToHistory(session.draft);
        view.current?.dispatch({ changes: { from: 0, to: view.current.state.doc.length, insert } });
        view.current?.focus();
      },
    }),
    [],
  );

  return <div className="editor" ref={host} />;
}
