import { useMemo, useState } from "preact/hooks";
import type { Tensor } from "./api";
import { number, range, typed } from "./format";
import { Grid } from "./grid";
import { Pill } from "./pill";
import { type Node, useLive, useSession } from "./session";

const keyOf = (node: Node) => `${node.function} ${node.name}`;

/** The watched nodes. They are kept in sessionStorage, to survive a reload or a change of job. */
export function useWatches(job: string, nodes: Node[] = []): [number[], (id: number) => void] {
  const place = `tfndbg ${job}`;
  const [keys, setKeys] = useState<string[]>(() => JSON.parse(sessionStorage[place] ?? "[]"));
  const ids = useMemo(
    () =>
      (keys.length ? nodes : []).filter((node) => keys.includes(keyOf(node))).map(({ id }) => id),
    [keys, nodes],
  );
  const toggle = (id: number) => {
    const key = keyOf(nodes[id]);
    const next = keys.includes(key) ? keys.filter((each) => each !== key) : [...keys, key];
    sessionStorage[place] = JSON.stringify(next);
    setKeys(next);
  };
  return [ids, toggle];
}

export function Watched() {
  const { nodes, watched, focus, canStep, look, order, toggleWatch } = useSession();
  const asked = watched.length ? { nodes: watched.join(), step: focus.step } : null;
  const health = useLive<Record<number, Tensor>>("health", asked).data;
  if (!asked) return <p class="empty">Tick a node's box in the tree to follow it here.</p>;
  return (
    <>
      {canStep && (
        <div class="bar">
          <button type="button" onClick={() => order("to", { nodes: watched })}>
            Continue to any of these
          </button>
        </div>
      )}
      <Grid heads={["node", "step", "type", "health", "range", "mean", ""]}>
        {watched.map((id) => {
          const tensor = health?.[id];
          return (
            <tr key={id}>
              <td>
                <button type="button" class="link" onClick={() => look({ node: id })}>
                  {nodes[id].name}
                </button>
              </td>
              <td>{tensor?.step}</td>
              <td>{tensor && typed(tensor)}</td>
              <td>{tensor ? <Pill tensor={tensor} /> : <span class="faint">no record</span>}</td>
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
