// The routes of tfnative_dbg/ui/routes.py, and Preact hooks that fetch them.
import { useEffect, useRef, useState } from "preact/hooks";

export type Maybe = number | null;
export type Kind = "nan" | "neg_inf" | "negative" | "zero" | "positive" | "pos_inf";
export type Health = Record<Kind | "count", number> &
  Record<"min" | "max" | "mean" | "variance", Maybe>;

export interface Tensor {
  name: string;
  dtype: string;
  shape: Maybe[] | null;
  health: Health | null;
  not_inspected?: string | null;
  step?: number;
  value?: string | null;
}

export interface State {
  state: "running" | "paused" | "ended";
  moment: string;
  can_step: boolean;
  aim: string;
  is_lost: boolean;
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
  step: Maybe;
  iteration: Maybe;
  python: { file: string; line: number } | null;
  path: { node: number; value: "nan" | "inf" }[];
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
  step: Maybe;
}

export interface Reduced {
  kind: "curve" | "map";
  shape: number[];
  block: [number, number];
  found: Record<string, number>;
  marks: number[][];
  mean: Maybe[][];
  min: Maybe[][];
  max: Maybe[][];
}

export type Slice = { slice: string; shape: number[]; is_magnitude: boolean } & (
  | { kind: "empty" }
  | { kind: "number"; text: string }
  | Reduced
);

export type History = { calls: number; axis: string } & Record<"mean" | "min" | "max", Maybe[]> &
  Record<"x" | "steps" | "nan" | "inf", number[]>;

export interface Span {
  node?: Maybe;
  op: string;
  name: string;
  step: number;
  start: number;
  duration: Maybe;
  failed: boolean;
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
  if (!reply.ok) throw new Error(content.error);
  return content;
}

export function post<T>(route: string, body: object): Promise<T> {
  const headers = { "X-XSRF-Protected": "1" };
  return ask(route, { method: "POST", headers, body: JSON.stringify(body) });
}

export interface Answer<T> {
  data?: T;
  error?: string;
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
  return url && answer.url === url ? answer : {};
}
