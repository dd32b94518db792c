// One job: its state, the selection, and the panes.
import type { ComponentChild } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Finding, post, type State, useData, type Verdict } from "./api";
import { Controls, Status } from "./controls";
import { Banner } from "./findings";
import { Graph } from "./graph";
import { Inspector } from "./inspector";
import { type Focus, type Listing, nodesOf, type Session, SessionContext } from "./session";
import { Tabs } from "./tabs";
import { Tree } from "./tree";
import { useWatches } from "./watched";

const NO_FINDINGS: Finding[] = [];
// In another site's frame, the user could be tricked into a click.
const IS_FRAMED = (() => {
  try {
    return top?.origin !== origin;
  } catch {
    return true;
  }
})();

export function JobView({ job, chooser }: { job: string; chooser: ComponentChild }) {
  const [orders, setOrders] = useState(0);
  const [every, setEvery] = useState(250);
  const { data: state, error } = useData<State>("state", { job }, orders, every);
  const asked = state ? { job } : null;
  const listing = useData<Listing>("nodes", asked, state?.version).data;
  const nodes = useMemo(() => listing && nodesOf(listing), [listing]);
  const isRunning = state?.state === "running";
  const found = useData<Finding[]>("findings", asked, state?.moment, isRunning ? 3000 : 0);
  const verdict = useData<Verdict>("verdict", asked, state?.moment, isRunning ? 3000 : 0).data;
  const blindSpots = useData<string[]>("blind_spots", asked, state?.moment).data ?? [];
  const findings = found.data ?? NO_FINDINGS;

  const [focus, setFocus] = useState<Focus>({ node: null, step: null, finding: null });
  const [watched, toggleWatch] = useWatches(job, nodes);
  const [tab, showTab] = useState("Source");
  const [refusal, setRefusal] = useState("");
  const lastOrder = useRef("");
  const followsStop = useRef(true);

  const openFinding = (index: number) => {
    const { node, step, kind } = findings[index];
    setFocus({ node, step, finding: index });
    const isFailure = ["crash", "hang", "error"].includes(kind);
    showTab(isFailure ? "Timeline" : node === null || kind !== "nonfinite" ? "Findings" : "Source");
  };
  const order = (action: string, more = {}) => {
    // A user who advances by steps is following one tensor, so keep the selection.
    followsStop.current = action !== "steps";
    setFocus((old) => ({ node: old.node, step: null, finding: null }));
    // The server refuses a command that may never stop the job. Repeating it confirms it.
    const text = JSON.stringify([action, more]);
    const sure = refusal !== "" && lastOrder.current === text;
    lastOrder.current = text;
    post("order", { job, action, sure, ...more })
      .then(() => setRefusal(""))
      .catch((refused: Error) => setRefusal(refused.message))
      .finally(() => setOrders((count) => count + 1));
  };

  useLayoutEffect(() => {
    setEvery(state?.state === "ended" ? 3000 : 250);
    if (state?.stop && followsStop.current) {
      setFocus({ node: state.stop.node, step: null, finding: null });
    }
  }, [state?.moment]);
  const hasError = findings[0]?.severity === "error";
  useLayoutEffect(() => {
    if (hasError && focus.node === null) openFinding(0);
  }, [hasError]);

  if (!state || !nodes) {
    return (
      <>
        <header>{chooser}</header>
        <p class={error ? "error" : "empty"}>{error ?? "Loading…"}</p>
      </>
    );
  }
  const session: Session = {
    ...{ job, state, nodes, findings, focus, watched, openFinding, showTab, order },
    selected: nodes[focus.node ?? -1],
    finding: findings[focus.finding ?? -1],
    canStep: state.can_step && state.state !== "ended" && !IS_FRAMED,
    look: (change) => setFocus((old) => ({ ...old, ...change })),
    toggleWatch,
    verdict,
    blindSpots,
    isJudged: Boolean(found.data),
  };
  const damage = verdict?.damage[0] && `The recording is damaged: ${verdict.damage[0]}`;
  const problem = error || refusal || found.error || damage;
  return (
    <SessionContext.Provider value={session}>
      <header>
        {chooser}
        {session.canStep && <Controls />}
        {state.can_step && IS_FRAMED && <span>To step, open TensorBoard in a tab of its own.</span>}
        <Status />
      </header>
      {problem && (
        <p class="error" role="alert">
          {problem}
        </p>
      )}
      <Banner />
      <div class="panes">
        <Tree />
        <div class="middle">
          <Graph />
          <Tabs tab={tab} />
        </div>
        <Inspector />
      </div>
    </SessionContext.Provider>
  );
}
