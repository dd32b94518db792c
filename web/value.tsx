// A slice of a tensor's elements.
import { useState } from "preact/hooks";
import { type Reduced, type Slice, type Tensor, useData } from "./api";
import { HeatMap } from "./heatmap";
import { MARKS, marksOf } from "./marks";
import { Plot } from "./plot";
import { useSession } from "./session";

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

function Curve({ view }: { view: Reduced }) {
  const [[axis, stride]] = view.axes;
  // A plot's axis must rise, so a reversed slice is numbered from its own start.
  const [start, gap] = stride > 0 ? [view.origin[axis], stride] : [0, 1];
  const x = view.mean[0].map((_, index) => start + index * view.block[1] * gap);
  return (
    <Plot
      axis={stride > 0 ? "index" : "index in the slice"}
      x={x}
      lines={[{ label: view.block[1] > 1 ? "mean" : "value", values: view.mean[0] }]}
      band={{ min: view.min[0], max: view.max[0] }}
      // Zeros are visible on a curve, so mark only NaNs and infinities.
      marks={view.marks[0].map((bits) => marksOf(bits & 7)[0])}
    />
  );
}

function Picture({ view, bad }: { view: Reduced; bad?: number[] }) {
  const each = view.block[0] * view.block[1];
  return (
    <>
      {view.kind === "map" ? <HeatMap view={view} bad={bad} /> : <Curve view={view} />}
      <Legend found={view.found} />
      {each > 1 && (
        <p class="faint">Each point stands for {each} values. Slice it to see them all.</p>
      )}
    </>
  );
}

export function Value({ tensor, around }: { tensor: Tensor; around?: number[] }) {
  const { value = null, health } = tensor;
  const { job } = useSession();
  const bad = health ? health.nan + health.neg_inf + health.pos_inf : 0;
  // `from` is a flat index, and `passed` counts the bad values before it.
  const [{ slice, from, passed }, ask] = useState({ slice: "", from: 0, passed: 0 });
  const query = { job, value, slice, bad_from: bad ? from : null, around: around?.join() ?? null };
  const { data: view, stale, error } = useData<Slice>("value", query);
  const next = stale?.next_bad ?? null;
  return (
    <>
      {stale?.bad && (
        <div class="bar">
          <span class="bad-value">
            Bad value {passed + 1} of {bad} is at [{stale.bad.join(", ")}]
          </span>
          {bad > 1 && (
            <button
              type="button"
              class="last"
              onClick={() =>
                view && ask({ slice: "", from: next ?? 0, passed: next === null ? 0 : passed + 1 })
              }
            >
              {next === null ? "First" : "Next"}
            </button>
          )}
        </div>
      )}
      {!bad && around && around.length > 0 && (
        <p class="faint">The output's first bad value is at [{around.join(", ")}].</p>
      )}
      <div class="bar">
        <input
          key={from}
          aria-label="Slice"
          placeholder={view?.slice || "slice, as in [:10, ::2]"}
          spellcheck={false}
          onChange={(event) => ask({ slice: event.currentTarget.value, from, passed })}
        />
        <span class="faint shape">
          {view && `${view.is_magnitude ? "magnitudes, " : ""}shape [${view.shape}]`}
        </span>
      </div>
      {!view && <p class={error ? "error" : "faint"}>{error ?? "Fetching…"}</p>}
      {view?.kind === "empty" && <p class="faint">It has no values.</p>}
      {view?.kind === "number" && <p class="number">{view.text}</p>}
      {(view?.kind === "map" || view?.kind === "curve") && (
        <Picture view={view} bad={slice ? undefined : (view.bad ?? around)} />
      )}
    </>
  );
}
