// The selected node: its tensors at one call, its line and its kernel.
import { useState } from "preact/hooks";
import type { Call, Tensor } from "./api";
import { Copy } from "./copy";
import { Detail } from "./detail";
import { lastPart, range, typed } from "./format";
import { Pill } from "./pill";
import { type Node, useLive, useSession } from "./session";

function Kernel({ kernel }: { kernel: NonNullable<Call["kernel"]> }) {
  const facts = {
    op: kernel.ran_as,
    device: kernel.device,
    class: kernel.class,
    file: kernel.file,
  };
  return (
    <>
      <h3>C++ kernel</h3>
      <dl>
        {Object.entries(facts).flatMap(([name, text]) =>
          text ? [<dt key={name}>{name}</dt>, <dd key={`${name} is`}>{text}</dd>] : [],
        )}
      </dl>
      <Copy text={kernel.gdb} />
    </>
  );
}

interface TensorsProps {
  node: Node;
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
    const slot = /^\d+$/.test(tensor.name) ? Number(tensor.name) : null;
    const own: [number, number] | undefined = slot === null ? undefined : [node.id, slot];
    const source = side === "in" ? call.sources[index] : own;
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
          <span class="name">
            <b>
              {side} {tensor.name}
            </b>{" "}
            {typed(tensor)}
          </span>
          <span class="faint">{tensor.health && range(tensor.health)}</span>
          <Pill tensor={tensor} />
        </button>
        {opened === key && (
          <div class="detail">
            {maker && (
              <button type="button" class="link" onClick={() => look({ node: maker.id })}>
                from {maker.name}
              </button>
            )}
            <Detail {...{ tensor, source, mode, setMode }} />
          </div>
        )}
      </li>
    );
  };
  return <ul>{[...call.inputs.map(row("in")), ...call.outputs.map(row("out"))]}</ul>;
}

export function Inspector() {
  const { selected: node, focus, finding, canStep, look, order, showTab } = useSession();
  const [mode, setMode] = useState("");
  const isFound = finding?.node === node?.id && finding?.step === focus.step;
  const asked = node
    ? { node: node.id, step: focus.step, finding: isFound ? focus.finding : null }
    : null;
  const { data: call, error } = useLive<Call>("node", asked);
  if (!node) return <aside class="empty">Choose a node to see its tensors.</aside>;

  const reasons = {
    awaited: "It has not run.",
    feeds: "It is a constant or an input, and runs no kernel that is watched.",
    ran: `No health was kept${focus.step === null ? ": record with --watch full" : " for this step"}.`,
  };
  return (
    <aside aria-label="Node">
      <div class="bar">
        <h2>{node.op || "input"}</h2>
        {Boolean(focus.step ?? call?.step) && (
          <span class="faint">step {focus.step ?? call?.step}</span>
        )}
        {focus.step !== null && (
          <button type="button" class="link" onClick={() => look({ step: null })}>
            show the latest
          </button>
        )}
        {canStep && node.status !== "feeds" && (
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
        {node.function !== "eager" && node.name} <span class="faint">in {node.function}</span>{" "}
        {node.file && (
          <button type="button" class="link" title={node.file} onClick={() => showTab("Source")}>
            {lastPart(node.file)}:{node.line}
          </button>
        )}
      </p>
      {call?.kernel?.merged && (
        <p class="whose">Its output is that of one fused kernel, with {call.kernel.merged}.</p>
      )}
      {error && <p class="error">{error}</p>}
      {call && !call.inputs.length && !call.outputs.length && (
        <p class="faint">{reasons[node.status]}</p>
      )}
      {call && <Tensors key={node.id} {...{ node, call, mode, setMode }} />}
      {call?.kernel && <Kernel kernel={call.kernel} />}
    </aside>
  );
}
