// A curve of means, with a band from min to max, and marks along its top.
import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import type { Maybe } from "./api";
import { number } from "./format";
import type { MARKS } from "./marks";

// These colours work in both themes, so a change of theme needs no redraw.
const [LINE, BAND, AXIS, GRID] = ["#2f81f7", "#2f81f730", "#808893", "#80889330"];
const GLYPH = 13;

interface Props {
  axis: string;
  x: number[];
  mean: Maybe[];
  min: Maybe[];
  max: Maybe[];
  marks: ((typeof MARKS)[number] | undefined)[];
  pick?(index: number): void;
}

function drawMarks(plot: uPlot, { x, marks }: Props) {
  const { ctx: pen, bbox } = plot;
  const size = GLYPH * devicePixelRatio;
  let taken = -Infinity;
  pen.save();
  Object.assign(pen, {
    font: `bold ${size * 0.8}px sans-serif`,
    textAlign: "center",
    textBaseline: "middle",
  });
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
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(undefined);
  const latest = useRef(props);
  latest.current = props;
  const { axis, x, mean, min, max } = props;
  const hasBand = min.some((least, index) => least !== max[index]);

  useEffect(() => {
    if (!box.current) return;
    const value = (_: uPlot, each: Maybe) => (each === null ? "–" : number(each, 5));
    const values = (_: uPlot, ticks: number[]) => ticks.map((each) => number(each, 4));
    const look = { stroke: AXIS, grid: { stroke: GRID, width: 1 }, ticks: { show: false }, values };
    const bound = { value, stroke: BAND, points: { show: false } };
    const whole = [...Array(16).keys()].flatMap((power) =>
      [1, 2, 5].map((each) => each * 10 ** power),
    );
    const options: uPlot.Options = {
      width: box.current.clientWidth,
      height: 190,
      padding: [GLYPH + 2, 12, 0, 0],
      scales: { x: { time: false } },
      axes: [
        { ...look, size: 24, incrs: whole },
        { ...look, size: 58 },
      ],
      series: [
        { label: axis, value },
        { label: hasBand ? "mean" : "value", value, stroke: LINE, width: 2 },
        ...(hasBand
          ? [
              { ...bound, label: "max" },
              { ...bound, label: "min" },
            ]
          : []),
      ],
      bands: hasBand ? [{ series: [2, 3], fill: BAND }] : [],
      hooks: { draw: [(drawn) => drawMarks(drawn, latest.current)] },
    };
    const made = new uPlot(options, undefined, box.current);
    made.over.onclick = () => made.cursor.idx != null && latest.current.pick?.(made.cursor.idx);
    plot.current = made;
    return () => made.destroy();
  }, [axis, hasBand]);
  useEffect(
    () => plot.current?.setData(hasBand ? [x, mean, max, min] : [x, mean]),
    [mean, axis, hasBand],
  );
  return <div class="plot" ref={box} role="img" aria-label={`A curve of ${x.length} points`} />;
}
