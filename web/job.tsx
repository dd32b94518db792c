// One job: its state, the selection, and the panes.
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Call, type Finding, isSameCall, type State, useData, type Verdict } from "./api";
import { Controls, Status } from "./controls";
import { Banner } from "./findings";
import { Graph } from "./graph";
import { Inspector } from "./inspector";
import { type Listing, type Node, nodesOf, opNamed, twinKey, twinsOf } from "./nodes";
import { useOrders } from "./orders";
import { IS_FRAMED } from "./outer";
import { type Look, type Session, SessionContext, useJobData } from "./session";
import { Splitter } from "./splitter";
import { Tabs } from "./tabs";
import { Tree } from "./tree";
import { useView } from "./view";

const NO_FINDINGS: Finding[] = [];
const NO_NODES: Node[] = [];
type Order = { action?: string; pattern?: string };

function paneFor({ kind, node, line }: Finding): string {
  if (["crash", "hang"].includes(kind) || (kind === "error" && node !== null)) return "Timeline";
  return line ? "Source" : "Findings";
}

/** `open` changes to the job that has this name. */
export function JobView({ job, open }: { job: string; open(job: string): void }) {
  const [orders, setOrders] = useState(0);
  const [every, setEvery] = useState(250);
  const { data: state, error } = useData<State>("state", { job }, orders, every);
  const asked = state ? { job } : null;
  const listing = useData<Listing>("nodes", asked, state?.version).data;
  const nodes = useMemo(() => (listing ? nodesOf(listing) : NO_NODES), [listing]);
  const byKey = useMemo(() => new Map(nodes.map((node) => [node.key, node])), [nodes]);
  const isRunning = state?.state === "running";
  const found = useData<Finding[]>("findings", asked, state?.moment, isRunning ? 3000 : 0);
  const verdict = useData<Verdict>("verdict", asked, state?.moment, isRunning ? 3000 : 0).data;
  const blindSpots = useData<string[]>("blind_spots", asked, state?.moment).data ?? [];
  const findings = found.data ?? NO_FINDINGS;

  const [view, change] = useView(job);
  const watched = useMemo(
    () =>
      (view.watched.length ? nodes : [])
        .filter((node) => view.watched.includes(twinKey(node)))
        .map(({ id }) => id),
    [nodes, view.watched],
  );
  const [selected, finding] = [byKey.get(view.node ?? ""), findings.at(view.finding ?? Infinity)];
  const isAtFinding = Boolean(
    finding && (selected?.home ?? null) === finding.node && isSameCall(view.at, finding.at),
  );
  const shown = {
    node: selected?.id ?? null,
    at: view.at,
    finding: isAtFinding ? view.finding : null,
  };
  const call = useJobData<Call>(job, state, "node", selected || isAtFinding ? shown : null);
  const look = ({ node, ...rest }: Look) =>
    change(node === undefined ? rest : { ...rest, node: nodes[node ?? -1]?.key ?? null });
  const openFinding = (index: number) => {
    const { node, op, at } = findings[index];
    look({ node: node === null ? null : opNamed(nodes, node, op), at, finding: index });
    change({ pane: paneFor(findings[index]) });
  };

  const lastOrder = useRef<Order>({});
  const { give, question } = useOrders(job, () => setOrders((count) => count + 1));
  const order = (action: string, more = {}) => {
    lastOrder.current = { action, ...more };
    give(lastOrder.current);
  };

  useLayoutEffect(() => setEvery(state?.state === "ended" ? 3000 : 250), [state?.state]);
  const stop = nodes[state?.stop?.node ?? -1];
  const followed = useRef<string>(undefined);
  useLayoutEffect(() => {
    // The list of nodes may be older than the stop.
    const isBehind = state?.stop?.node != null && (!stop || stop.status === "awaited");
    if (!state || !listing || isBehind) return;
    const isFirst = followed.current === undefined;
    if (followed.current === state.moment) return;
    followed.current = state.moment;
    // After a reload, stay where the user was.
    if (!stop || (isFirst && view.node !== null)) return;
    // A user who advances by steps is following one tensor.
    const stays = lastOrder.current.action === "steps" || selected?.home === stop.id;
    const named = opNamed(nodes, stop.id, lastOrder.current.pattern);
    const twin =
      selected && twinsOf(nodes, selected).find((each) => each.function === stop.function);
    const node = stays && named === stop.id ? (twin ?? selected)?.id : named;
    look({ node: node ?? named, at: null, finding: null });
  }, [state?.moment, stop?.id, stop?.status, Boolean(listing)]);
  const isReady = findings[0]?.severity === "error" && (findings[0].node ?? -1) < nodes.length;
  useLayoutEffect(() => {
    if (isReady && view.node === null && view.finding === null) openFinding(0);
  }, [isReady]);
  // A node that had no call at the chosen one shows its latest, and then so do the other panes.
  useLayoutEffect(() => {
    if (view.at && call.data?.chosen?.is_asked === false) change({ at: null });
  }, [call.data]);

  if (!state || !listing) {
    return (
      <>
        <header />
        <p class={error ? "error" : "empty"}>{error ?? "Loading…"}</p>
      </>
    );
  }
  const session: Session = {
    ...{ job, state, nodes, findings, verdict, blindSpots, view, selected, finding, isAtFinding },
    ...{ call, change, look, openFinding, order },
    isConnected: !error,
    isJudged: Boolean(found.data),
    canStep: state.can_step && state.state !== "ended" && !IS_FRAMED && !error,
    watched,
    openElsewhere: ({ elsewhere }) => open(job.replace(/[^/]*$/, () => elsewhere ?? "")),
    toggleWatch: (id) => {
      const others = view.watched.filter((key) => key !== twinKey(nodes[id]));
      change({
        watched: others.length < view.watched.length ? others : [...others, twinKey(nodes[id])],
      });
    },
  };
  const damage = verdict?.damage[0] && `The recording is damaged: ${verdict.damage[0]}`;
  const problem = error || found.error || damage;
  return (
    <SessionContext.Provider value={session}>
      <header>
        {session.canStep && <Controls />}
        {state.can_step && IS_FRAMED && <span>To step, open TensorBoard in a tab of its own.</span>}
        <Status />
      </header>
      {(session.canStep && question) ||
        (problem && (
          <p class="error" role="alert">
            {problem}
          </p>
        ))}
      <Banner />
      <div class="panes">
        <Tree />
        <Splitter name="tree" start={20} limits={[8, 40]} />
        <div class="middle">
          <Graph />
          <Splitter
            name="graph"
            start={innerHeight < 750 ? 36 : 46}
            limits={[0, 90]}
            isHorizontal
          />
          <Tabs />
        </div>
        <Splitter name="inspector" start={innerWidth < 1300 ? 68 : 71} limits={[45, 85]} />
        <Inspector />
      </div>
    </SessionContext.Provider>
  );
}
