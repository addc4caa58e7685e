// The shell's one session. It lives outside React, so that it survives a visit to another page.

import { useSyncExternalStore } from "react";
import { ENDPOINT, type Report, type SocketEvent, type Transaction } from "../../api/protocol";
import { SLOW, useRows } from "../../api/sql";
import { recall, remember } from "../../ui/memory";
import { type Origin, Transcript } from "./transcript";

const MAX_HISTORY = 100;
const REDRAW_MS = 80;
const MAX_LIVE_ROWS = 20_000;
const TOO_LARGE: Report = {
  severity: "warning",
  code: "54000",
  message: `The subscription was stopped, because it holds more than ${MAX_LIVE_ROWS} rows.`,
  hint: "Subscribe to a query with WHERE or LIMIT.",
};

/** The draft and the history are kept in the browser's storage, which is no place for a secret. */
const holdsSecret = (sql: string) => /\b(secret|password|(create|alter)\s+connection)\b/i.test(sql);

class ShellSession {
  transcript?: Transcript;
  transaction: Transaction = "idle";
  cluster?: string;
  /** Whether a connection ended, and its settings and transaction with it, since the last request. */
  wasLost = false;

  private socket?: Promise<WebSocket>;
  /** The history, for a browser that has no storage. */
  private unstored: string[] = [];
  private text?: string;
  private isCanceled = false;
  private version = 0;
  private redraw?: number;
  private readonly listeners = new Set<() => void>();

  /** Read anew each time, since another tab may have added to it, or a change of user cleared it. */
  get history() {
    return recall("history", this.unstored);
  }

  /** Each tab has its own. A new one begins with the last that any had. */
  get draft() {
    return (this.text ??= recall("draft", recall("draft", ""), "tab"));
  }

  set draft(text: string) {
    this.text = text;
    const stored = holdsSecret(text) ? "" : text;
    remember("draft", stored, "tab");
    remember("draft", stored);
  }

  addToHistory(sql: string) {
    if (sql.trim() === "" || holdsSecret(sql)) return;
    this.unstored = [sql, ...this.history.filter((it) => it !== sql)].slice(0, MAX_HISTORY);
    remember("history", this.unstored);
  }

  get isRunning() {
    return this.transcript !== undefined && this.transcript.ended === undefined;
  }

  /** With an `origin`, it is the user's own text, and so goes into the history. */
  run(sql: string, origin?: Origin) {
    if (this.isRunning || sql.trim() === "") return;
    if (origin) this.addToHistory(sql);
    this.transcript = new Transcript(sql, origin);
    [this.wasLost, this.isCanceled] = [false, false];
    this.advance();
    this.publish();
  }

  cancel() {
    this.isCanceled = true;
    if (this.isRunning) this.send({ cancel: true });
  }

  private advance() {
    const query = this.transcript?.advance(this.isCanceled);
    if (query !== undefined) this.send({ query });
  }

  private send(message: object) {
    this.socket ??= new Promise((resolve) => {
      const settings = new URLSearchParams(this.cluster === undefined ? {} : { cluster: this.cluster });
      const socket = new WebSocket(`${location.origin.replace("http", "ws")}${ENDPOINT}?${settings}`);
      socket.onopen = () => resolve(socket);
      socket.onmessage = ({ data }) => this.receive(JSON.parse(data as string) as SocketEvent);
      socket.onclose = () => this.lose();
    });
    void this.socket.then((socket) => socket.send(JSON.stringify(message)));
  }

  private receive(event: SocketEvent) {
    const { transcript } = this;
    transcript?.record(event);
    if (event.type === "ready") {
      [this.transaction, this.cluster] = [event.transaction, event.cluster];
      this.advance();
      if (!this.isRunning) return this.publish();
    }
    const size = transcript?.results.at(-1)?.contents?.rows.size ?? 0;
    if (transcript && size > MAX_LIVE_ROWS && !transcript.notices.includes(TOO_LARGE)) {
      transcript.notices.push(TOO_LARGE);
      this.cancel();
    }
    this.redraw ??= window.setTimeout(() => this.publish(), REDRAW_MS);
  }

  private lose() {
    if (this.transcript && this.isRunning) {
      this.transcript.error ??= { severity: "error", code: "08006", message: "The connection to the server was lost." };
      this.transcript.ended = performance.now();
    }
    this.transcript?.settle("idle");
    [this.socket, this.transaction, this.wasLost] = [undefined, "idle", true];
    this.publish();
  }

  private publish() {
    clearTimeout(this.redraw);
    this.redraw = undefined;
    this.version += 1;
    this.listeners.forEach((listener) => listener());
  }

  readonly subscribe = (listener: () => void) => {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  };

  readonly getVersion = () => this.version;
}

export const session = new ShellSession();

/** Draws the component again whenever the session changes. */
export const useSessionChanges = () => useSyncExternalStore(session.subscribe, session.getVersion);

/** The session's cluster, which before its first statement is the role's. */
export function useCluster() {
  const initial = useRows<{ cluster: string }>("SHOW cluster", [], SLOW).data?.[0]?.cluster;
  return session.cluster ?? initial ?? "";
}

export const shellLink = (sql: string) => `/shell?${new URLSearchParams({ sql })}`;
