// Chooses a job, or waits for one.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Jobs, useData } from "./api";
import { Copy } from "./copy";
import { JobView } from "./job";
import { outer } from "./outer";
import { forget, inAddress, isSameJob, putInAddress } from "./view";

function Waiting({ address }: { address: string | null }) {
  if (!address) {
    return (
      <section class="waiting">
        <h1>There is no recording in this folder</h1>
        <p>Make one, and point --logdir at it:</p>
        <Copy text="tfndbg run --watch full train.py" />
        <p>To step a live job, start TensorBoard with --debugger_port 6064.</p>
      </section>
    );
  }
  const start = "import tfnative_dbg as dbg\n\n";
  return (
    <section class="waiting">
      <h1>Waiting for a job on {address}</h1>
      <p>It will pause after its first kernel.</p>
      <h2>A script, with no edit</h2>
      <Copy text={`tfndbg run --stream ${address} train.py`} />
      <h2>Keras</h2>
      <Copy text={`${start}with dbg.watch(stream="${address}"):\n    model.fit(x, y)`} />
      <h2>A session</h2>
      <Copy text={`${start}sess = dbg.GrpcDebugWrapperSession(sess, "${address}")`} />
    </section>
  );
}

export function App() {
  const { data, error } = useData<Jobs>("jobs", {}, "", 700);
  // `visit` rises to open the job afresh, from the address.
  const [{ chosen, visit }, setChoice] = useState({ chosen: inAddress("job"), visit: 0 });
  const choose = (job: string | null) => setChoice((old) => ({ ...old, chosen: job }));
  const names = Object.keys(data?.jobs ?? {});
  const named = (name: string | null) =>
    names.find((each) => each === name) ?? names.find((each) => isSameJob(each, name ?? ""));
  const job = chosen === "" ? "" : (named(chosen) ?? chosen ?? names[0] ?? "");

  const known = useRef<string[]>(undefined);
  useLayoutEffect(() => {
    if (!data) return;
    // A job that has just connected is paused and waits for the user, unless they are in another.
    const arrived = data.live.find((each) => known.current?.includes(each) === false);
    const isBusy = chosen !== null && data.live.includes(job);
    if (arrived && !isBusy) choose(arrived);
    else if (chosen === null && job) choose(job);
    known.current = names;
  }, [data]);
  useLayoutEffect(() => {
    const follow = () => {
      const linked = inAddress("job");
      if (linked) setChoice((old) => ({ chosen: linked, visit: old.visit + 1 }));
    };
    outer.addEventListener("hashchange", follow);
    return () => outer.removeEventListener("hashchange", follow);
  }, []);
  useLayoutEffect(() => {
    if (chosen === "") putInAddress({});
  }, [chosen]);
  if (!data) return <p class={error ? "error" : "empty"}>{error ?? "Loading…"}</p>;

  const openOnFinding = (name: string) => {
    forget(name);
    choose(name);
  };
  return (
    <>
      {(names.length > 0 || job) && (
        <div class="chooser">
          <select
            aria-label="Job"
            value={job}
            onChange={(event) => choose(event.currentTarget.value)}
          >
            {[...new Set([...names, job])].filter(Boolean).map((name) => (
              <option key={name} value={name}>
                {data.jobs[name] ?? name}
              </option>
            ))}
            {data.address && <option value="">start a live job…</option>}
          </select>
        </div>
      )}
      {job ? (
        <JobView key={`${visit} ${job}`} job={job} open={openOnFinding} />
      ) : (
        <Waiting address={data.address} />
      )}
    </>
  );
}
