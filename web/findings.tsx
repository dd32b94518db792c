import type { Finding } from "./api";
import { Copy } from "./copy";
import { counted, lastPart } from "./format";
import { Plot } from "./plot";
import { useSession } from "./session";

export function Facts({ facts }: { facts: [label: string, text: string][] }) {
  const known = facts.filter(([, text]) => text);
  return (
    <dl>
      {known.flatMap(([label, text], at) => [
        <dt key={at}>{label}</dt>,
        <dd key={`${at} is`}>{text}</dd>,
      ])}
    </dl>
  );
}

/** What the report says of a finding, beside its tensors. */
export function FindingCard({ finding }: { finding: Finding }) {
  const { openElsewhere } = useSession();
  const { line, facts, trend, elsewhere, worker } = finding;
  const source = line && `${lastPart(line.file)}:${line.line}  ${line.text ?? ""}`;
  if (!source && !facts.length && !elsewhere) return null;
  return (
    <section class="card" aria-label="Finding">
      <Facts facts={[["line", source ?? ""], ...facts]} />
      {trend && (
        <Plot
          {...{ axis: "step", height: 120, isLog: true }}
          x={trend.values.map((_, at) => trend.since + at)}
          lines={[{ label: trend.name, values: trend.values }]}
        />
      )}
      {elsewhere && (
        <button type="button" onClick={() => openElsewhere(finding)}>
          {elsewhere === worker ? `Open ${worker}` : "Look inside the step"}
        </button>
      )}
    </section>
  );
}

export function Banner() {
  const { job, state, findings, verdict, view, openFinding, change } = useSession();
  const index = view.finding ?? 0;
  const isUnknown = state.state === "ended" && verdict?.outcome === "unknown";
  if (isUnknown && view.finding === null) {
    return (
      <div class="banner">
        <span class="headline">{verdict.text}</span>
        <button type="button" class="link" onClick={() => change({ pane: "Findings" })}>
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
      <button type="button" class="link" onClick={() => change({ pane: "Findings" })}>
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
