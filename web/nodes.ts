// A job's nodes, from the compact form in which they are sent.
export interface Node {
  id: number;
  /** Unlike the id, it is the same whenever the job is opened. */
  key: string;
  function: string;
  name: string;
  op: string;
  status: "ran" | "awaited" | "feeds";
  file?: string;
  line: number;
  layer?: string;
  /** Where its layer was made, if that says more than its own line. */
  madeAt?: { file: string; line: number };
  /** The node that has its kernel. It is another for a fused or inlined op, and for a variable. */
  home: number;
  fused?: string[];
  variable?: string;
  inputs: number[];
  consumers: number[];
}

export interface Listing {
  files: string[];
  rows: [string, string, string, Node["status"], number, number, number[]][];
  layers: Record<number, string>;
  made_at: Record<number, [number, number]>;
  runs_as: Record<number, number>;
  fused: Record<number, string[]>;
  variables: Record<number, string>;
}

export function nodesOf(listing: Listing): Node[] {
  const nodes = listing.rows.map(([owner, name, op, status, file, line, inputs], id): Node => {
    const [made, home] = [listing.made_at[id], listing.runs_as[id] ?? id];
    return {
      ...{ id, key: `${owner}/${name}`, function: owner, name, op, status, line, home },
      file: listing.files[file],
      layer: listing.layers[id],
      madeAt: made && { file: listing.files[made[0]], line: made[1] },
      fused: listing.fused[id],
      variable: listing.variables[id],
      inputs: home === id ? inputs : [],
      consumers: [],
    };
  });
  for (const node of nodes) {
    for (const input of new Set(node.inputs)) nodes[input].consumers.push(node.id);
  }
  return nodes;
}

/** "evaluate" or "trace 2", for a node whose function has the name of another. */
export const traceOf = (node: Node) => /\((.*)\)$/.exec(node.function)?.[1];

/** The same op of the same line has this in every trace of its function. */
export const twinKey = (node: Node) =>
  [node.function.replace(/ \(trace \d+\)$/, ""), node.name, node.op, node.line].join(" ");

export const twinsOf = (nodes: Node[], node: Node) =>
  nodes.filter(
    (each) => each !== node && each.name === node.name && twinKey(each) === twinKey(node),
  );

export const opsOf = (node: Node) => node.fused?.join(" + ") ?? (node.op || "input");

/** Of the ops of a kernel, the one that has this op or name. */
export function opNamed(nodes: Node[], kernel: number, name?: string | null): number {
  const isMeant = (node: Node) => node.op === name || `/${node.name}`.endsWith(`/${name}`);
  const ops = nodes[kernel]?.fused ? nodes.filter((node) => node.home === kernel) : [];
  return ops.find((node) => node.status === "ran" && isMeant(node))?.id ?? kernel;
}
