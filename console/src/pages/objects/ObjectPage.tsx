// One object: what it costs, how it has grown, its SQL and its plan.

import { Boxes } from "lucide-react";
import { Link } from "wouter";
import { quoteName, SLOW, useRows } from "../../api/sql";
import { type CatalogObject, hasPlan, subject, useObjects, useSizeHistory } from "../../catalog/objects";
import { Chart, colorAt, Legend, type Line } from "../../ui/Chart";
import { bytes, lag, percent, words } from "../../ui/format";
import { Card, Empty, Loaded, Message, Page, Stats } from "../../ui/layout";
import { SqlText } from "../../ui/SqlText";
import { shellLink } from "../shell/session";
import { cpuPercent, ObjectStatus } from "./parts";
import { PlanCard } from "./PlanCard";

const HYDRATING = { label: "Hydrating", color: "#4c8df6" };

function SizeHistory({ id }: { id: string }) {
  const { query, samples } = useSizeHistory(id);
  return (
    <Card title="Memory" about="The last seven days. A dashed line is the peak between two samples.">
      <Loaded query={query}>
        {() => {
          if (samples.length === 0) return <Empty title="It holds nothing in memory." />;
          const replicas = [
            ...new Map(samples.map((it) => [it.replica_id, it.replica ?? `former replica ${it.replica_id}`])),
          ].map(([id, label], at) => ({
            id,
            label,
            color: colorAt(at),
          }));
          const lines = replicas.flatMap(({ id, label, color }): Line[] => {
            const own = samples.filter(({ replica_id }) => replica_id === id);
            const peaks = own.filter(({ peak_size }) => peak_size !== null);
            return [
              { label, color, points: own.map((it) => [it.time, it.size]) },
              { label: `${label} peak`, color, dashed: true, points: peaks.map((it) => [it.time, it.peak_size]) },
            ];
          });
          const marks = samples
            .filter((it) => !it.hydrated)
            .map(({ time, replica }) => ({
              ...HYDRATING,
              time,
              label: `${replica ?? "A former replica"} was hydrating`,
            }));
          return (
            <>
              <Chart label="Memory over time" lines={lines} marks={marks} format={bytes} height={200} />
              <Legend items={marks.length > 0 ? [...replicas, HYDRATING] : replicas} />
            </>
          );
        }}
      </Loaded>
    </Card>
  );
}

function Definition({ object }: { object: CatalogObject }) {
  const query = useRows<{ create_sql: string }>(`SHOW CREATE ${subject(object)}`, [], SLOW);
  return (
    <Card title="SQL">
      <Loaded query={query}>{([row]) => <SqlText sql={row?.create_sql ?? ""} />}</Loaded>
    </Card>
  );
}

function Links({ object: { id, type, schema, name } }: { object: CatalogObject }) {
  return (
    <>
      <Link className="button" href={`/pipeline?focus=${id}`}>
        Show in pipeline
      </Link>
      {type !== "index" && type !== "sink" && (
        <>
          <Link className="button" href={shellLink(`SELECT * FROM ${quoteName(schema, name)} LIMIT 100`)}>
            Query
          </Link>
          <Link className="button" href={shellLink(`SUBSCRIBE ${quoteName(schema, name)}`)}>
            Subscribe
          </Link>
        </>
      )}
    </>
  );
}

export function ObjectPage({ id }: { id: string }) {
  const query = useObjects();
  const object = query.data?.find((it) => it.id === id);
  const about = object && (
    <>
      {words(object.type)} in {object.schema}
      {object.cluster && (
        <>
          , on <Link href={`/clusters/${object.cluster_id}`}>{object.cluster}</Link>
        </>
      )}
    </>
  );
  return (
    <Page
      title={object?.name ?? id}
      parent={{ href: "/objects", title: "Maintained Objects" }}
      about={about}
      actions={object && <Links object={object} />}
    >
      <Loaded query={query}>
        {() =>
          object ? (
            <>
              {object.error && <Message report={{ message: object.error }} />}
              {object.cluster_id && (
                <>
                  <Stats
                    items={[
                      ["Status", <ObjectStatus object={{ ...object, error: null }} />],
                      ["Memory", bytes(object.size)],
                      ["CPU", percent(cpuPercent(object)), "of a core"],
                      ["Lag", lag(object.lag_ms)],
                    ]}
                  />
                  <SizeHistory id={id} />
                </>
              )}
              <Definition object={object} />
              {hasPlan(object) && <PlanCard object={object} />}
            </>
          ) : (
            <Empty icon={Boxes} title="There is no such object.">
              It may have been dropped.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
