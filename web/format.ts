import type { Health, Maybe, Tensor } from "./api";

export function number(value: Maybe, digits = 3): string {
  if (value === null) return "none";
  const size = Math.abs(value);
  if (Number.isInteger(value) && size < 1e6) return String(value);
  if (size >= 1e6 || size < 1e-3) return value.toExponential(digits - 1).replace(/\.?0*e/, "e");
  return String(Number(value.toPrecision(digits)));
}

export function range({ min, max }: Health): string {
  if (min === null) return "";
  return min === max ? number(min) : `${number(min)} .. ${number(max)}`;
}

export function typed({ dtype, shape }: Tensor): string {
  return shape ? `${dtype}[${shape.map((size) => size ?? "?").join(",")}]` : dtype;
}

export function duration(ns: number): string {
  if (Math.abs(ns) >= 1e9) return `${number(ns / 1e9)} s`;
  return Math.abs(ns) >= 1e6 ? `${number(ns / 1e6)} ms` : `${number(ns / 1e3)} µs`;
}

export const counted = (count: number, noun: string) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const lastPart = (path: string) => path.slice(path.lastIndexOf("/") + 1);
export const classes = (flags: Record<string, unknown>) =>
  Object.keys(flags)
    .filter((name) => flags[name])
    .join(" ");
