import { Server } from "lucide-react";
import { useClusters } from "../../catalog/clusters";
import { isMaintained, useObjects } from "../../catalog/objects";
import { Card, Empty, Loaded, Page } from "../../ui/layout";
import { ObjectTable } from "../objects/parts";
import { AdviceCard } from "./AdviceCard";
import { ClusterList } from "./ClusterList";
import { UtilizationCard } from "./UtilizationCard";

export function ClusterPage({ id }: { id: string }) {
  const query = useClusters();
  const objects = useObjects();
  const cluster = query.data?.find((it) => it.id === id);
  return (
    <Page title={cluster?.name ?? id} parent={{ href: "/", title: "Environment Overview" }}>
      <Loaded query={query}>
        {() =>
          cluster ? (
            <>
              <ClusterList clusters={[cluster]} />
              <UtilizationCard clusters={[cluster]} />
              <AdviceCard clusters={[cluster]} />
              <Card title="Objects">
                <Loaded query={objects}>
                  {(all) => (
                    <ObjectTable
                      objects={all.filter((it) => isMaintained(it) && it.cluster_id === id)}
                      empty="This cluster maintains nothing."
                    />
                  )}
                </Loaded>
              </Card>
            </>
          ) : (
            <Empty icon={Server} title="There is no such cluster.">
              It may have been dropped.
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
