// The values that plots mark, in the order of their bits in tfnative_dbg/ui/slices.py.
export const MARKS = [
  { key: "nan", word: "NaN", glyph: "N", colour: "#d1242f", ink: "#fff" },
  { key: "pos_inf", word: "+inf", glyph: ">", colour: "#a626d4", ink: "#fff" },
  { key: "neg_inf", word: "-inf", glyph: "<", colour: "#f08c00", ink: "#000" },
  { key: "zero", word: "zero", glyph: "0", colour: "#ffe14d", ink: "#000" },
];

export const marksOf = (bits: number) => MARKS.filter((_, bit) => (bits >> bit) & 1);
