// One object: what it costs, how it has grown, its SQL and its plan.

import { Boxes } from "lucide-react";
import { Link } from "wouter";
import { quoteName, SLOW, useRows } from "../../api/sql";
import { type CatalogObject, hasPlan, labelOf, subject, useObjects } from "../../catalog/objects";
import { bytes, lag, percent, words } from "../../ui/format";
import { Card, Empty, Loaded, Page, Stats } from "../../ui/layout";
import { SqlText } from "../../ui/SqlText";
import { shellLink } from "../shell/session";
import { cpuPercent, ObjectStatus, Trouble } from "./parts";
import { PlanCard } from "./PlanCard";
import { SizeCard } from "./SizeCard";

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
      title={object ? labelOf(object) : id}
      parent={{ href: "/objects", title: "Maintained Objects" }}
      about={about}
      actions={object && <Links object={object} />}
    >
      <Loaded query={query}>
        {() =>
          object ? (
            <>
              <Trouble name={labelOf(object)} health={object} />
              {object.cluster_id && (
                <>
                  <Stats
                    items={[
                      ["Status", <ObjectStatus object={{ ...object, reason: null }} />],
                      [
                        "Memory",
                        bytes(object.memory_bytes),
                        object.disk_bytes ? `and ${bytes(object.disk_bytes)} on disk` : undefined,
                      ],
                      ["CPU", percent(cpuPercent(object)), "of a core"],
                      ["Lag", lag(object.lag_ms)],
                    ]}
                  />
                  {hasPlan(object) && <SizeCard id={id} />}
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
