import { useMutation } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { logIn } from "../api/login";
import { Failure } from "../ui/layout";

/** Stands in for whichever page was asked for, and gives way to it. */
export function Login() {
  const [credentials, setCredentials] = useState({ user: "", password: "" });
  const attempt = useMutation({ mutationFn: logIn });
  useEffect(() => {
    document.title = "Log in · Freshet";
  }, []);
  return (
    <main className="login">
      <form
        className="card"
        onSubmit={(event) => {
          event.preventDefault();
          attempt.mutate(credentials);
        }}
      >
        <img src={`${import.meta.env.BASE_URL}icon.svg`} alt="" width={36} height={36} />
        <h1>Log in to Freshet</h1>
        <label className="field">
          Role
          <input
            required
            autoFocus
            autoComplete="username"
            autoCapitalize="none"
            spellCheck={false}
            value={credentials.user}
            onChange={(event) => setCredentials({ ...credentials, user: event.target.value })}
          />
        </label>
        <label className="field">
          Password
          <input
            type="password"
            autoComplete="current-password"
            value={credentials.password}
            onChange={(event) => setCredentials({ ...credentials, password: event.target.value })}
          />
        </label>
        {attempt.error && <Failure error={attempt.error} />}
        <button className="button primary" disabled={attempt.isPending}>
          Log in
        </button>
      </form>
    </main>
  );
}
