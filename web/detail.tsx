// One tensor: a slice of its value, or its history.
import { useState } from "preact/hooks";
import type { History, Tensor } from "./api";
import { counted, number } from "./format";
import { MARKS } from "./marks";
import { counts } from "./pill";
import { LogSwitch, Plot } from "./plot";
import { useLive, useSession } from "./session";
import { Value } from "./value";

const INFINITY = { ...MARKS[2], glyph: "∞" };
const timeOf = (at: string) => Number(at.split(".").at(-1));

function OverSteps({ source: [node, slot] }: { source: [number, number] }) {
  const { call, look } = useSession();
  const [isLog, setLog] = useState(sessionStorage["tfndbg log scale"] === "true");
  const { data, error } = useLive<History>("history", { node, slot });
  if (!data?.calls)
    return <p class="faint">{error ?? (data ? "No health was kept." : "Loading…")}</p>;
  const marks = data.x.map((_, at) =>
    data.nan[at] ? MARKS[0] : data.inf[at] ? INFINITY : undefined,
  );
  const last = data.mean.at(-1) ?? null;
  const now = timeOf(call.data?.chosen?.at ?? "");
  const switchScale = (is: boolean) => {
    sessionStorage["tfndbg log scale"] = is;
    setLog(is);
  };
  return (
    <>
      <Plot
        {...{ axis: data.axis, x: data.x, band: data, marks, isLog }}
        lines={[{ label: "mean", values: data.mean }]}
        chosen={data.at.findLastIndex((at) => timeOf(at) <= now)}
        pick={(index) => look({ at: data.at[index] })}
      />
      <div class="bar">
        <p class="faint summary">
          {counted(data.calls, "call")}
          {last !== null && `, last mean ${number(last)}`}. Click a point to go to it.
        </p>
        <span class="last">
          <LogSwitch isLog={isLog} set={switchScale} />
        </span>
      </div>
    </>
  );
}

interface Props {
  tensor: Tensor;
  /** The node and the slot that made it. */
  source?: [number, number];
  /** The index of an element to open on, if it has no bad one. */
  around?: number[];
  mode: string;
  setMode(mode: string): void;
}

export function Detail({ tensor, source, around, mode, setMode }: Props) {
  const { canStep } = useSession();
  const shown =
    (source && mode) || (tensor.value || !tensor.health || !source ? "Value" : "History");
  const remedy = canStep ? "Continue to this node to read it." : "Step a live job to read it.";
  return (
    <>
      <div class="bar">
        <span class="counts">{tensor.health && counts(tensor.health)}</span>
        <span class="joined last">
          {["Value", "History"].slice(0, source ? 2 : 0).map((name) => (
            <button
              key={name}
              type="button"
              aria-pressed={shown === name}
              onClick={() => setMode(name)}
            >
              {name}
            </button>
          ))}
        </span>
      </div>
      {shown === "History" && source ? (
        <OverSteps source={source} />
      ) : tensor.value ? (
        <Value key={tensor.value} {...{ tensor, around }} />
      ) : (
        <p class="faint">
          {tensor.health ? `Only its health is here. ${remedy}` : "It has no value here."}
        </p>
      )}
    </>
  );
}
