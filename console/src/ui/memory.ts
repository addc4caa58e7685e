// Where a view's state is kept: in the address, so that it can be linked to, or in the browser, as a preference.

import { useState } from "react";
import { useSearchParams } from "wouter";

export function useUrlState(name: string, fallback = "") {
  const [parameters, setParameters] = useSearchParams();
  const set = (value: string) => {
    const next = new URLSearchParams(location.search);
    if (value === fallback) next.delete(name);
    else next.set(name, value);
    setParameters(next, { replace: true });
  };
  return [parameters.get(name) ?? fallback, set] as const;
}

/** What a tab remembers lasts through a reload, and no other tab sees it. */
type Scope = "browser" | "tab";

const storage = (scope: Scope) => (scope === "tab" ? sessionStorage : localStorage);

// Storage may be forbidden or full, and then preferences last only as long as the page.
export function recall<Value>(name: string, fallback: Value, scope: Scope = "browser"): Value {
  try {
    return (JSON.parse(storage(scope).getItem(`freshet.${name}`) ?? "null") as Value | null) ?? fallback;
  } catch {
    return fallback;
  }
}

export function remember(name: string, value: unknown, scope: Scope = "browser") {
  try {
    storage(scope).setItem(`freshet.${name}`, JSON.stringify(value));
  } catch {
    return;
  }
}

/** What has been written in the shell. */
export function forgetWork(scopes: Scope[] = ["browser", "tab"]) {
  for (const scope of scopes) {
    remember("history", [], scope);
    remember("draft", null, scope);
  }
}

/** Forgets the work of anyone but `user`. */
export function keepWorkOf(user: string | null) {
  for (const scope of ["browser", "tab"] as const) {
    if (recall<string | null>("user", null, scope) !== user) {
      forgetWork([scope]);
      remember("user", user, scope);
    }
  }
}

export function usePreference<Value>(name: string, fallback: Value) {
  const [value, setValue] = useState(() => recall(name, fallback));
  const set = (next: Value) => {
    setValue(next);
    remember(name, next);
  };
  return [value, set] as const;
}
