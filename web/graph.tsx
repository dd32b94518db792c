// The graph around the selected node, and a finding's path through it.
import dagre from "@dagrejs/dagre";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Finding, Tensor } from "./api";
import { classes, lastPart } from "./format";
import { type Node, opsOf } from "./nodes";
import { Pill } from "./pill";
import { useLive, useSession } from "./session";

const [WIDTH, HEIGHT] = [138, 56];
const MOST_SHOWN = 120;
const AT_A_TIME = 8;
type Point = { x: number; y: number };
type Side = "inputs" | "consumers";

function subtitle({ name, op, layer, variable, function: owner }: Node): string {
  if (variable) return variable.split("/").slice(-2).join("/");
  const own = owner === "eager" || lastPart(name) === op ? "" : lastPart(name);
  const scope = layer ?? (own || owner === "eager" ? "" : name.split("/").at(-2));
  return [name.includes("gradient_tape/") && "∇", scope, own].filter(Boolean).join(" ");
}

const widthOf = (node: Node) => (node.fused ? 1.45 * WIDTH : WIDTH);

function layout(shown: Node[], path: Finding["path"]) {
  const graph = new dagre.graphlib.Graph();
  graph.setGraph({ rankdir: "LR", nodesep: 14, ranksep: 52, marginx: 22, marginy: 14 });
  for (const node of shown) graph.setNode(`${node.id}`, { width: widthOf(node), height: HEIGHT });
  const connect = (from: number, to: number, carries = "") => {
    if (from !== to && graph.hasNode(`${from}`) && graph.hasNode(`${to}`)) {
      graph.setEdge(`${from}`, `${to}`, { from, to, carries, weight: carries ? 8 : 1 });
    }
  };
  for (const node of shown) for (const input of node.inputs) connect(input, node.id);
  for (const [index, hop] of path.slice(1).entries()) {
    connect(path[index].node, hop.node, path[index].value);
  }
  dagre.layout(graph);
  type Edge = { from: number; to: number; carries: string; points: Point[] };
  return {
    size: graph.graph() as { width: number; height: number },
    place: (id: number) => graph.node(`${id}`) as Point,
    edges: graph.edges().map((edge) => graph.edge(edge) as Edge),
  };
}

export function Graph() {
  const { nodes, state, selected: chosen, finding, view, call, look } = useSession();
  const selected = chosen && (nodes[call.data?.node ?? -1] ?? nodes[chosen.home]);
  const [ids, setIds] = useState<number[]>([]);
  const box = useRef<HTMLElement>(null);
  const path = useMemo(
    () => (finding?.path ?? []).filter((hop) => nodes[hop.node]),
    [finding, nodes],
  );
  const hidden = (node: Node, side: Side) => node[side].filter((id) => !ids.includes(id));
  const joined = (all: number[]) => [...new Set(all)].slice(-MOST_SHOWN);

  useLayoutEffect(() => {
    if (!selected) return;
    const near = [selected.inputs, selected.consumers].flatMap((side) => side.slice(0, AT_A_TIME));
    const kept = ids.includes(selected.id) && ids.length < MOST_SHOWN / 3 ? ids : [];
    const hops = path.map((hop) => hop.node);
    const joins = near.concat(selected.id).some((id) => hops.includes(id));
    setIds(joined([...kept, ...near, ...(joins ? hops : []), selected.id]));
  }, [selected?.id, selected?.status, selected?.consumers.length, path.length, view.finding]);
  const shown = useMemo(() => ids.map((id) => nodes[id]), [ids, nodes]);
  const laid = useMemo(() => shown.length > 0 && layout(shown, path), [shown, path]);
  // Every box is shown as it was at the inspector's call, unless that is racing ahead.
  const isRacing = state.state === "running" && !view.at;
  const at = isRacing ? null : (call.data?.chosen?.at ?? view.at);
  const asked = ids.length && call.data ? { nodes: ids.join(), at } : null;
  const health = useLive<Record<number, Tensor>>("health", asked).data;
  useLayoutEffect(() => {
    box.current?.querySelector(".selected")?.scrollIntoView({ block: "nearest", inline: "center" });
  }, [selected?.id, ids]);

  if (!laid || !selected) {
    const why = finding ? "This finding has no node here. " : "";
    return <p class="graph empty">{why}Choose a node to see the graph around it.</p>;
  }
  const more = (node: Node, side: Side) =>
    hidden(node, side).length > 0 && (
      <button
        type="button"
        class={`more ${side}`}
        title={`Show the ${side} of ${node.name}`}
        aria-label={`Show the ${side} of ${node.name}`}
        onClick={() => {
          look({ node: node.id });
          setIds(joined([...ids, ...hidden(node, side).slice(0, AT_A_TIME)]));
        }}
      >
        +
      </button>
    );
  const remark = (id: number) => {
    if (id === state.stop?.node) return "paused";
    if (state.running.includes(id)) return state.state === "ended" ? "never ended" : "running";
    if (id === finding?.node && finding.kind === "nonfinite") return "birth";
    return id === path.find((hop) => hop.value === "nan")?.node && "first NaN";
  };
  return (
    <section class="graph" aria-label="Graph" ref={box}>
      <div style={{ width: `${laid.size.width}px`, height: `${laid.size.height}px` }}>
        <svg width={laid.size.width} height={laid.size.height} aria-hidden="true">
          <marker
            id="tip"
            viewBox="0 0 8 8"
            refX="8"
            refY="4"
            markerWidth="9"
            markerHeight="9"
            markerUnits="userSpaceOnUse"
            orient="auto"
          >
            <path d="M0 0L8 4L0 8z" fill="context-stroke" />
          </marker>
          {laid.edges.map(({ from, to, carries, points }) => {
            const middle = points[points.length >> 1];
            return (
              <g
                key={`${from} ${to}`}
                class={classes({ edge: true, carries, input: to === selected?.id })}
              >
                <polyline
                  points={points.map(({ x, y }) => `${x},${y}`).join(" ")}
                  marker-end="url(#tip)"
                />
                {carries && (
                  <text x={middle.x} y={middle.y - 7}>
                    {carries === "nan" ? "NaN" : "inf"}
                  </text>
                )}
              </g>
            );
          })}
        </svg>
        {shown.map((node) => (
          <div
            key={node.id}
            class={classes({
              node: true,
              selected: node.id === selected?.id,
              input: selected?.inputs.includes(node.id),
              "on-path": path.some((hop) => hop.node === node.id),
              awaited: node.status !== "ran",
            })}
            style={{
              left: `${laid.place(node.id).x - widthOf(node) / 2}px`,
              top: `${laid.place(node.id).y - HEIGHT / 2}px`,
              width: `${widthOf(node)}px`,
              height: `${HEIGHT}px`,
            }}
          >
            {more(node, "inputs")}
            <button
              type="button"
              class="body"
              title={[node.name, health?.[node.id]?.call].filter(Boolean).join(", ")}
              onClick={() => look({ node: node.id })}
            >
              <b>{opsOf(node)}</b>
              <span class="faint">{subtitle(node)}</span>
              {health?.[node.id]?.health && <Pill tensor={health[node.id]} />}
            </button>
            {remark(node.id) && <span class="remark">{remark(node.id)}</span>}
            {more(node, "consumers")}
          </div>
        ))}
      </div>
    </section>
  );
}
