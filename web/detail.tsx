// One tensor: a slice of its value, or its history.
import { useState } from "preact/hooks";
import { type History, type Reduced, type Slice, type Tensor, useData } from "./api";
import { counted, number } from "./format";
import { HeatMap } from "./heatmap";
import { MARKS, marksOf } from "./marks";
import { counts } from "./pill";
import { Plot } from "./plot";
import { useLive, useSession } from "./session";

function Legend({ found }: { found: Record<string, number> }) {
  return (
    <p class="legend">
      {MARKS.filter(({ key }) => found[key]).map(({ key, word, glyph, colour, ink }) => (
        <span key={key}>
          <b style={{ background: colour, color: ink }}>{glyph}</b> {found[key]} {word}
        </span>
      ))}
    </p>
  );
}

function Picture({ view }: { view: Reduced }) {
  const [mean, min, max] = [view.mean[0], view.min[0], view.max[0]];
  const each = view.block[0] * view.block[1];
  const x = mean.map((_, index) => index * each);
  // Zeros are visible on a curve, so mark only NaNs and infinities.
  const marks = view.marks[0].map((bits) => marksOf(bits & 7)[0]);
  return (
    <>
      {view.kind === "map" ? (
        <HeatMap view={view} />
      ) : (
        <Plot axis="index" {...{ x, mean, min, max, marks }} />
      )}
      <Legend found={view.found} />
      {each > 1 && (
        <p class="faint">Each point stands for {each} values. Slice it to see them all.</p>
      )}
    </>
  );
}

function Value({ value }: { value: string }) {
  const { job } = useSession();
  const [slice, setSlice] = useState("");
  const { data: view, error } = useData<Slice>("value", { job, value, slice });
  return (
    <>
      <div class="bar">
        <input
          aria-label="Slice"
          placeholder={view?.slice || "slice, as in [:10, ::2]"}
          spellcheck={false}
          onChange={(event) => setSlice(event.currentTarget.value)}
        />
        <span class="faint shape">
          {view && `${view.is_magnitude ? "magnitudes, " : ""}shape [${view.shape}]`}
        </span>
      </div>
      {!view && <p class={error ? "error" : "faint"}>{error ?? "Fetching…"}</p>}
      {view?.kind === "empty" && <p class="faint">It has no values.</p>}
      {view?.kind === "number" && <p class="number">{view.text}</p>}
      {(view?.kind === "map" || view?.kind === "curve") && <Picture view={view} />}
    </>
  );
}

function OverSteps({ source: [node, slot] }: { source: [number, number] }) {
  const { look } = useSession();
  const { data, error } = useLive<History>("history", { node, slot });
  if (!data?.calls)
    return <p class="faint">{error ?? (data ? "No health was kept." : "Loading…")}</p>;
  const infinity = { ...MARKS[2], glyph: "∞" };
  const marks = data.x.map((_, at) =>
    data.nan[at] ? MARKS[0] : data.inf[at] ? infinity : undefined,
  );
  const last = data.mean.at(-1) ?? null;
  return (
    <>
      <Plot {...data} marks={marks} pick={(at) => look({ step: data.steps[at] })} />
      <p class="faint summary">
        {counted(data.calls, "call")}
        {last !== null && `, last mean ${number(last)}`}. Click a point to go to its step.
      </p>
    </>
  );
}

interface Props {
  tensor: Tensor;
  /** The node and the slot that made it. */
  source?: [number, number];
  mode: string;
  setMode(mode: string): void;
}

export function Detail({ tensor, source, mode, setMode }: Props) {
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
        <Value value={tensor.value} />
      ) : (
        <p class="faint">
          {tensor.health ? `Only its health is here. ${remedy}` : "It has no value here."}
        </p>
      )}
    </>
  );
}
