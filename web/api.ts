// The routes of tfnative_dbg/ui/routes.py, and Preact hooks that fetch them.
import { useEffect, useRef, useState } from "preact/hooks";

export type Maybe = number | null;
export type Kind = "nan" | "neg_inf" | "negative" | "zero" | "positive" | "pos_inf";
export type Health = Record<Kind | "count", number> &
  Record<"min" | "max" | "mean" | "variance", Maybe>;

/** Names one call of a kernel. See tfnative_dbg/ui/calls.py. */
export type CallRef = string;
export const isSameCall = (a?: CallRef | null, b?: CallRef | null) =>
  a?.split(".")[0] === b?.split(".")[0];

export interface Jobs {
  jobs: Record<string, string>;
  live: string[];
  address: string | null;
}

export interface Tensor {
  name: string;
  dtype: string;
  shape: Maybe[] | null;
  health: Health | null;
  not_inspected?: string | null;
  first_bad?: number[] | null;
  /** The call that made it, and that in words. */
  at?: CallRef;
  call?: string;
  value?: string | null;
}

export interface State {
  state: "running" | "paused" | "ended";
  moment: string;
  can_step: boolean;
  aim: string;
  is_lost: boolean;
  is_silent: boolean;
  ending: string | null;
  version: number;
  stop: { node: Maybe; op: string; step: Maybe; iteration: Maybe } | null;
  running: number[];
  bad: number[];
}

export interface Finding {
  kind: string;
  severity: string;
  headline: string;
  text: string;
  worker: string | null;
  node: Maybe;
  op: string | null;
  at: CallRef | null;
  line: { file: string; line: number; text: string | null } | null;
  path: { node: number; value: "nan" | "inf" }[];
  facts: [label: string, text: string][];
  trend: { name: string; since: number; values: Maybe[] } | null;
  elsewhere: string | null;
}

export interface Verdict {
  outcome: string;
  text: string;
  damage: string[];
}

export interface Call {
  kernel: Record<"ran_as" | "device" | "class" | "file" | "merged" | "gdb", string> | null;
  inputs: Tensor[];
  outputs: Tensor[];
  sources: [node: number, slot: number][];
  node: Maybe;
  chosen: {
    at: CallRef;
    name: string;
    is_asked: boolean;
    earlier: CallRef | null;
    later: CallRef | null;
  } | null;
  level: string;
}

export interface Reduced {
  kind: "curve" | "map";
  shape: number[];
  origin: number[];
  axes: [axis: number, stride: number][];
  block: [number, number];
  found: Record<string, number>;
  marks: number[][];
  mean: Maybe[][];
  min: Maybe[][];
  max: Maybe[][];
}

export type Slice = {
  slice: string;
  shape: number[];
  is_magnitude: boolean;
  bad?: number[];
  next_bad?: Maybe;
} & ({ kind: "empty" } | { kind: "number"; text: string } | Reduced);

export type Statistic = "mean" | "min" | "max";
export type History = { calls: number; axis: string; at: CallRef[] } & Record<Statistic, Maybe[]> &
  Record<"x" | "steps" | "nan" | "inf", number[]>;

export interface Span {
  node?: Maybe;
  op: string;
  name: string;
  step: number;
  start: number;
  duration: Maybe;
  failed: boolean;
  at: CallRef;
}

export interface Lane {
  worker: string;
  thread: number;
  calls: Span[];
}

type Query = Record<string, string | Maybe>;

async function ask<T>(url: string, options?: RequestInit): Promise<T> {
  const reply = await fetch(url, options).catch(() => {
    throw new Error("TensorBoard does not answer");
  });
  const content = await reply.json().catch(() => ({ error: "TensorBoard failed: see its output" }));
  if (!reply.ok) throw Object.assign(new Error(content.error), { needsSure: content.needs_sure });
  return content;
}

export function post<T>(route: string, body: object): Promise<T> {
  const headers = { "X-XSRF-Protected": "1" };
  return ask(route, { method: "POST", headers, body: JSON.stringify(body) });
}

export interface Answer<T> {
  data?: T;
  error?: string;
  /** The latest data, even if it answered an earlier query. */
  stale?: T;
}

/** Refetches when `moment` changes, and `every` ms after each reply. A null query is skipped. */
export function useData<T>(
  route: string,
  query: Query | null,
  moment: unknown = "",
  every = 0,
): Answer<T> {
  const pairs = Object.entries(query ?? {}).map(([name, value]) => [name, String(value ?? "")]);
  const url = query && `${route}?${new URLSearchParams(pairs)}`;
  const [answer, setAnswer] = useState<Answer<T> & { url?: string }>({});
  const shown = useRef("");
  useEffect(() => {
    if (!url) return;
    let timer = 0;
    let isCurrent = true;
    const load = async () => {
      const next: Answer<T> = await ask<T>(url).then(
        (data) => ({ data }),
        (error: Error) => ({ error: error.message }),
      );
      if (!isCurrent) return;
      const text = url + JSON.stringify(next);
      if (text !== shown.current) {
        setAnswer((old) => ({ ...(old.url === url && every && { data: old.data }), ...next, url }));
      }
      shown.current = text;
      if (every) timer = setTimeout(load, every);
    };
    load();
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [url, moment, every]);
  return { ...(url && answer.url === url && answer), stale: answer.data };
}
