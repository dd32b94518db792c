// What the panes of one job share.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Answer, Call, Finding, Maybe, State, Verdict } from "./api";
import { useData } from "./api";
import type { Node } from "./nodes";
import type { View } from "./view";

/** A change of the selection. `at` is a call: every node is shown as it was then. */
export type Look = Partial<Pick<View, "at" | "finding">> & { node?: Maybe };

export interface Session {
  job: string;
  state: State;
  isConnected: boolean;
  nodes: Node[];
  findings: Finding[];
  isJudged: boolean;
  verdict?: Verdict;
  blindSpots: string[];
  view: View;
  selected?: Node;
  finding?: Finding;
  /** Whether the selection is still the finding's own node and call. */
  isAtFinding: boolean;
  call: Answer<Call>;
  watched: number[];
  canStep: boolean;
  change(part: Partial<View>): void;
  look(change: Look): void;
  openFinding(index: number): void;
  openElsewhere(finding: Finding): void;
  toggleWatch(node: number): void;
  order(action: string, more?: object): void;
}

export const SessionContext = createContext<Session | null>(null);
export const useSession = () => useContext(SessionContext) as Session;

type Query = Record<string, string | Maybe> | null;

/** Refreshes at each stop of the job, and periodically while it runs. */
export function useJobData<T>(job: string, state: State | undefined, route: string, query: Query) {
  const every = state?.state === "running" ? 500 : 0;
  return useData<T>(route, query && { job, ...query }, state?.moment, every);
}

export function useLive<T>(route: string, query: Query): Answer<T> {
  const { job, state } = useSession();
  return useJobData<T>(job, state, route, query);
}
