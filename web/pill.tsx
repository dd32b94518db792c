// A tensor's health as a bar. Each class has a glyph of its own, so it reads without colour.
import type { Health, Kind, Tensor } from "./api";
import { number } from "./format";

const KINDS: [Kind, string, string][] = [
  ["nan", "NaN", "N"],
  ["neg_inf", "-inf", "<"],
  ["negative", "negative", "−"],
  ["zero", "zero", "0"],
  ["positive", "positive", "+"],
  ["pos_inf", "+inf", ">"],
];

const present = (health: Health) => KINDS.filter(([kind]) => health[kind] > 0);

export const counts = (health: Health) =>
  present(health)
    .map(([kind, word]) => `${health[kind]} ${word}`)
    .join(", ");

export function Pill({ tensor: { health, not_inspected } }: { tensor: Tensor }) {
  if (!health) return <span class="faint">{not_inspected ?? "not inspected"}</span>;
  const deviation = health.variance === null ? null : Math.sqrt(health.variance);
  const moments = `mean ${number(health.mean)}, standard deviation ${number(deviation)}`;
  const said = `${counts(health) || "no values"}\n${moments}`;
  return (
    <span class="pill" role="img" title={said} aria-label={said}>
      {present(health).map(([kind, , glyph]) => (
        <span key={kind} class={kind} style={{ flexGrow: (100 * health[kind]) / health.count }}>
          {glyph}
        </span>
      ))}
    </span>
  );
}
