// A matrix in shades of blue, with NaN, infinities and zeros marked. Small ones show numbers.
import { useEffect, useRef, useState } from "preact/hooks";
import type { Reduced } from "./api";
import { number } from "./format";
import { marksOf } from "./marks";
import { useWidth } from "./width";

const HEIGHT = 300;

const shade = (share: number) => `hsl(212 65% ${93 - share * 68}%)`;

/** The index of a cell in the whole tensor. One that stands for several values has ranges. */
function placeOf({ origin, axes, block, shape }: Reduced, cell: number[]): string {
  const place = origin.map(String);
  const sizes = shape.filter((size) => size > 1);
  for (const [side, [axis, stride]] of axes.entries()) {
    const ends = [cell[side] * block[side], Math.min((cell[side] + 1) * block[side], sizes[side])];
    const [first, end] = ends.map((index) => origin[axis] + index * stride);
    const span = `${first}:${end < 0 ? "" : end}${stride === 1 ? "" : `:${stride}`}`;
    place[axis] = block[side] > 1 ? span : `${first}`;
  }
  return `[${place.join(", ")}]`;
}

/** `bad` is the index of an element to draw a frame around. */
export function HeatMap({ view, bad }: { view: Reduced; bad?: number[] }) {
  const box = useRef<HTMLDivElement>(null);
  const room = useWidth(box) - 2;
  const canvas = useRef<HTMLCanvasElement>(null);
  const [said, say] = useState("");
  const { mean, marks, block } = view;
  const [rows, columns] = [mean.length, mean[0].length];
  const [wide, high] = [Math.min(room / columns, 64), Math.min(HEIGHT / rows, 26)];
  const finite = mean.flat().filter((each) => each !== null);
  const [low, top] = [Math.min(...finite), Math.max(...finite)];

  useEffect(() => {
    const pen = canvas.current?.getContext("2d");
    if (!pen || room <= 0) return;
    const scale = devicePixelRatio;
    const pixel = (at: number) => Math.round(at * scale);
    Object.assign(pen.canvas, { width: pixel(columns * wide), height: pixel(rows * high) });
    const cells = mean.flatMap((each, row) =>
      each.map((value, column) => ({ value, row, column, mark: marksOf(marks[row][column])[0] })),
    );
    const fitsGlyphs = Math.min(wide, high) >= 9;
    const font = `${pixel(Math.min(high, 11))}px sans-serif`;
    Object.assign(pen, { font, textAlign: "center", textBaseline: "middle" });
    for (const { value, row, column, mark } of cells) {
      const share = top > low ? ((value ?? low) / 2 - low / 2) / (top / 2 - low / 2) : 0.5;
      const [x, y] = [pixel(column * wide), pixel(row * high)];
      const [width, height] = [pixel((column + 1) * wide) - x, pixel((row + 1) * high) - y];
      pen.fillStyle = mark?.colour ?? shade(share);
      pen.fillRect(x, y, width, height);
      pen.fillStyle = mark?.ink ?? (share > 0.55 ? "#fff" : "#000");
      const word = mark && mark.key !== "zero" ? mark.word : number(value, wide < 56 ? 2 : 3);
      const text = fitsGlyphs && (wide >= 36 && high >= 13 ? word : mark?.glyph);
      if (text) pen.fillText(text, x + width / 2, y + height / 2 + 1, width - 2);
      // A marked cell that is too small for a glyph gets a dot.
      else if (mark)
        pen.fillRect(x + width / 2 - scale, y + height / 2 - scale / 2, 2 * scale, scale);
    }
  }, [mean, marks, rows, columns, wide, high, low, top]);

  const point = ({ offsetX, offsetY }: MouseEvent) => {
    const at = [offsetY / high, offsetX / wide].map((each) => Math.max(Math.floor(each), 0));
    const [row, column] = [Math.min(at[0], rows - 1), Math.min(at[1], columns - 1)];
    const [least, most] = [view.min[row][column], view.max[row][column]];
    const values =
      least === null
        ? []
        : [[...new Set([least, most])].map((each) => number(each, 7)).join(" .. ")];
    const special = marksOf(marks[row][column]).map((mark) => mark.word);
    say(`${placeOf(view, [row, column])}  ${[...values, ...special].join(", ")}`);
  };
  const [badRow, badColumn] = view.axes.map(([axis], side) =>
    Math.floor((bad?.[axis] ?? 0) / block[side]),
  );
  const frame = { top: badRow * high, left: badColumn * wide, width: wide, height: high };
  return (
    <div class="heatmap" ref={box}>
      {bad && (
        <span
          class="frame"
          style={Object.fromEntries(Object.entries(frame).map(([name, px]) => [name, `${px}px`]))}
        />
      )}
      <canvas
        ref={canvas}
        class="heat"
        role="img"
        aria-label={`A heat map of ${rows} by ${columns} cells`}
        style={{ width: `${columns * wide}px`, height: `${rows * high}px` }}
        onMouseMove={point}
        onMouseLeave={() => say("")}
      />
      <p class="bar faint">
        {finite.length > 0 && (
          <>
            {number(low)}
            <span
              class="ramp"
              style={{ background: `linear-gradient(90deg, ${shade(0)}, ${shade(1)})` }}
            />
            {number(top)}
            {block[0] * block[1] > 1 && ", as means"}
          </>
        )}
        <span class="last readout">{said}</span>
      </p>
    </div>
  );
}
