// Curves. One alone can have a band from min to max, and marks along its top.
import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import type { Maybe } from "./api";
import { number } from "./format";
import type { MARKS } from "./marks";
import { useWidth } from "./width";

// These colours work in both themes, so a change of theme needs no redraw.
const LINES = "#2f81f7 #e8710a #1a9e6b #c255d9 #d9485f #a08c00 #14a3b8 #808893".split(" ");
const [BAND, AXIS, GRID] = ["#2f81f730", "#808893", "#80889330"];
const GLYPH = 13;
const WHOLE = [...Array(16).keys()].flatMap((power) => [1, 2, 5].map((each) => each * 10 ** power));

interface Props {
  axis: string;
  x: number[];
  /** A line has no point where its value is undefined, and a gap where it is null. */
  lines: { label: string; values: (Maybe | undefined)[] }[];
  band?: { min: Maybe[]; max: Maybe[] };
  marks?: ((typeof MARKS)[number] | undefined)[];
  /** The index of the point to draw a rule through. */
  chosen?: number;
  isLog?: boolean;
  height?: number;
  pick?(index: number): void;
}

/** Signed, since health is often zero or negative. The smallest magnitude's decade is at 1. */
function logScale(values: (Maybe | undefined)[]) {
  const least = values.reduce((low: number, each) => Math.min(low, Math.abs(each || low)), 1e308);
  const floor = Math.floor(Math.log10(least)) - 1;
  return {
    to: (value: number) => value && Math.sign(value) * (Math.log10(Math.abs(value)) - floor),
    from: (place: number) => place && Math.sign(place) * 10 ** (Math.abs(place) + floor),
  };
}
const LINEAR = { to: (value: number) => value, from: (place: number) => place };

function drawMarks(plot: uPlot, { x, marks = [], chosen = -1 }: Props) {
  const { ctx: pen, bbox } = plot;
  const size = GLYPH * devicePixelRatio;
  let taken = -Infinity;
  pen.save();
  Object.assign(pen, {
    font: `bold ${size * 0.8}px sans-serif`,
    textAlign: "center",
    textBaseline: "middle",
    fillStyle: AXIS,
  });
  if (chosen >= 0) {
    pen.fillRect(plot.valToPos(x[chosen], "x", true) - 1, bbox.top, 2, bbox.height);
  }
  for (const [index, mark] of marks.entries()) {
    const at = plot.valToPos(x[index], "x", true);
    if (!mark || at < bbox.left - 1 || at > bbox.left + bbox.width + 1) continue;
    pen.fillStyle = `${mark.colour}70`;
    pen.fillRect(at - 0.5, bbox.top, devicePixelRatio, bbox.height);
    if (at - taken < size + 1) continue;
    taken = at;
    pen.fillStyle = mark.colour;
    pen.fillRect(at - size / 2, bbox.top - size, size, size);
    pen.fillStyle = mark.ink;
    pen.fillText(mark.glyph, at, bbox.top - size / 2);
  }
  pen.restore();
}

export function Plot(props: Props) {
  const { axis, x, lines, band, chosen, isLog, height = 190 } = props;
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(undefined);
  const width = useWidth(box);
  const bounds = band?.min.some((least, at) => least !== band.max[at]) ? [band.max, band.min] : [];
  const rows = [...lines.map((line) => line.values), ...bounds];
  const scale = isLog ? logScale(rows.flat()) : LINEAR;
  const latest = useRef({ props, scale });
  latest.current = { props, scale };
  const form = JSON.stringify([axis, lines.map((line) => line.label), rows.length, width, isLog]);

  useEffect(() => {
    if (!box.current || !width) return;
    const shown = (digits: number) => (place: Maybe) =>
      place == null ? "–" : number(latest.current.scale.from(place), digits);
    const value = (_: uPlot, place: Maybe) => shown(5)(place);
    const look = { stroke: AXIS, grid: { stroke: GRID, width: 1 }, ticks: { show: false } };
    const bound = { value, stroke: BAND, points: { show: false } };
    const decades = isLog && { incrs: [0.001, 0.01, 0.1, 0.5, ...WHOLE] };
    const options: uPlot.Options = {
      width,
      height,
      padding: [GLYPH + 2, 12, 0, 0],
      scales: { x: { time: false } },
      axes: [
        { ...look, size: 24, incrs: WHOLE, values: (_, ticks) => ticks.map(String) },
        {
          ...look,
          ...decades,
          size: 72,
          space: 22,
          values: (_, ticks) => ticks.map(shown(isLog ? 3 : 4)),
        },
      ],
      series: [
        { label: axis },
        ...lines.map(({ label }, at) => ({ label, value, stroke: LINES[at], width: 2 })),
        ...bounds.map((_, at) => ({ ...bound, label: at ? "min" : "max" })),
      ],
      bands: bounds.length ? [{ series: [2, 3], fill: BAND }] : [],
      hooks: { draw: [(drawn) => drawMarks(drawn, latest.current.props)] },
    };
    const made = new uPlot(options, undefined, box.current);
    made.over.onclick = () =>
      made.cursor.idx != null && latest.current.props.pick?.(made.cursor.idx);
    plot.current = made;
    return () => made.destroy();
  }, [form]);
  const placed = rows.map((row) => row.map((each) => each && scale.to(each)));
  useEffect(() => plot.current?.setData([x, ...placed]), [form, chosen, String([x, placed])]);
  const said = `${lines.length > 1 ? `${lines.length} curves` : "A curve"} of ${x.length} points`;
  return <div class="plot" ref={box} role="img" aria-label={isLog ? `${said}, log scale` : said} />;
}

export function LogSwitch({ isLog, set }: { isLog: boolean; set(isLog: boolean): void }) {
  return (
    <button type="button" aria-pressed={isLog} onClick={() => set(!isLog)}>
      Log scale
    </button>
  );
}
