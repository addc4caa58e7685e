import { Download } from "lucide-react";
import { SLOW, useRows } from "../../api/sql";
import { useClusters } from "../../catalog/clusters";
import { creditsPerHour, useSizes } from "../../catalog/sizes";
import { groupBy } from "../../groups";
import { colorAt, Legend, Swatch } from "../../ui/Chart";
import { Select } from "../../ui/controls";
import { downloadCsv } from "../../ui/csv";
import { amount, duration, percent, sum } from "../../ui/format";
import { Card, Loaded, Page, Stats } from "../../ui/layout";
import { usePreference, useUrlState } from "../../ui/memory";
import { type Column, figure, Table } from "../../ui/Table";
import { daysOf, monthOf, nameOf, projection } from "./month";

interface Usage {
  day: string;
  cluster: string;
  seconds: number;
  credits: number;
}

const USAGE = `
  SELECT hour::date::text AS day, cluster_name AS cluster, sum(replica_seconds) AS seconds, sum(credits) AS credits
  FROM mz_internal.mz_cluster_usage GROUP BY 1, 2 ORDER BY 1, 2`;

const money = (value: number | null) => (value === null ? "–" : `$${amount(value)}`);
/** A young cluster has used less than two decimals show. */
const credits = (value: number | null) => (value && value < 0.1 ? value.toFixed(4) : amount(value));

function byCluster(usage: Usage[]) {
  return [...groupBy(usage, ({ cluster }) => cluster)].map(([label, days], at) => ({
    label,
    color: colorAt(at),
    days,
    credits: sum(days, (it) => it.credits),
  }));
}

type Total = ReturnType<typeof byCluster>[number];

function DailyBars({ month, totals }: { month: string; totals: Total[] }) {
  const days = daysOf(month).map((day) => {
    const parts = totals.flatMap(({ color, days }) =>
      days.filter((it) => it.day === day).map((it) => ({ ...it, color })),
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
  const [clusters, sizes] = [useClusters().data, useSizes().data];
  const now = Date.now();
  const [asked, setMonth] = useUrlState("month", monthOf(now));
  const [priceText, setPrice] = usePreference("price", "1.00");
  const months = [...new Set([monthOf(now), ...(query.data ?? []).map(({ day }) => day.slice(0, 7))])].sort().reverse();
  const month = months.includes(asked) ? asked : monthOf(now);
  const price = Math.max(0, Number(priceText) || 0);
  const usage = query.data?.filter(({ day }) => day.startsWith(month)) ?? [];
  const [totals, used] = [byCluster(usage), sum(usage, (it) => it.credits)];
  const perHour = clusters && sizes ? creditsPerHour(clusters, sizes) : null;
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
    figure("Replica time", (it) => 1000 * sum(it.days, (day) => day.seconds), duration, 130),
    figure("Share", (it) => (used ? (100 * it.credits) / used : null), percent),
    figure("Credits", (it) => it.credits, credits),
    figure("Cost", (it) => it.credits * price, money),
  ];
  const download = () =>
    downloadCsv(`freshet-usage-${month}.csv`, [
      ["day", "cluster", "replica_seconds", "credits", "cost"],
      ...usage.map((it) => [it.day, it.cluster, it.seconds, it.credits, Number((it.credits * price).toFixed(6))]),
    ]);
  const actions = (
    <>
      <label className="price">
        Price per credit, $
        <input type="number" min={0} step="any" value={priceText} onChange={(event) => setPrice(event.target.value)} />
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
      <Loaded query={query}>
        {() => (
          <>
            <Stats
              items={[
                ["Credits used", credits(used)],
                ["Cost so far", money(used * price)],
                ["Running now", money(perHour && perHour * price), "an hour"],
                ["Projected for the month", money(projected && projected * price), `${amount(projected)} credits`],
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
