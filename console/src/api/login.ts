// Who the server takes this browser to be. The cookie that says so is out of scripts' reach.

import { useQuery } from "@tanstack/react-query";
import type { Answer } from "./protocol";
import { LIVE, SqlError, Unreachable } from "./sql";

const ENDPOINT = "/api/login";

export interface Identity {
  /** Null if a login is needed. */
  user: string | null;
  /** False on a server that needs no login. */
  logged_in: boolean;
}

/** Fails while the server cannot be reached, and keeps its last answer. */
export function useIdentity() {
  return useQuery({
    queryKey: ["identity"],
    queryFn: () => fetch(ENDPOINT).then((response) => response.json() as Promise<Identity>),
    refetchInterval: LIVE,
  });
}

/** Ends by loading the page anew, so that nothing of the last user's is left in it. */
async function change(request: RequestInit) {
  const response = await fetch(ENDPOINT, request).catch(() => Promise.reject(new Unreachable()));
  if (response.ok) return location.reload();
  const { error } = (await response.json()) as Answer;
  throw error ? new SqlError(error) : new Unreachable();
}

export const logIn = (credentials: { user: string; password: string }) =>
  change({ method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(credentials) });

export const logOut = () => change({ method: "DELETE" });
