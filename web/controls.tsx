import { useState } from "preact/hooks";
import { useKeys } from "./keys";
import { useSession } from "./session";

const CONDITIONS = ["nonfinite", "nan", "inf", "max > 1e4", "min < 0", "mean > 1", "std > 10"];

interface FieldProps {
  action: string;
  label: string;
  start: string;
  hint?: string;
  list?: string;
  go(text: string): void;
}

function Field({ action, label, start, hint, list, go }: FieldProps) {
  const [text, setText] = useState(start);
  const submit = (event: Event) => {
    event.preventDefault();
    go(text.trim());
  };
  return (
    <form class="joined" onSubmit={submit}>
      <button type="submit">{action}</button>
      <input
        aria-label={label}
        value={text}
        placeholder={hint}
        list={list}
        size={hint ? 14 : 3}
        required
        onInput={(event) => setText(event.currentTarget.value)}
      />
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
      <Field
        action="To"
        label="Node to continue to"
        start=""
        hint="op, node, file:line"
        go={(pattern) => order("to", { pattern })}
      />
      <Field
        action="Steps"
        label="Step count"
        start="1"
        go={(count) => order("steps", { count })}
      />
      <Field
        action="Until"
        label="Condition"
        start="nonfinite"
        hint="inf, max > 1e4"
        list="conditions"
        go={(condition) => order("until", { condition })}
      />
      <datalist id="conditions">
        {CONDITIONS.map((each) => (
          <option key={each} value={each} />
        ))}
      </datalist>
    </>
  );
}

export function Status() {
  const { state, nodes, look } = useSession();
  const { stop } = state;
  const node = nodes[stop?.node ?? state.running[0] ?? -1];
  const turn = stop?.iteration == null ? "" : `, iteration ${stop.iteration}`;
  const words = {
    paused: `Paused after ${stop?.op}${stop?.step ? `, step ${stop.step}` : ""}${turn}`,
    running: ["Running", node?.op, state.aim && `(${state.aim})`].filter(Boolean).join(" "),
    ended: `${state.is_lost ? "Fell silent" : "Ended"}${node ? ` in ${node.op}` : ""}`,
  };
  return (
    <output class={`status ${state.state}`}>
      <button
        type="button"
        disabled={!node}
        title={node?.name}
        onClick={() => look({ node: node.id, step: null, finding: null })}
      >
        {words[state.state]}
      </button>
    </output>
  );
}
