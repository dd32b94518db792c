import { Findings } from "./findings";
import { useKeys } from "./keys";
import { useSession } from "./session";
import { Source } from "./source";
import { FilteredTable } from "./table";
import { Timeline } from "./timeline";
import { Watched } from "./watched";

const PANES: Record<string, () => preact.ComponentChild> = {
  Source: () => <Source />,
  Watched: () => <Watched />,
  Findings: () => <Findings />,
  Timeline: () => <Timeline />,
  Placement: () => <FilteredTable key="1" name="placement" empty="No kernel has run." />,
  Logs: () => <FilteredTable key="2" name="logs" empty="No C++ message was logged." />,
  Probes: () => <FilteredTable key="3" name="probes" empty="No --printf probe has printed." />,
};

export function Tabs() {
  const { view, change, watched } = useSession();
  const names = Object.keys(PANES);
  const tab = names.includes(view.pane) ? view.pane : names[0];
  const showTab = (pane: string) => change({ pane });
  useKeys(Object.fromEntries(names.map((name, index) => [index + 1, () => showTab(name)])));
  return (
    <section class="tabs">
      <div role="tablist">
        {names.map((name, index) => (
          <button
            key={name}
            type="button"
            role="tab"
            title={`Key: ${index + 1}`}
            aria-selected={name === tab}
            onClick={() => showTab(name)}
          >
            {name}
            {name === "Watched" && watched.length > 0 && ` (${watched.length})`}
          </button>
        ))}
      </div>
      <div role="tabpanel">{PANES[tab]()}</div>
    </section>
  );
}
