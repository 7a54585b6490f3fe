// A strip of a batch job's recent runs, its children's included.

import { Polled, pathOf } from "../api.js";
import { columnChart, foldedTable, legend } from "../charts.js";
import { h } from "../dom.js";
import { card, dated, nodeLink } from "../parts.js";
import { absence, staleness } from "../past.js";
import { dateAndTime, duration, labelOf, number, spoken } from "../words.js";

/** @import { Fill } from "../charts.js" */
/** @import { Job, TimelineEntry } from "../types.js" */

const RUNS_SHOWN = "40";
/** So that a run of no known length still shows. */
const SHORTEST_SECONDS = 0.001;

/** @type {Record<string, Fill>} */
const FILLS = { succeeded: "fine", failed: "failed", timed_out: "failed", interrupted: "warned" };

const polled = new Polled();

/** @param {Job} job */
export function recentRuns({ namespace, job, runs, timeline }) {
  // A purged job has no kind.
  if (!runs && !timeline.some(({ kind }) => kind === "run")) return null;
  const answer = polled.answerTo(pathOf("runs", { namespace, job, limit: RUNS_SHOWN }));
  const content = answer?.body ? strip(answer.body.runs) : absence(answer);
  const hint = h("span.muted.small", {}, "Taller took longer");
  return card("Recent runs", answer?.body?.runs.length > 0 && hint, content, staleness(answer));
}

/** @param {TimelineEntry[]} runs Newest first. */
function strip(runs) {
  const [newest, oldest] = [runs[0], runs.at(-1)];
  if (!newest || !oldest) return h("p.padded.muted", {}, "No run is on record.");
  const fillOf = (/** @type {string | null} */ cause) => FILLS[cause ?? ""] ?? "neutral";
  const took = (/** @type {TimelineEntry} */ { duration_seconds: seconds }) =>
    typeof seconds === "number" ? duration(seconds) : "–";
  const columns = runs.toReversed().map((run) => ({
    title: `${dateAndTime(run.at)}: ${run.summary} (${took(run)})`,
    /** @type {[Fill, number][]} */
    parts: [[fillOf(run.cause), run.duration_seconds || SHORTEST_SECONDS]],
  }));
  /** @type {[Fill, string][]} */
  const tally = [...new Set(runs.map(({ cause }) => cause))].map((cause) => {
    const count = runs.filter((run) => run.cause === cause).length;
    return [fillOf(cause), `${number(count)} ${spoken(cause ?? "ended")}`];
  });
  const rows = runs.map((run) => [
    dated(run.at),
    labelOf(run.cause ?? "ended"),
    took(run),
    run.node && nodeLink(run.node),
    run.child?.split("/").at(-1),
  ]);
  const description = `Recent runs: ${tally.map(([, text]) => text).join(", ")}`;
  const chart = columnChart(description, columns, {
    format: duration,
    ends: [runs.length > 1 && dateAndTime(oldest.at), dateAndTime(newest.at)],
  });
  return [
    h("div.padded.strip", {}, chart, legend(tally)),
    foldedTable("Each run", ["Ended", "Outcome", "Took", "Node", "Child"], rows),
  ];
}
