import { Plus, Server } from "lucide-react";
import { useState } from "react";
import { isSystem, useClusters } from "../../catalog/clusters";
import { creditsPerHour } from "../../catalog/sizes";
import { isMaintained, useObjects } from "../../catalog/objects";
import { Segments } from "../../ui/controls";
import { amount, bytes, count, sum } from "../../ui/format";
import { Empty, Loaded, Page, Stats } from "../../ui/layout";
import { useUrlState } from "../../ui/memory";
import { AdviceCard } from "./AdviceCard";
import { CreateCluster } from "./changes";
import { ClusterList } from "./ClusterList";
import { UtilizationCard } from "./UtilizationCard";

export function Overview() {
  const query = useClusters();
  const objects = useObjects().data?.filter(isMaintained);
  const [scope, setScope] = useUrlState("clusters", "user");
  const [isCreating, setCreating] = useState(false);
  const actions = (
    <>
      <Segments
        label="Clusters shown"
        value={scope}
        onChange={setScope}
        options={[
          ["user", "Yours"],
          ["system", "System"],
        ]}
      />
      <button className="button primary" onClick={() => setCreating(true)}>
        <Plus size={14} /> New cluster
      </button>
    </>
  );
  return (
    <Page title="Environment Overview" about="Every cluster, and how near it is to its limits." actions={actions}>
      <Loaded query={query}>
        {(all) => {
          const clusters = all.filter(({ id }) => isSystem(id) === (scope === "system"));
          const replicas = clusters.flatMap((cluster) => cluster.replicas);
          const held = objects?.filter(({ cluster_id }) => clusters.some(({ id }) => id === cluster_id));
          const failing = held?.filter(({ status, reason }) => reason !== null && status !== "paused").length;
          if (clusters.length === 0)
            return (
              <Empty icon={Server} title="There are no clusters.">
                Queries and views need one to run on.
              </Empty>
            );
          return (
            <>
              <Stats
                items={[
                  [
                    "Replicas online",
                    replicas.filter(({ status }) => status === "online").length,
                    `of ${replicas.length}`,
                  ],
                  ["Maintained objects", count(held?.length), failing ? `${failing} failing` : undefined],
                  ["Memory in use", bytes(sum(replicas, (replica) => replica.memory_bytes))],
                  ["Credits an hour", scope === "system" ? "Free" : amount(creditsPerHour(clusters))],
                ]}
              />
              <UtilizationCard clusters={clusters} />
              <ClusterList clusters={clusters} />
              <AdviceCard clusters={clusters} />
            </>
          );
        }}
      </Loaded>
      {isCreating && <CreateCluster onClose={() => setCreating(false)} />}
    </Page>
  );
}
