import { useState } from "preact/hooks";
import { counted } from "./format";
import { Grid } from "./grid";
import { useLive, useSession } from "./session";

interface Page {
  heads: string[];
  rows: string[][];
  total: number;
  page: number;
}

export function FilteredTable({ name, empty }: { name: string; empty: string }) {
  const { view, change } = useSession();
  const [first, setFirst] = useState(0);
  const words = view.filters[name] ?? "";
  // Keep showing the previous page while the next one loads.
  const { stale: page, error } = useLive<Page>("table", { name, words, start: first });
  if (!page || error) return <p class="empty">{error ?? "Loading…"}</p>;
  if (!page.heads.length) return <p class="empty">{empty}</p>;

  const turn = (label: string, start: number) => (
    <button
      type="button"
      disabled={start < 0 || start >= page.total}
      onClick={() => setFirst(start)}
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
          placeholder={`Filter: words, or ${page.heads[1] ?? page.heads[0]}:word for one column`}
          value={words}
          onInput={(event) => {
            change({ filters: { ...view.filters, [name]: event.currentTarget.value } });
            setFirst(0);
          }}
        />
        <span class="faint">
          {isLong && `${first + 1} to ${first + page.rows.length} of `}
          {counted(page.total, "row")}
        </span>
        {isLong && turn("Earlier", first - page.page)}
        {isLong && turn("Later", first + page.page)}
      </div>
      <Grid heads={page.heads}>
        {page.rows.map((cells, row) => (
          <tr key={row}>
            {cells.map((cell, column) => (
              <td key={column} data-column={page.heads[column]}>
                {cell}
              </td>
            ))}
          </tr>
        ))}
      </Grid>
    </>
  );
}
