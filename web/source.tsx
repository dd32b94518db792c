// A recorded source file. Selecting a node shows its line, and clicking a line shows its nodes.
import { useMemo, useState } from "preact/hooks";
import { useData } from "./api";
import { classes, counted } from "./format";
import { type Node, traceOf } from "./nodes";
import { Rows } from "./rows";
import { useSession } from "./session";

const MOST_CHIPS = 30;

/** A line such as that of `fit` has hundreds of nodes. The model's own come first. */
function byInterest(nodes: Node[], bad: Set<number>): Node[] {
  const rank = (node: Node) =>
    8 * Number(bad.has(node.home)) +
    4 * Number(Boolean(node.layer) && node.function !== "eager") +
    2 * Number(node.function !== "eager") +
    Number(!node.variable) -
    Number(Boolean(traceOf(node))) * 1.5;
  return nodes.toSorted((a, b) => rank(b) - rank(a));
}

export function Source() {
  const { job, nodes, state, selected, finding, isAtFinding, look } = useSession();
  const [chosen, choose] = useState({ file: "", line: 0, at: -1 });
  const files = useMemo(
    () => [...new Set(nodes.flatMap((node) => [node.file ?? [], node.madeAt?.file ?? []].flat()))],
    [nodes],
  );
  // A file or a line that the user has picked holds for as long as the same node is selected.
  const own = (isAtFinding && finding?.line) || (selected?.madeAt ?? selected);
  const place = chosen.file && chosen.at === (selected?.id ?? -1) ? chosen : own;
  const file = place?.file ?? files[0];
  const { data, error } = useData<{ lines: string[] }>(
    "source",
    file ? { job, file } : null,
    state.version,
  );
  const byLine = useMemo(() => {
    const found: Record<number, Node[]> = {};
    const listed = nodes.filter((node) => node.status !== "feeds" && node.function !== "variables");
    for (const node of byInterest(listed, new Set(state.bad))) {
      const places = [node, node.madeAt].filter((each) => each?.file === file);
      for (const line of new Set(places.map((each) => each?.line ?? 0))) {
        found[line] ??= [];
        found[line].push(node);
      }
    }
    return found;
  }, [nodes, file, state.bad.length]);
  if (!file) return <p class="empty">No Python line was recorded.</p>;

  const line = place?.line ?? 0;
  const pick = (node: Node, at: number) => {
    choose({ file, line: at, at: node.id });
    look({ node: node.id });
  };
  const row = (index: number) => {
    const here = byLine[index + 1];
    return (
      <button
        key={index}
        type="button"
        class={classes({ "source-line": true, current: index + 1 === line })}
        disabled={!here}
        onClick={() => pick(here[0], index + 1)}
      >
        <span class="faint gutter">{index + 1}</span>
        <span class="gutter count" title={here && counted(here.length, "node")}>
          {here?.length}
        </span>
        <code>{data?.lines[index]}</code>
      </button>
    );
  };
  return (
    <>
      <div class="bar">
        <select
          aria-label="File"
          title={file}
          value={file}
          onChange={(event) =>
            choose({ file: event.currentTarget.value, line: 0, at: selected?.id ?? -1 })
          }
        >
          {[...new Set([...files, file])].map((each) => (
            <option key={each} value={each}>
              {each.split("/").slice(-2).join("/")}
            </option>
          ))}
        </select>
        {selected && !own?.file && <span class="faint">This node has no line.</span>}
        <span class="chips">
          {byLine[line]?.slice(0, MOST_CHIPS).map((node) => (
            <button
              key={node.id}
              type="button"
              title={node.name}
              aria-pressed={node.id === selected?.id}
              onClick={() => pick(node, line)}
            >
              {node.op}{" "}
              <span class="faint">{[node.layer, traceOf(node)].filter(Boolean).join(", ")}</span>
            </button>
          ))}
        </span>
      </div>
      {error && <p class="empty">{error}</p>}
      {data && <Rows key={file} count={data.lines.length} current={line - 1} row={row} />}
    </>
  );
}
