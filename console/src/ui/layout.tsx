// The pieces that every page is made of, and its loading, empty and failed states.

import type { UseQueryResult } from "@tanstack/react-query";
import { CircleAlert, Info, type LucideIcon } from "lucide-react";
import { type ReactNode, useEffect } from "react";
import { Link } from "wouter";
import type { Report } from "../api/protocol";
import { SqlError } from "../api/sql";

interface Titled {
  title: string;
  about?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({
  title,
  about,
  actions,
  parent,
  children,
}: Titled & { parent?: { href: string; title: string } }) {
  useEffect(() => {
    document.title = `${title} · Freshet`;
  }, [title]);
  return (
    <div className="page">
      <header className="page-head">
        <div>
          {parent && (
            <Link href={parent.href} className="crumb">
              {parent.title}
            </Link>
          )}
          <h1>{title}</h1>
          {about && <div className="about">{about}</div>}
        </div>
        <div className="actions">{actions}</div>
      </header>
      {children}
    </div>
  );
}

export function Card({ title, about, actions, children }: Titled) {
  return (
    <section className="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <span className="about">{about}</span>
        <div className="actions">{actions}</div>
      </header>
      {children}
    </section>
  );
}

export function Stats({ items }: { items: [label: string, value: ReactNode, note?: string][] }) {
  return (
    <dl className="stats">
      {items.map(([label, value, note]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>
            {value}
            {note && <small>{note}</small>}
          </dd>
        </div>
      ))}
    </dl>
  );
}

export function Empty({ icon: Icon, title, children }: { icon?: LucideIcon; title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      {Icon && <Icon size={22} />}
      <strong>{title}</strong>
      {children}
    </div>
  );
}

export function Message({ report }: { report: Pick<Report, "message"> & Partial<Report> }) {
  const { severity = "error", message, detail, hint, code } = report;
  return (
    <div className={`message ${severity}`} role={severity === "error" ? "alert" : "status"}>
      {severity === "notice" ? <Info size={16} /> : <CircleAlert size={16} />}
      <div>
        <strong>{message}</strong>
        {detail && <p>{detail}</p>}
        {hint && <p>{hint}</p>}
      </div>
      {severity === "error" && code && <code>{code}</code>}
    </div>
  );
}

export const Failure = ({ error }: { error: Error }) => (
  <Message report={error instanceof SqlError ? error.report : { message: error.message }} />
);

/** Shows the last data that came, beneath the reason if the server has since refused to give more. */
export function Loaded<Data>({
  query,
  children,
}: {
  query: UseQueryResult<Data>;
  children: (data: Data) => ReactNode;
}) {
  const { data, error } = query;
  if (data === undefined) {
    return error ? <Failure error={error} /> : <div className="skeleton" role="progressbar" aria-label="Loading" />;
  }
  return (
    <>
      {error instanceof SqlError && <Failure error={error} />}
      {children(data)}
    </>
  );
}
