import { Download } from "lucide-react";
import { SLOW, useRows } from "../../api/sql";
import { useClusters } from "../../catalog/clusters";
import { creditsPerHour } from "../../catalog/sizes";
import { groupBy } from "../../groups";
import { colorAt, Legend, Swatch } from "../../ui/Chart";
import { Select } from "../../ui/controls";
import { downloadCsv } from "../../ui/csv";
import { amount, duration, percent, sum } from "../../ui/format";
import { Card, Loaded, Message, Page, Stats } from "../../ui/layout";
import { usePreference, useUrlState } from "../../ui/memory";
import { type Column, figure, Table } from "../../ui/Table";
import { daysOf, monthOf, nameOf, projection } from "./month";

interface Usage {
  day: string;
  cluster_id: string;
  /** Its last name of that day. */
  cluster: string;
  seconds: number;
  credits: number;
}

const USAGE = `
  SELECT hour::date::text AS day, cluster_id, (array_agg(cluster_name ORDER BY hour DESC))[1] AS cluster,
         sum(replica_seconds) AS seconds, sum(credits) AS credits
  FROM mz_internal.mz_cluster_usage GROUP BY 1, 2 ORDER BY 1, 2`;

const money = (value: number | null) => (value === null ? "–" : `$${amount(value)}`);
/** A young cluster has used less than two decimals show. */
const credits = (value: number | null) => (value && value < 0.1 ? value.toFixed(4) : amount(value));

/** A name can pass from one cluster to another, and then their ids tell them apart. */
function byCluster(usage: Usage[]) {
  const clusters = [...groupBy(usage, (it) => it.cluster_id)].map(([id, days]) => ({
    id,
    days,
    name: days.at(-1)?.cluster ?? id,
  }));
  return clusters.map(({ id, name, days }, at) => ({
    id,
    name,
    label: clusters.some((other) => other.name === name && other.id !== id) ? `${name} (${id})` : name,
    color: colorAt(at),
    days,
    seconds: sum(days, (it) => it.seconds),
    credits: sum(days, (it) => it.credits),
  }));
}

type Total = ReturnType<typeof byCluster>[number];

function DailyBars({ month, totals }: { month: string; totals: Total[] }) {
  const days = daysOf(month).map((day) => {
    const parts = totals.flatMap(({ color, label, days }) =>
      days.filter((it) => it.day === day).map((it) => ({ ...it, cluster: label, color })),
    );
    return { day, parts, total: sum(parts, (it) => it.credits) };
  });
  const highest = Math.max(...days.map(({ total }) => total)) || 1;
  return (
    <div className="bars" role="img" aria-label="Credits by day">
      <div className="scale">
        {[1, 0.5, 0].map((share) => (
          <span key={share}>{credits(highest * share)}</span>
        ))}
      </div>
      {days.map(({ day, parts }, at) => (
        <div
          key={day}
          className="day"
          title={[day, ...parts.map((it) => `${it.cluster}: ${credits(it.credits)}`)].join("\n")}
        >
          {parts.map(({ cluster, color, credits }) => (
            <i key={cluster} style={{ background: color, height: `${(100 * credits) / highest}%` }} />
          ))}
          <span>{at + 1}</span>
        </div>
      ))}
    </div>
  );
}

export function Billing() {
  const query = useRows<Usage>(USAGE, [], SLOW);
  const clusters = useClusters().data;
  const now = Date.now();
  const [asked, setMonth] = useUrlState("month", monthOf(now));
  const [priceText, setPrice] = usePreference("price", "1.00");
  const months = [...new Set([monthOf(now), ...(query.data ?? []).map(({ day }) => day.slice(0, 7))])].sort().reverse();
  const month = months.includes(asked) ? asked : monthOf(now);
  const price = priceText.trim() !== "" && Number(priceText) >= 0 ? Number(priceText) : null;
  const cost = (credits: number | null) => (credits === null || price === null ? null : credits * price);
  const usage = query.data?.filter(({ day }) => day.startsWith(month)) ?? [];
  const [totals, used] = [byCluster(usage), sum(usage, (it) => it.credits)];
  const perHour = clusters ? creditsPerHour(clusters) : null;
  const projected = perHour === null ? null : projection(month, used, perHour, now);

  const columns: Column<Total>[] = [
    {
      title: "Cluster",
      value: (it) => it.label,
      cell: (it) => (
        <>
          <Swatch color={it.color} /> {it.label}
        </>
      ),
    },
    figure("Replica time", (it) => 1000 * it.seconds, duration, 130),
    figure("Share", (it) => (used ? (100 * it.credits) / used : null), percent),
    figure("Credits", (it) => it.credits, credits),
    figure("Cost", (it) => cost(it.credits), money),
  ];
  const rounded = (value: number | null, digits: number) => (value === null ? null : Number(value.toFixed(digits)));
  const line = (day: string, name: string | null, id: string | null, it: { seconds: number; credits: number }) => [
    day,
    name,
    rounded(it.seconds, 3),
    rounded(it.credits, 9),
    rounded(cost(it.credits), 6),
    id,
  ];
  const download = () =>
    downloadCsv(`freshet-usage-${month}.csv`, [
      ["day", "cluster", "replica_seconds", "credits", "cost", "cluster_id"],
      ...usage.map((it) => line(it.day, it.cluster, it.cluster_id, it)),
      ...totals.map((it) => line("total", it.name, it.id, it)),
      line("total", null, null, { seconds: sum(totals, (it) => it.seconds), credits: used }),
    ]);
  const actions = (
    <>
      <label className="price">
        Price per credit, $
        <input
          type="number"
          min={0}
          step="any"
          aria-invalid={price === null}
          value={priceText}
          onChange={(event) => setPrice(event.target.value)}
        />
      </label>
      <Select label="Month" value={month} onChange={setMonth} options={months.map((it) => [it, nameOf(it)])} />
      <button className="button" disabled={usage.length === 0} onClick={download}>
        <Download size={14} /> Export CSV
      </button>
    </>
  );
  const sort = useUrlState("sort", "-Credits");
  return (
    <Page title="Billing" about="Credits for the time that replicas were online. Days are in UTC." actions={actions}>
      {price === null && <Message report={{ message: "The price must be a number, zero or more." }} />}
      <Loaded query={query}>
        {() => (
          <>
            <Stats
              items={[
                ["Credits used", credits(used)],
                ["Cost so far", money(cost(used))],
                ["Running now", money(cost(perHour)), "an hour"],
                ["Projected for the month", money(cost(projected)), `${amount(projected)} credits`],
              ]}
            />
            <Card title="Credits by day" about={nameOf(month)}>
              <DailyBars month={month} totals={totals} />
              <Legend items={totals} />
            </Card>
            <Card title="By cluster">
              <Table
                label="Credits by cluster"
                columns={columns}
                rows={totals}
                sort={sort}
                empty="Nothing is recorded for this month yet."
              />
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}
