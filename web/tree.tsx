// The nodes by function and name scope.
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { classes } from "./format";
import { useKeys } from "./keys";
import type { Node } from "./nodes";
import { Rows } from "./rows";
import { useSession } from "./session";

interface Item {
  key: string;
  label: string;
  depth: number;
  node?: Node;
  children: Item[];
  count: number;
}

const scopesOf = (node: Node) =>
  [node.function, ...node.name.split("/").slice(0, -1)].map((_, end, all) =>
    all.slice(0, end + 1).join("/"),
  );

function treeOf(nodes: Node[]): Item[] {
  const root: Item = { key: "", label: "", depth: -1, children: [], count: 0 };
  const scopes = new Map<string, Item>();
  for (const node of nodes) {
    let parent = root;
    const labels = [node.function, ...node.name.split("/")];
    for (const [depth, key] of scopesOf(node).entries()) {
      let scope = scopes.get(key);
      if (!scope) {
        scope = { key, label: labels[depth], depth, children: [], count: 0 };
        scopes.set(key, scope);
        parent.children.push(scope);
      }
      scope.count += 1;
      parent = scope;
    }
    const depth = labels.length - 1;
    parent.children.push({
      key: `${node.id}`,
      label: labels[depth],
      depth,
      node,
      children: [],
      count: 0,
    });
  }
  return root.children.map((item) => ({
    ...item,
    children: item.children.map((each) => compact(each, 1)),
  }));
}

/** A scope that holds only another scope shares its row, since inlining nests them deeply. */
function compact(item: Item, depth: number): Item {
  const [only, second] = item.children;
  if (only && !only.node && !second)
    return compact({ ...only, label: `${item.label}/${only.label}` }, depth);
  return { ...item, depth, children: item.children.map((each) => compact(each, depth + 1)) };
}

export function Tree() {
  const { nodes, state, selected, watched, view, change, look, toggleWatch } = useSession();
  const words = view.filters.nodes?.trim() ?? "";
  const [opened, setOpened] = useState<Record<string, boolean>>({});
  const [cursor, setCursor] = useState("");
  const search = useRef<HTMLInputElement>(null);
  const list = useRef<HTMLDivElement>(null);
  useKeys({ "/": () => search.current?.select(), w: selected && (() => toggleWatch(selected.id)) });

  const tree = useMemo(() => {
    const wanted = words.toLowerCase().split(/\s+/);
    const matches = (text: string) => wanted.every((word) => text.toLowerCase().includes(word));
    const listed = nodes.filter((node) => node.status !== "feeds");
    return treeOf(
      listed.filter((node) => matches(`${node.key} ${node.op} ${node.variable ?? ""}`)),
    );
  }, [nodes, words]);
  const isOpen = (item: Item) =>
    opened[item.key] ?? (words !== "" || (item.depth === 0 && !/\(trace \d+\)$/.test(item.key)));
  const items = useMemo(() => {
    const flat = (item: Item): Item[] =>
      item.node || !isOpen(item) ? [item] : [item, ...item.children.flatMap(flat)];
    return tree.flatMap(flat);
  }, [tree, opened]);
  useLayoutEffect(() => {
    if (!selected) return;
    setCursor(`${selected.id}`);
    setOpened((old) => ({
      ...old,
      ...Object.fromEntries(scopesOf(selected).map((key) => [key, true])),
    }));
  }, [selected?.id]);

  // The keys of the bad nodes, and of the scopes that hold one.
  const bad = useMemo(() => {
    const kernels = new Set(state.bad);
    const listed = nodes.filter((node) => kernels.has(node.home) && node.status !== "feeds");
    return new Set(listed.flatMap((node) => [`${node.id}`, ...scopesOf(node)]));
  }, [nodes, state.bad.length]);
  const at = items.findIndex((item) => item.key === cursor);
  const open = (item: Item, is: boolean) => setOpened({ ...opened, [item.key]: is });
  const visit = (item?: Item) => {
    if (item) setCursor(item.key);
    if (item?.node) look({ node: item.node.id });
  };
  const press = (event: KeyboardEvent) => {
    const item = items[at];
    const parent = () => items.findLast((each, index) => index < at && each.depth < item.depth);
    const action = {
      ArrowDown: () => visit(items[at + 1]),
      ArrowUp: () => visit(items[at - 1]),
      ArrowRight: () => item && !item.node && open(item, true),
      ArrowLeft: () => item && (!item.node && isOpen(item) ? open(item, false) : visit(parent())),
      " ": () => item?.node && toggleWatch(item.node.id),
    }[event.key];
    if (action) event.preventDefault();
    action?.();
  };

  const row = (index: number) => {
    const item = items[index];
    const { node } = item;
    const isHere = node && (state.running.includes(node.home) || state.stop?.node === node.home);
    return (
      // biome-ignore lint/a11y: the tree has the focus, and takes the keys
      <div
        key={item.key}
        id={`item-${index}`}
        role="treeitem"
        aria-level={item.depth + 1}
        aria-selected={index === at}
        aria-expanded={node ? undefined : isOpen(item)}
        class={classes({ row: true, awaited: node?.status === "awaited" })}
        style={{ paddingLeft: `${item.depth * 12 + 4}px` }}
        title={`${node?.name ?? item.label}${node?.status === "awaited" ? ", which has not run" : ""}`}
        onClick={() => [visit(item), node || open(item, !isOpen(item))]}
      >
        {node ? (
          <input
            type="checkbox"
            tabIndex={-1}
            aria-label={`Watch ${node.name}`}
            checked={watched.includes(node.id)}
            onChange={() => toggleWatch(node.id)}
          />
        ) : (
          <span class="twist">{isOpen(item) ? "▾" : "▸"}</span>
        )}
        <span class="name">{item.label}</span>
        {isHere && <b title="The job is here">▶</b>}
        {bad.has(item.key) && (node || !isOpen(item)) && (
          <b class="bad" title={`${node ? "It" : "A node in it"} gave a NaN or an infinity`}>
            !
          </b>
        )}
        <span class="faint last">
          {node ? !item.label.startsWith(node.op) && node.op : item.count}
        </span>
      </div>
    );
  };
  return (
    <nav class="tree">
      <input
        ref={search}
        type="search"
        aria-label="Search nodes"
        placeholder="Nodes, ops, weights ( / )"
        value={view.filters.nodes ?? ""}
        onInput={(event) => {
          change({ filters: { ...view.filters, nodes: event.currentTarget.value } });
          setOpened({});
        }}
        onKeyDown={(event) => {
          if (event.key !== "Enter" && event.key !== "ArrowDown") return;
          // The shortest name is the nearest match.
          const length = (item: Item) => item.node?.name.length ?? Infinity;
          visit(items.toSorted((a, b) => length(a) - length(b))[0]);
          list.current?.focus();
        }}
      />
      <div
        ref={list}
        role="tree"
        tabIndex={0}
        aria-label="Nodes"
        aria-activedescendant={`item-${at}`}
        onKeyDown={press}
      >
        {!items.length && <p class="empty">{words ? "No node matches." : "No kernel has run."}</p>}
        <Rows count={items.length} current={at} row={row} />
      </div>
    </nav>
  );
}
