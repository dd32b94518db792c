// The selected node: its tensors at one call, its line and its kernel.
import { useState } from "preact/hooks";
import type { Call, Tensor } from "./api";
import { Copy } from "./copy";
import { Detail } from "./detail";
import { Facts, FindingCard } from "./findings";
import { lastPart, range, typed } from "./format";
import { type Node, traceOf, twinsOf } from "./nodes";
import { Pill } from "./pill";
import { useSession } from "./session";

const MOST_TWINS = 4;

function Kernel({ kernel }: { kernel: NonNullable<Call["kernel"]> }) {
  const { ran_as: op, device, file } = kernel;
  return (
    <>
      <h3>C++ kernel</h3>
      <Facts
        facts={Object.entries({
          op,
          "fused with": kernel.merged,
          device,
          class: kernel.class,
          file,
        })}
      />
      <Copy text={kernel.gdb} />
    </>
  );
}

interface TensorsProps {
  node?: Node;
  call: Call;
  mode: string;
  setMode(mode: string): void;
}

function Tensors({ node, call, mode, setMode }: TensorsProps) {
  const { nodes, look } = useSession();
  const [chosen, choose] = useState<string>();
  const isInputFirst = !call.outputs.length || (!call.outputs[0].value && call.inputs[0]?.value);
  const opened = chosen ?? (isInputFirst ? "in 0" : "out 0");
  const row = (side: "in" | "out") => (tensor: Tensor, index: number) => {
    const key = `${side} ${index}`;
    // An output that is not numbered is the variable that an update writes.
    const slot = Number(tensor.name) || 0;
    const own: [number, number] | undefined = node && call.chosen ? [node.id, slot] : undefined;
    const source = side === "in" ? call.sources[index] : own;
    // If it has the shape of a bad output, the same element is the likely cause.
    const twin = call.outputs.find(
      (each) => each.first_bad && `${each.shape}` === `${tensor.shape}`,
    );
    const maker = side === "in" && source && nodes[source[0]];
    return (
      <li key={key}>
        <button
          type="button"
          class="tensor"
          aria-expanded={opened === key}
          onClick={() => choose(opened === key ? "" : key)}
        >
          <span class="twist">{opened === key ? "▾" : "▸"}</span>
          <span class="title">
            <b>
              {side} {tensor.name}
            </b>{" "}
            {typed(tensor)}
          </span>
          <span class="bar last">
            <span class="faint">{tensor.health && range(tensor.health)}</span>
            <Pill tensor={tensor} />
          </span>
        </button>
        {opened === key && (
          <div class="detail">
            {maker && (
              <button
                type="button"
                class="link"
                onClick={() => look({ node: maker.id, at: tensor.at ?? call.chosen?.at ?? null })}
              >
                from {maker.variable ?? maker.name}
              </button>
            )}
            <Detail around={twin?.first_bad ?? undefined} {...{ tensor, source, mode, setMode }} />
          </div>
        )}
      </li>
    );
  };
  return <ul>{[...call.inputs.map(row("in")), ...call.outputs.map(row("out"))]}</ul>;
}

function ChosenCall({ chosen }: { chosen: NonNullable<Call["chosen"]> }) {
  const { view, look } = useSession();
  const move = (label: string, glyph: string, at: string | null) => (
    <button
      type="button"
      aria-label={label}
      title={label}
      disabled={!at}
      onClick={() => look({ at })}
    >
      {glyph}
    </button>
  );
  return (
    <div class="bar whose">
      <span class="joined">
        {move("Earlier call", "‹", chosen.earlier)}
        {move("Later call", "›", chosen.later)}
      </span>
      <span class="call">{chosen.name || "the one call on record"}</span>
      {view.at && chosen.later && (
        <button type="button" class="link" onClick={() => look({ at: null })}>
          show the latest
        </button>
      )}
    </div>
  );
}

function whyEmpty({ status }: Node, { level, chosen }: Call): string {
  if (status === "awaited") return "It has not run.";
  if (status === "feeds")
    return "It is a constant or an input, and runs no kernel that is watched.";
  if (level !== "full") return "No health was kept: record with --watch full.";
  return `No health was kept${chosen ? " for this call" : ""}: it gave no tensor, or the record was dropped.`;
}

function Heading({ node }: { node: Node }) {
  const { nodes, call, canStep, change, look, order } = useSession();
  const { fused, variable } = nodes[node.home];
  const twins = twinsOf(nodes, node).slice(-MOST_TWINS);
  const { file, line } = node.madeAt ?? node;
  return (
    <>
      <div class="bar">
        <h2>{node.op || "input"}</h2>
        <span class="faint name">{node.layer}</span>
        {canStep && nodes[node.home].status !== "feeds" && (
          <button
            type="button"
            class="last"
            title="Key: t"
            onClick={() => order("to", { nodes: [node.id] })}
          >
            Continue to here
          </button>
        )}
      </div>
      <p class="whose">
        {node.function !== "eager" && node.name}{" "}
        <span class="faint">in {(nodes[call.data?.node ?? -1] ?? nodes[node.home]).function}</span>{" "}
        {file && (
          <button
            type="button"
            class="link"
            title={file}
            onClick={() => change({ pane: "Source" })}
          >
            {lastPart(file)}:{line}
          </button>
        )}
      </p>
      {twins.length > 0 && (
        <p class="whose bar">
          Also in
          {twins.map((twin) => (
            <button
              key={twin.id}
              type="button"
              class="link"
              onClick={() => look({ node: twin.id })}
            >
              {/\(trace/.test(twin.function) ? traceOf(twin) : "trace 1"}
            </button>
          ))}
        </p>
      )}
      {variable && node.home === node.id && <p class="whose">Its variable is {variable}.</p>}
      {fused && (
        <p class="whose faint">
          One kernel runs {fused.join(", ")}. These are its tensors, so the output is that of{" "}
          {fused.at(-1)}.
        </p>
      )}
    </>
  );
}

export function Inspector() {
  const { selected: node, finding, isAtFinding, call: answer, look } = useSession();
  const [mode, setMode] = useState("");
  const { data: call, error } = answer;
  if (!node && !isAtFinding) return <aside class="empty">Choose a node to see its tensors.</aside>;
  return (
    <aside aria-label="Node">
      {node ? <Heading node={node} /> : <h2>{finding?.op ?? "Finding"}</h2>}
      {call?.chosen && <ChosenCall chosen={call.chosen} />}
      {finding && isAtFinding && <FindingCard finding={finding} />}
      {node && isAtFinding && call && !call.chosen && (
        <button type="button" class="link whose" onClick={() => look({ finding: null })}>
          show the node's own calls and history
        </button>
      )}
      {error && <p class="error">{error}</p>}
      {node && call && !call.inputs.length && !call.outputs.length && (
        <p class="faint">{whyEmpty(node, call)}</p>
      )}
      {call && <Tensors key={node?.id} {...{ node, call, mode, setMode }} />}
      {call?.kernel && <Kernel kernel={call.kernel} />}
    </aside>
  );
}
