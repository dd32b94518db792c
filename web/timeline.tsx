// The last kernels of each thread. A kernel of a microsecond and a hang of an hour must both be
// seen, so the axis has one column for each start, and is not to scale.
import { useLayoutEffect, useRef } from "preact/hooks";
import { isSameCall, type Lane, type Span } from "./api";
import { classes, duration } from "./format";
import { useLive, useSession } from "./session";

const MOST_COLUMNS = 150;

export function Timeline() {
  const { job, state, call: shownCall, look } = useSession();
  const { data: lanes, error } = useLive<Lane[]>("timeline", {});
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => box.current?.scrollTo({ left: box.current.scrollWidth }), [lanes]);
  if (!lanes?.length)
    return <p class="empty">{error ?? (lanes ? "No kernel has run." : "Loading…")}</p>;

  const all = lanes.flatMap((lane) => lane.calls).sort((a, b) => a.start - b.start);
  // Always show each thread's last two calls, however old they are.
  const lasts = new Set(lanes.flatMap((lane) => lane.calls.slice(-2)));
  const shown = all.filter(
    (call, index) =>
      index >= all.length - MOST_COLUMNS || call.duration === null || lasts.has(call),
  );
  const columns = new Map(shown.map((call, index) => [call, index + 2]));
  const unfinished = state.state === "ended" ? "never ended" : "running";
  const span = (call: Span, row: number) => {
    const took =
      call.duration === null ? unfinished : call.failed ? "failed" : duration(call.duration);
    const end = shown.findIndex((each) => each.start > call.start + (call.duration ?? Infinity));
    const next = lanes[row].calls.find((each) => each.start > call.start && columns.has(each));
    const last = Math.min(
      end < 0 ? shown.length + 2 : end + 2,
      (next && columns.get(next)) ?? Infinity,
    );
    const first = columns.get(call) ?? 0;
    return (
      <button
        key={first}
        type="button"
        class={classes({ span: true, unfinished: call.duration === null || call.failed })}
        aria-pressed={call.node != null && isSameCall(call.at, shownCall.data?.chosen?.at)}
        style={{ gridRow: row + 2, gridColumn: `${first} / ${Math.max(last, first + 1)}` }}
        title={`${call.name}${call.step ? `, step ${call.step}` : ""}: ${took}`}
        disabled={call.node == null}
        onClick={() => look({ node: call.node, at: call.at })}
      >
        <b>{call.op}</b> {took}
      </button>
    );
  };
  const hasWorkers = lanes.some((lane) => !job.endsWith(lane.worker));
  return (
    <div class="scrolls" ref={box}>
      <div class="timeline">
        <span class="lane faint">start, not to scale</span>
        {shown.map((call, index) => (
          <span key={columns.get(call)} class="faint" style={{ gridRow: 1, gridColumn: index + 2 }}>
            {call.start ? duration(call.start) : "last"}
          </span>
        ))}
        {lanes.map((lane, row) => [
          <span key={`${lane.worker} ${lane.thread}`} class="lane" style={{ gridRow: row + 2 }}>
            {hasWorkers && `${lane.worker}, `}thread {lane.thread}
          </span>,
          lane.calls.filter((call) => columns.has(call)).map((call) => span(call, row)),
        ])}
      </div>
    </div>
  );
}
