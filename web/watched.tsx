// The watched nodes: their health at one call, and their histories in one plot.
import { useState } from "preact/hooks";
import type { History, Statistic, Tensor } from "./api";
import { number, range, typed } from "./format";
import { Grid } from "./grid";
import { type Node, traceOf } from "./nodes";
import { Pill } from "./pill";
import { LogSwitch, Plot } from "./plot";
import { useLive, useSession } from "./session";

const label = (node: Node) => [node.name, traceOf(node)].filter(Boolean).join(", ");

function Curves({ statistic, isLog }: { statistic: Statistic; isLog: boolean }) {
  const { nodes, watched } = useSession();
  const { stale } = useLive<Record<number, History>>("histories", { nodes: watched.join() });
  const histories = watched.flatMap((id) => (stale?.[id]?.calls ? { id, ...stale[id] } : []));
  if (!histories.length) return null;
  // A node in a loop has many calls in a step, and the last one stands for them.
  const hasSteps = histories.map(({ steps }) => steps.some(Boolean));
  const points = histories.map(
    (each, at) =>
      new Map((hasSteps[at] ? each.steps : each.x).map((x, i) => [x, each[statistic][i]])),
  );
  const x = [...new Set(points.flatMap((each) => [...each.keys()]))].sort((a, b) => a - b);
  const lines = histories.map(({ id }, at) => ({
    label: label(nodes[id]).split("/").slice(-2).join("/"),
    values: x.map((each) => points[at].get(each)),
  }));
  const axis = [...new Set(hasSteps.map((has) => (has ? "step" : "call")))].join(" or ");
  return <Plot height={150} {...{ axis, x, lines, isLog }} />;
}

export function Watched() {
  const { nodes, watched, view, canStep, look, order, toggleWatch } = useSession();
  const [statistic, setStatistic] = useState<Statistic>("mean");
  const [isLog, setLog] = useState(false);
  const asked = watched.length ? { nodes: watched.join(), at: view.at } : null;
  const health = useLive<Record<number, Tensor>>("health", asked).data;
  if (!asked) return <p class="empty">Tick a node's box in the tree to follow it here.</p>;
  const none = view.at ? "none at the chosen call" : "no record";
  return (
    <>
      <div class="bar">
        <select
          aria-label="Statistic"
          onChange={(event) => setStatistic(event.currentTarget.value as Statistic)}
        >
          {["mean", "max", "min"].map((each) => (
            <option key={each}>{each}</option>
          ))}
        </select>
        <LogSwitch isLog={isLog} set={setLog} />
        {canStep && (
          <button type="button" class="last" onClick={() => order("to", { nodes: watched })}>
            Continue to any of these
          </button>
        )}
      </div>
      <Grid
        heads={["node", "call", "type", "health", "range", "mean", ""]}
        after={<Curves {...{ statistic, isLog }} />}
      >
        {watched.map((id) => {
          const tensor = health?.[id];
          return (
            <tr key={id}>
              <td>
                <button type="button" class="link" onClick={() => look({ node: id })}>
                  {label(nodes[id])}
                </button>
              </td>
              <td>{tensor?.call}</td>
              <td>{tensor && typed(tensor)}</td>
              <td>{tensor ? <Pill tensor={tensor} /> : <span class="faint">{none}</span>}</td>
              <td>{tensor?.health && range(tensor.health)}</td>
              <td>{tensor?.health && number(tensor.health.mean)}</td>
              <td>
                <button type="button" class="link" onClick={() => toggleWatch(id)}>
                  remove
                </button>
              </td>
            </tr>
          );
        })}
      </Grid>
    </>
  );
}
