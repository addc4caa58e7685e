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

// Storage may be forbidden or full, and then preferences last only as long as the page.
export function recall<Value>(name: string, fallback: Value): Value {
  try {
    return (JSON.parse(localStorage.getItem(`freshet.${name}`) ?? "null") as Value | null) ?? fallback;
  } catch {
    return fallback;
  }
}

export function remember(name: string, value: unknown) {
  try {
    localStorage.setItem(`freshet.${name}`, JSON.stringify(value));
  } catch {
    return;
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
