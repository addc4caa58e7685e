// Goes to any page, cluster or object by name.

import { Server } from "lucide-react";
import { type KeyboardEvent, useState } from "react";
import { useLocation } from "wouter";
import { useClusters } from "../catalog/clusters";
import { labelOf, useObjects } from "../catalog/objects";
import { iconOf } from "../pages/objects/parts";
import { Dialog } from "../ui/dialogs";
import { words } from "../ui/format";
import { Empty } from "../ui/layout";
import { PAGES } from "./pages";

const MAX_MATCHES = 10;

export function JumpBox({ onClose }: { onClose: () => void }) {
  const [, navigate] = useLocation();
  const [text, setText] = useState("");
  const [chosen, setChosen] = useState(0);
  const [clusters, objects] = [useClusters().data ?? [], useObjects().data ?? []];
  const places = [
    ...PAGES.map((page) => ({ ...page, name: page.title, kind: "Page" })),
    ...clusters.map(({ id, name }) => ({ href: `/clusters/${id}`, name, title: name, icon: Server, kind: "Cluster" })),
    ...objects.map((object) => ({
      href: `/objects/${object.id}`,
      name: object.name,
      title: labelOf(object),
      icon: iconOf(object.type),
      kind: words(object.type),
    })),
  ];
  const wanted = text.trim().toLowerCase();
  // The exact name comes first, then those that begin with it, then those that hold it.
  const rank = ({ name, title }: { name: string; title: string }) => {
    const names = [name.toLowerCase(), title.toLowerCase()];
    return names.includes(wanted) ? 0 : names.some((it) => it.startsWith(wanted)) ? 1 : 2;
  };
  const matches = places
    .filter(({ title }) => title.toLowerCase().includes(wanted))
    .sort((a, b) => rank(a) - rank(b))
    .slice(0, MAX_MATCHES);

  const go = (href?: string) => {
    if (href) navigate(href);
    onClose();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const step = { ArrowDown: 1, ArrowUp: matches.length - 1 }[event.key];
    if (event.key === "Enter") go(matches[chosen]?.href);
    else if (step !== undefined) setChosen((chosen + step) % matches.length || 0);
    else return;
    event.preventDefault();
  };
  return (
    <Dialog title="Jump to" onClose={onClose}>
      <div className="jump-box">
        <input
          role="combobox"
          aria-expanded
          aria-label="Name"
          aria-controls="matches"
          aria-activedescendant={`match-${chosen}`}
          placeholder="A page, a cluster or an object"
          value={text}
          onKeyDown={onKeyDown}
          onChange={(event) => {
            setText(event.target.value);
            setChosen(0);
          }}
        />
        <ul id="matches" role="listbox">
          {matches.map(({ href, title, icon: Icon, kind }, at) => (
            <li
              key={href}
              id={`match-${at}`}
              role="option"
              aria-selected={at === chosen}
              onMouseMove={() => setChosen(at)}
              onClick={() => go(href)}
            >
              <Icon size={15} />
              <span>{title}</span>
              <small>{kind}</small>
            </li>
          ))}
        </ul>
        {matches.length === 0 && <Empty title="Nothing has that name." />}
      </div>
    </Dialog>
  );
}
