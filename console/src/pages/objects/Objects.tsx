import { Boxes } from "lucide-react";
import { Link } from "wouter";
import { isMaintained, useObjects } from "../../catalog/objects";
import { Filter, SearchBox } from "../../ui/controls";
import { bytes, plural, sum, words } from "../../ui/format";
import { Empty, Loaded, Page } from "../../ui/layout";
import { useUrlState } from "../../ui/memory";
import { ObjectTable } from "./parts";

export function Objects() {
  const query = useObjects();
  const [search, setSearch] = useUrlState("search");
  const [type, setType] = useUrlState("type");
  const [cluster, setCluster] = useUrlState("cluster");
  const [status, setStatus] = useUrlState("status");
  const objects = query.data?.filter(isMaintained) ?? [];
  const shown = objects.filter(
    (it) =>
      `${it.schema}.${it.name}`.toLowerCase().includes(search.toLowerCase()) &&
      ["", it.type].includes(type) &&
      ["", it.cluster].includes(cluster) &&
      ["", it.status].includes(status),
  );
  return (
    <Page title="Maintained Objects" about="What each index, materialized view, source and sink costs.">
      <Loaded query={query}>
        {() =>
          objects.length === 0 ? (
            <Empty icon={Boxes} title="Nothing is maintained yet.">
              <span>
                Create a materialized view or an index in the <Link href="/shell">SQL shell</Link>.
              </span>
            </Empty>
          ) : (
            <>
              <div className="toolbar">
                <SearchBox label="Search objects" value={search} onChange={setSearch} />
                <Filter
                  label="Type"
                  all="All types"
                  value={type}
                  onChange={setType}
                  values={objects.map((it) => it.type)}
                  show={words}
                />
                <Filter
                  label="Cluster"
                  all="All clusters"
                  value={cluster}
                  onChange={setCluster}
                  values={objects.map((it) => it.cluster)}
                />
                <Filter
                  label="Status"
                  all="Any status"
                  value={status}
                  onChange={setStatus}
                  values={objects.map((it) => it.status)}
                  show={words}
                />
                <span className="summary">
                  {plural(shown.length, "object")} · {bytes(sum(shown, (it) => it.memory_bytes))} in memory
                </span>
              </div>
              <div className="card tall">
                <ObjectTable objects={shown} empty="No object matches." />
              </div>
            </>
          )
        }
      </Loaded>
    </Page>
  );
}
