// What the panes of one job share.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { type Answer, type Finding, type Maybe, type State, useData, type Verdict } from "./api";

export interface Node {
  id: number;
  function: string;
  name: string;
  op: string;
  status: "ran" | "awaited" | "feeds";
  file?: string;
  line: number;
  inputs: number[];
  consumers: number[];
}

export interface Listing {
  files: string[];
  rows: [string, string, string, Node["status"], number, number, number[]][];
}

export function nodesOf({ files, rows }: Listing): Node[] {
  const nodes = rows.map(([owner, name, op, status, file, line, inputs], id): Node => {
    return {
      id,
      function: owner,
      name,
      op,
      status,
      file: files[file],
      line,
      inputs,
      consumers: [],
    };
  });
  for (const node of nodes) {
    for (const input of new Set(node.inputs)) nodes[input].consumers.push(node.id);
  }
  return nodes;
}

/** The current selection. A null step means the latest. */
export interface Focus {
  node: Maybe;
  step: Maybe;
  finding: Maybe;
}

export interface Session {
  job: string;
  state: State;
  nodes: Node[];
  findings: Finding[];
  isJudged: boolean;
  verdict?: Verdict;
  blindSpots: string[];
  focus: Focus;
  selected?: Node;
  finding?: Finding;
  watched: number[];
  canStep: boolean;
  look(change: Partial<Focus>): void;
  openFinding(index: number): void;
  showTab(tab: string): void;
  toggleWatch(node: number): void;
  order(action: string, more?: object): void;
}

export const SessionContext = createContext<Session | null>(null);
export const useSession = () => useContext(SessionContext) as Session;

/** Refreshes at each stop of the job, and periodically while it runs. */
export function useLive<T>(route: string, query: Record<string, string | Maybe> | null): Answer<T> {
  const { job, state } = useSession();
  const every = state.state === "running" ? 500 : 0;
  return useData<T>(route, query && { job, ...query }, state.moment, every);
}
