import { Lightbulb } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { type Advice, type Cluster, useAdvice } from "../../catalog/clusters";
import { SqlDialog } from "../../ui/dialogs";
import { words } from "../../ui/format";
import { Card, Empty, Loaded } from "../../ui/layout";
import { shellLink } from "../shell/session";

export function AdviceCard({ clusters }: { clusters: Cluster[] }) {
  const query = useAdvice();
  const [chosen, setChosen] = useState<Advice>();
  const names = new Map(clusters.map(({ id, name }) => [id, name]));
  return (
    <Card title="Advice">
      <Loaded query={query}>
        {(all) => {
          const advice = all.filter(({ cluster_id }) => names.has(cluster_id));
          if (advice.length === 0) return <Empty title="Nothing needs attention." />;
          return (
            <ul className="advice">
              {advice.map((item) => (
                <li key={`${item.kind} ${item.cluster_id} ${item.object_id}`}>
                  <Lightbulb size={16} />
                  <div>
                    <strong>{words(item.kind)}</strong> <span className="tag">{names.get(item.cluster_id)}</span>
                    <p>{item.evidence}</p>
                  </div>
                  {item.statement.startsWith("SELECT") ? (
                    <Link className="button" href={shellLink(item.statement)}>
                      Open in shell
                    </Link>
                  ) : (
                    <button className="button" onClick={() => setChosen(item)}>
                      Review SQL
                    </button>
                  )}
                </li>
              ))}
            </ul>
          );
        }}
      </Loaded>
      {chosen && (
        <SqlDialog
          title={words(chosen.kind)}
          sql={chosen.statement}
          danger={chosen.statement.startsWith("DROP")}
          onClose={() => setChosen(undefined)}
        >
          <p>{chosen.evidence}</p>
        </SqlDialog>
      )}
    </Card>
  );
}
