// Goes to any page, cluster or object by name.

import { Server } from "lucide-react";
import { type KeyboardEvent, useState } from "react";
import { useLocation } from "wouter";
import { useClusters } from "../catalog/clusters";
import { useObjects } from "../catalog/objects";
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
  const matches = [
    ...PAGES.map((page) => ({ ...page, kind: "Page" })),
    ...clusters.map(({ id, name }) => ({ href: `/clusters/${id}`, title: name, icon: Server, kind: "Cluster" })),
    ...objects.map(({ id, name, type }) => ({
      href: `/objects/${id}`,
      title: name,
      icon: iconOf(type),
      kind: words(type),
    })),
  ]
    .filter(({ title }) => title.toLowerCase().includes(text.toLowerCase()))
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
