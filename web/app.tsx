// Chooses a job, or waits for one.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useData } from "./api";
import { Copy } from "./copy";
import { JobView } from "./job";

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
  const { data, error } = useData<{ jobs: Record<string, string>; address: string | null }>(
    "jobs",
    {},
    "",
    700,
  );
  const [chosen, choose] = useState<string>();
  const newest = useRef<string>(undefined);
  const first = Object.keys(data?.jobs ?? {}).at(0);
  // Switch to a live job that has just connected, since it is paused and waits for the user.
  useLayoutEffect(() => {
    if (first !== newest.current && (!newest.current || first?.startsWith("live/"))) choose(first);
    newest.current = first;
  }, [first]);
  if (!data) return <p class={error ? "error" : "empty"}>{error ?? "Loading…"}</p>;

  const job = chosen ?? first ?? "";
  const chooser = (
    <select aria-label="Job" value={job} onChange={(event) => choose(event.currentTarget.value)}>
      {Object.entries(data.jobs).map(([name, label]) => (
        <option key={name} value={name}>
          {label}
        </option>
      ))}
      {data.address && <option value="">start a live job…</option>}
    </select>
  );
  if (job) return <JobView key={job} job={job} chooser={chooser} />;
  return (
    <>
      {first && <header>{chooser}</header>}
      <Waiting address={data.address} />
    </>
  );
}
