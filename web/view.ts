// What the user is looking at. It is kept for each job, and put in the address to be shared.
import { useLayoutEffect, useState } from "preact/hooks";
import type { CallRef, Maybe } from "./api";
import { outer } from "./outer";

export interface View {
  /** A node's key. */
  node: string | null;
  /** Null means the latest call. */
  at: CallRef | null;
  finding: Maybe;
  pane: string;
  /** By the name of their field. */
  filters: Record<string, string>;
  /** By twinKey, so that a watch outlasts a retrace. */
  watched: string[];
}

const START: View = {
  node: null,
  at: null,
  finding: null,
  pane: "Source",
  filters: {},
  watched: [],
};
// TensorBoard keeps a plugin's keys in its address if they start like this.
const PREFIX = "p.tfndbg.";

export function inAddress(name: string): string | null {
  return new URLSearchParams(outer.location.hash).get(PREFIX + name);
}

export function putInAddress(values: Record<string, string | Maybe>) {
  const others = outer.location.hash.split("&").filter((part) => !part.startsWith(PREFIX));
  const ours = Object.entries(values).flatMap(([name, value]) =>
    value === null ? [] : `${PREFIX}${name}=${encodeURIComponent(value)}`,
  );
  const hash = [others.join("&") || "#", ...ours].join("&");
  const { pathname, search } = outer.location;
  outer.history.replaceState(outer.history.state, "", pathname + search + hash);
}

/** A job's name starts with "live" or with its folder's, depending on who serves it. */
export const isSameJob = (a: string, b: string) =>
  a.split("/").slice(-2).join() === b.split("/").slice(-2).join();

export function forget(job: string) {
  const kept = JSON.parse(sessionStorage[`tfndbg view ${job}`] ?? "{}");
  sessionStorage[`tfndbg view ${job}`] = JSON.stringify({ ...kept, node: null, finding: null });
}

function restored(job: string): View {
  const kept = { ...START, ...JSON.parse(sessionStorage[`tfndbg view ${job}`] ?? "{}") };
  if (!isSameJob(inAddress("job") ?? "", job)) return kept;
  const finding = inAddress("finding");
  return {
    ...kept,
    node: inAddress("node"),
    at: inAddress("at"),
    finding: finding === null ? null : Number(finding),
    pane: inAddress("pane") ?? START.pane,
  };
}

export function useView(job: string): [View, (part: Partial<View>) => void] {
  const [view, setView] = useState(() => restored(job));
  useLayoutEffect(() => {
    sessionStorage[`tfndbg view ${job}`] = JSON.stringify(view);
    const { node, at, finding, pane } = view;
    putInAddress({ job, node, at, finding, pane });
  }, [view]);
  return [view, (part) => setView((old) => ({ ...old, ...part }))];
}
