// An object's plan: as it was made, and as it runs, with what each operator holds.

import { LIVE, useRows } from "../../api/sql";
import { type CatalogObject, subject } from "../../catalog/objects";
import { Segments } from "../../ui/controls";
import { bytes, count } from "../../ui/format";
import { Card, Loaded } from "../../ui/layout";
import { useUrlState } from "../../ui/memory";
import { type Column, figure, Table } from "../../ui/Table";

interface Operator {
  depth: number;
  name: string;
  memory: number | null;
  records: number | null;
  cpu: string | null;
  received: number | null;
}

const LINE = /^( *)(.*?)(?: \((?:memory=(\d+)B records=(\d+) )?cpu=(\S+)(?: in=(\d+))?\))?$/s;

/** A line of EXPLAIN ANALYZE. One that is not understood is still shown, as a name. */
function parse(line: string): Operator {
  const [, indent = "", name = line, memory, records, cpu = null, received] = LINE.exec(line) ?? [];
  const number = (digits?: string) => (digits === undefined ? null : Number(digits));
  return {
    depth: indent.length / 2,
    name,
    memory: number(memory),
    records: number(records),
    cpu,
    received: number(received),
  };
}

function Operators({ lines }: { lines: string[] }) {
  const operators = lines.map(parse);
  const most = Math.max(1, ...operators.map(({ memory }) => memory ?? 0));
  const columns: Column<Operator>[] = [
    {
      title: "Operator",
      value: (it) => it.name,
      cell: ({ depth, name }) =>
        depth === 0 ? (
          <b>{name}</b>
        ) : (
          <span className="operator" style={{ marginLeft: (depth - 1) * 16 }}>
            {name}
          </span>
        ),
    },
    figure("Size", (it) => it.memory, bytes),
    {
      title: "",
      value: () => null,
      width: 150,
      cell: ({ memory }) => memory !== null && <i className="share" style={{ width: `${(100 * memory) / most}%` }} />,
    },
    figure("Records", (it) => it.records, count),
    figure("Rows in", (it) => it.received, count),
    { title: "CPU time", value: (it) => it.cpu?.replace(/(?<=\d)(?=[^\d.])/, " ") ?? null, numeric: true, width: 110 },
  ];
  return (
    <div className="tall">
      <Table label="Operators" columns={columns} rows={operators} empty="There are no operators." />
    </div>
  );
}

export function PlanCard({ object }: { object: CatalogObject }) {
  const [view, setView] = useUrlState("plan", "costs");
  const query = useRows<Record<string, string>>(
    `EXPLAIN ${view === "costs" ? "ANALYZE" : ""} ${subject(object)}`,
    [],
    LIVE,
  );
  const views = (
    <Segments
      label="Plan"
      value={view}
      onChange={setView}
      options={[
        ["costs", "By operator"],
        ["text", "EXPLAIN"],
      ]}
    />
  );
  return (
    <Card title="Plan" actions={views}>
      <Loaded query={query}>
        {(rows) => {
          const text = rows.flatMap(Object.values).join("\n").trimEnd();
          return view === "costs" ? <Operators lines={text.split("\n")} /> : <pre className="sql plan">{text}</pre>;
        }}
      </Loaded>
    </Card>
  );
}
