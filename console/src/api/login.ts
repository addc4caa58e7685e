// Who the server takes this browser to be. The cookie that says so is out of scripts' reach.

import { useQuery } from "@tanstack/react-query";
import { forgetWork, keepWorkOf } from "../ui/memory";
import type { Answer } from "./protocol";
import { LIVE, SqlError, Unreachable } from "./sql";

const ENDPOINT = "/api/login";
/** A frozen server refuses nothing: it just never answers. */
const PATIENCE_MS = 5000;

export interface Identity {
  /** Null if a login is needed. */
  user: string | null;
  /** False on a server that needs no login. */
  logged_in: boolean;
}

/** Whom this page has been shown to. */
let viewer: Identity | undefined;
/** A browser's tabs share the cookie, so each tells the others when it has changed that. */
const tabs = new BroadcastChannel("login");

/** Loads the page anew, so that nothing of the last viewer's is left in it or in its address. */
function startOver() {
  document.body.hidden = true;
  if (viewer?.user != null) {
    forgetWork();
    history.replaceState(null, "", location.pathname);
  }
  location.reload();
  return new Promise<never>(() => undefined);
}

tabs.onmessage = startOver;

async function identify() {
  const identity = (await (await fetch(ENDPOINT, { signal: AbortSignal.timeout(PATIENCE_MS) })).json()) as Identity;
  keepWorkOf(identity.user);
  viewer ??= identity;
  return identity.user === viewer.user ? identity : startOver();
}

/** Fails while the server cannot be reached, and keeps its last answer. */
export function useIdentity() {
  return useQuery({ queryKey: ["identity"], queryFn: identify, refetchInterval: LIVE });
}

async function change(request: RequestInit) {
  const response = await fetch(ENDPOINT, request).catch(() => Promise.reject(new Unreachable()));
  if (response.ok) {
    tabs.postMessage("changed");
    return startOver();
  }
  const { error } = (await response.json()) as Answer;
  throw error ? new SqlError(error) : new Unreachable();
}

export const logIn = (credentials: { user: string; password: string }) =>
  change({ method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(credentials) });

export const logOut = () => change({ method: "DELETE" });
