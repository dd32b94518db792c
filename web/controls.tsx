import { useKeys } from "./keys";
import { type Node, opsOf } from "./nodes";
import { type Session, useSession } from "./session";

const CONDITIONS = ["nonfinite", "nan", "inf", "max > 1e4", "min < 0", "mean > 1", "std > 10"];

interface Field {
  /** The order's key for it. */
  name: string;
  label: string;
  size: number;
  start?: string;
  hint?: string;
  list?: string;
}

const FORMS: Record<string, Field[]> = {
  To: [{ name: "pattern", label: "Node to continue to", size: 13, hint: "op, node, file:line" }],
  Steps: [{ name: "count", label: "Step count", size: 2, start: "1" }],
  Until: [
    { name: "condition", label: "Condition", size: 8, start: "nonfinite", list: "conditions" },
    { name: "pattern", label: "Node of the condition", size: 9, hint: "in any node" },
  ],
};

/** Only the first field is required. */
function OrderForm({ title, fields }: { title: string; fields: Field[] }) {
  const { order } = useSession();
  const submit = (event: Event) => {
    event.preventDefault();
    const typed = [...new FormData(event.currentTarget as HTMLFormElement)];
    order(
      title.toLowerCase(),
      Object.fromEntries(typed.map(([key, text]) => [key, `${text}`.trim()])),
    );
  };
  return (
    <form class="joined" onSubmit={submit}>
      <button type="submit">{title}</button>
      {fields.map(({ name, label, size, start, hint, list }, index) => (
        <input
          key={name}
          {...{ name, size, list }}
          aria-label={label}
          defaultValue={start}
          placeholder={hint}
          required={index === 0}
        />
      ))}
    </form>
  );
}

export function Controls() {
  const { state, order, selected } = useSession();
  const isPaused = state.state === "paused";
  const toggle = () => order(isPaused ? "resume" : "step");
  useKeys({
    s: isPaused && (() => order("step")),
    c: toggle,
    t: selected && (() => order("to", { nodes: [selected.id] })),
  });
  return (
    <>
      <button type="button" class="primary" title="Key: c" onClick={toggle}>
        {isPaused ? "Continue" : "Pause"}
      </button>
      <button type="button" title="Key: s" disabled={!isPaused} onClick={() => order("step")}>
        Step
      </button>
      {Object.entries(FORMS).map(([title, fields]) => (
        <OrderForm key={title} {...{ title, fields }} />
      ))}
      <datalist id="conditions">
        {CONDITIONS.map((each) => (
          <option key={each} value={each} />
        ))}
      </datalist>
    </>
  );
}

function statusText({ state, isConnected }: Session, node?: Node): string {
  const { stop } = state;
  if (!isConnected) return "Not connected";
  if (stop) {
    const step = stop.step && `step ${stop.step}`;
    const turn = stop.iteration !== null && `iteration ${stop.iteration}`;
    return [`Paused after ${node?.fused ? opsOf(node) : stop.op}`, step, turn]
      .filter(Boolean)
      .join(", ");
  }
  if (state.is_silent) return "Silent: between runs, or ended";
  if (state.state === "running") {
    return ["Running", node?.op, state.aim && `(${state.aim})`].filter(Boolean).join(" ");
  }
  const how = [state.ending && `with ${state.ending}`, node && `in ${node.op}`];
  return [state.is_lost ? "Fell silent" : "Ended", ...how].filter(Boolean).join(" ");
}

export function Status() {
  const session = useSession();
  const { state, nodes, isConnected, look } = session;
  const node = nodes[state.stop?.node ?? state.running[0] ?? -1];
  return (
    <output class={`status ${isConnected ? state.state : ""}`}>
      <button
        type="button"
        disabled={!node}
        title={node && `${node.name} in ${node.function}`}
        onClick={() => look({ node: node.id, at: null, finding: null })}
      >
        {statusText(session, node)}
      </button>
    </output>
  );
}
