// A recorded source file. Selecting a node shows its line, and clicking a line shows its nodes.
import { useMemo, useState } from "preact/hooks";
import { useData } from "./api";
import { classes, counted } from "./format";
import { Rows } from "./rows";
import { type Node, useSession } from "./session";

const MOST_CHIPS = 30;

export function Source() {
  const { job, nodes, state, selected, finding, look } = useSession();
  const [chosen, choose] = useState({ file: "", at: -1 });
  const files = useMemo(() => [...new Set(nodes.flatMap((node) => node.file ?? []))], [nodes]);
  const place = selected ?? finding?.python;
  const isChosen = chosen.file && chosen.at === (selected?.id ?? -1);
  const file = isChosen ? chosen.file : (place?.file ?? files[0]);
  const { data, error } = useData<{ lines: string[] }>(
    "source",
    file ? { job, file } : null,
    state.version,
  );
  const byLine = useMemo(() => {
    const found: Record<number, Node[]> = {};
    for (const node of nodes.filter((each) => each.file === file && each.status !== "feeds")) {
      found[node.line] ??= [];
      found[node.line].push(node);
    }
    return found;
  }, [nodes, file]);
  if (!file) return <p class="empty">No Python line was recorded.</p>;

  const line = place?.file === file ? place.line : 0;
  const row = (index: number) => {
    const here = byLine[index + 1];
    return (
      <button
        key={index}
        type="button"
        class={classes({ line: true, current: index + 1 === line })}
        disabled={!here}
        onClick={() => look({ node: here[0].id })}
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
          onChange={(event) => choose({ file: event.currentTarget.value, at: selected?.id ?? -1 })}
        >
          {[...new Set([...files, file])].map((each) => (
            <option key={each} value={each}>
              {each.split("/").slice(-2).join("/")}
            </option>
          ))}
        </select>
        {selected && !selected.file && <span class="faint">This node has no line.</span>}
        <span class="chips">
          {byLine[line]?.slice(0, MOST_CHIPS).map((node) => (
            <button
              key={node.id}
              type="button"
              title={node.name}
              aria-pressed={node.id === selected?.id}
              onClick={() => look({ node: node.id })}
            >
              {node.op}
            </button>
          ))}
        </span>
      </div>
      {error && <p class="empty">{error}</p>}
      {data && <Rows key={file} count={data.lines.length} current={line - 1} row={row} />}
    </>
  );
}
