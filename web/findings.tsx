import { Copy } from "./copy";
import { counted } from "./format";
import { useSession } from "./session";

export function Banner() {
  const { job, state, findings, verdict, focus, openFinding, showTab } = useSession();
  const index = focus.finding ?? 0;
  const isUnknown = state.state === "ended" && verdict?.outcome === "unknown";
  if (isUnknown && focus.finding === null) {
    return (
      <div class="banner">
        <span class="headline">{verdict.text}</span>
        <button type="button" class="link" onClick={() => showTab("Findings")}>
          in full
        </button>
      </div>
    );
  }
  if (!findings[index]) return null;
  return (
    <div class={`banner ${findings[index].severity}-finding`}>
      <button type="button" class="link headline" onClick={() => openFinding(index)}>
        {findings[index].headline}
        {!job.endsWith(findings[index].worker ?? "") && `, in ${findings[index].worker}`}
      </button>
      <button type="button" class="link" onClick={() => showTab("Findings")}>
        {findings.length > 1 ? `all ${counted(findings.length, "finding")}` : "in full"}
      </button>
    </div>
  );
}

export function Findings() {
  const { job, state, findings, isJudged, verdict, blindSpots, openFinding } = useSession();
  const nothing =
    state.state === "ended"
      ? "No error was found."
      : "No error so far. Notes on bad values, and what was not inspected, come when the job ends.";
  return (
    <div class="scrolls findings">
      {verdict && (
        <article class="verdict">
          <b>{verdict.text}</b>
        </article>
      )}
      {!findings.length && (
        <p class="empty">{isJudged ? nothing : "The findings have not been read."}</p>
      )}
      {findings.map(({ headline, text, worker }, index) => {
        const end = text.lastIndexOf("next: ");
        const next = text.slice(end + "next: ".length).trim();
        return (
          <article key={headline + text}>
            <button type="button" class="link headline" onClick={() => openFinding(index)}>
              {headline}
            </button>
            {worker && !job.endsWith(worker) && ` in ${worker}`}
            <pre>{text.slice(0, end)}</pre>
            {next.startsWith("tfndbg ") ? <Copy text={next} /> : <p>Next: {next}</p>}
          </article>
        );
      })}
      {blindSpots.length > 0 && (
        <article>
          <b>Not inspected</b>
          {blindSpots.map((spot) => (
            <p key={spot}>{spot}</p>
          ))}
        </article>
      )}
    </div>
  );
}
