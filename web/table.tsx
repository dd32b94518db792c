import { useRef, useState } from "preact/hooks";
import { counted } from "./format";
import { Grid } from "./grid";
import { useLive } from "./session";

interface Page {
  heads: string[];
  rows: string[][];
  total: number;
  page: number;
}

export function FilteredTable({ name, empty }: { name: string; empty: string }) {
  const [asked, ask] = useState({ words: "", start: 0 });
  const { data, error } = useLive<Page>("table", { name, ...asked });
  // Keep showing the previous page while the next one loads.
  const last = useRef(data);
  last.current = data ?? last.current;
  const page = last.current;
  if (!page || error) return <p class="empty">{error ?? "Loading…"}</p>;
  if (!page.heads.length) return <p class="empty">{empty}</p>;

  const turn = (label: string, start: number) => (
    <button
      type="button"
      disabled={start < 0 || start >= page.total}
      onClick={() => ask({ ...asked, start })}
    >
      {label}
    </button>
  );
  const isLong = page.total > page.page;
  return (
    <>
      <div class="bar">
        <input
          type="search"
          aria-label="Filter"
          placeholder="Filter"
          onInput={(event) => ask({ words: event.currentTarget.value, start: 0 })}
        />
        <span class="faint">
          {isLong && `${asked.start + 1} to ${asked.start + page.rows.length} of `}
          {counted(page.total, "row")}
        </span>
        {isLong && turn("Earlier", asked.start - page.page)}
        {isLong && turn("Later", asked.start + page.page)}
      </div>
      <Grid heads={page.heads}>
        {page.rows.map((cells, row) => (
          <tr key={row}>
            {cells.map((cell, column) => (
              <td key={column} class={page.heads[column]}>
                {cell}
              </td>
            ))}
          </tr>
        ))}
      </Grid>
    </>
  );
}
