import type { Tensor } from "./api";
import { number, range, typed } from "./format";
import { Pill } from "./pill";
import { useLive, useSession } from "./session";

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
      <div class="scrolls">
        <table>
          <thead>
            <tr>
              {["node", "step", "type", "health", "range", "mean", ""].map((head) => (
                <th key={head}>{head}</th>
              ))}
            </tr>
          </thead>
          <tbody>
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
                  <td>
                    {tensor ? <Pill tensor={tensor} /> : <span class="faint">no record</span>}
                  </td>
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
          </tbody>
        </table>
      </div>
    </>
  );
}
