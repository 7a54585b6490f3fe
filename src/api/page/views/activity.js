// A job's incidents, deployments and restarts on one time axis, and those incidents as a list.

import { Polled, pathOf } from "../api.js";
import { h } from "../dom.js";
import { card } from "../parts.js";
import { absence, periodChoice, staleness } from "../past.js";
import { parameter, refine } from "../route.js";
import { now, state } from "../state.js";
import { counted, dateAndTime, number, tickLabel, titleOf, zone } from "../words.js";
import { lengthOf, pastGlance, pastSeverity } from "./history.js";
import { toneOf } from "./timeline.js";

/** @import { Fill } from "../charts.js" */
/** @import { Job, PastIncident, TimelineEntry } from "../types.js" */
/** @typedef {{from: number, to: number, fill: Fill, title: string}} Mark */

const HOUR_MS = 3_600_000;
/** Each one's hours, and the hours between its ticks. */
const PERIODS = [
  { name: "1h", hours: 1, step: 0.25 },
  { name: "24h", hours: 24, step: 6 },
  { name: "7d", hours: 168, step: 48 },
  { name: "30d", hours: 720, step: 168 },
];
const MOST_DRAWN = "500";
const REFRESH_MS = 10_000;
/** The period that nobody chose is the shortest that shows so many entries of the timeline. */
const ENTRIES_IN_SIGHT = 10;

/** @type {Record<string, Fill>} */
const FILLS = { good: "fine", warning: "warned", critical: "failed" };

const [polledEvents, polledIncidents] = [new Polled(REFRESH_MS), new Polled(REFRESH_MS)];

/** @param {Job} job */
export function activity({ namespace, job, timeline }) {
  const age = now() - Date.parse(timeline.slice(-ENTRIES_IN_SIGHT)[0]?.last_at ?? "");
  const period =
    PERIODS.find(({ name }) => name === parameter("period")) ??
    PERIODS.reduceRight((longer, it) => (age > it.hours * HOUR_MS ? longer : it));
  const filter = { namespace, job, cluster: state.status?.cluster };
  const query = { namespace, job, since: period.name, limit: MOST_DRAWN };
  const events = polledEvents.answerTo(pathOf("timeline", query));
  const incidents = polledIncidents.answerTo(pathOf("incidents", { ...filter, ...query }));
  const choice = periodChoice(
    PERIODS.map(({ name }) => [name, name]),
    period.name,
    (name) => refine({ period: name }),
  );
  const lacking = [events, incidents].find((answer) => !answer?.body);
  if (lacking !== undefined) return [card("Activity", choice, absence(lacking))];

  /** @type {[TimelineEntry[], PastIncident[]]} */
  const [entries, past] = [events?.body.entries, incidents?.body.incidents];
  const cut = (events?.body.next && entries.at(-1)?.at) || null;
  const note = cut && `There is too much to draw: events before ${dateAndTime(cut)} are left out.`;
  return [
    card(
      "Activity",
      choice,
      axis(period, lanes(entries, past)),
      note && h("p.footnote", {}, note),
      staleness(events),
    ),
    pastGlance(incidents, filter, `None in the last ${period.name}.`),
  ];
}

/**
 * @param {TimelineEntry[]} entries Newest first.
 * @param {PastIncident[]} incidents
 * @returns {[string, Mark[]][]} Each one's tally and marks.
 */
function lanes(entries, incidents) {
  const spans = incidents.map((it) => ({
    from: Date.parse(it.started_at),
    to: it.ended_at ? Date.parse(it.ended_at) : now(),
    fill: FILLS[pastSeverity(it)] ?? "neutral",
    title: `${titleOf(it.finding)}, ${dateAndTime(it.started_at)}, for ${lengthOf(it)}`,
  }));
  const ofKind = (/** @type {string} */ kind) => entries.filter((it) => it.kind === kind);
  const isEnd = (/** @type {TimelineEntry} */ { cause }) =>
    ["successful", "failed", "cancelled"].includes(cause ?? "");
  const steps = ofKind("deployment");
  const deployments = steps.filter(isEnd).map(markOf);
  // What came after the last end is of one that is still under way.
  const lastEnd = steps.findIndex(isEnd);
  const start = steps.slice(0, lastEnd < 0 ? undefined : lastEnd).at(-1);
  if (start) deployments.push({ ...markOf(start), to: now() });
  const failed = steps.filter(({ cause }) => cause === "failed").length;
  const [restarts, failures] = [ofKind("restart"), ofKind("failure")];
  const also = (/** @type {number} */ count, /** @type {string} */ what) =>
    count ? `, ${number(count)} ${what}` : "";
  const crashes = `${failures.length === 1 ? "crash" : "crashes"} not retried`;
  return [
    [counted(spans.length, "incident"), spans],
    [counted(deployments.length, "deployment") + also(failed, "failed"), deployments],
    [
      counted(restarts.length, "restart") + also(failures.length, crashes),
      [...restarts, ...failures].map(markOf),
    ],
  ];
}

/**
 * @param {TimelineEntry} entry
 * @returns {Mark}
 */
function markOf(entry) {
  const to = Date.parse(entry.at);
  const from = to - (entry.duration_seconds ?? 0) * 1000;
  const title = `${dateAndTime(entry.at)}: ${entry.summary}`;
  return { from, to, fill: FILLS[toneOf(entry)] ?? "neutral", title };
}

/**
 * @param {(typeof PERIODS)[number]} period
 * @param {[string, Mark[]][]} lanes
 */
function axis({ name, hours, step }, lanes) {
  const [end, length] = [now(), hours * HOUR_MS];
  const share = (/** @type {number} */ time) =>
    Math.min(1, Math.max(0, 1 - (end - time) / length)).toFixed(3);
  const ticks = ticksOf(end - length, end, step);
  const lines = ticks.map((time) => h("i", { "--from": share(time) }));
  const rows = lanes.map(([tally, marks]) => {
    const drawn = marks.map(({ from, to, fill, title }) =>
      h(`span.${fill}`, { title, "--from": share(from), "--to": share(to) }),
    );
    return [h("p.small", {}, tally), h("div.lane", {}, lines, drawn)];
  });
  const labels = ticks.map((time) =>
    h("span", { "--from": share(time) }, tickLabel(time, step >= 24)),
  );
  const description = `In the last ${name}: ${lanes.map(([tally]) => tally).join("; ")}`;
  return h(
    "div.axis.padded",
    { role: "img", "aria-label": description },
    rows,
    h("div.ticks", {}, labels),
    h("div.scale", {}, h("span", {}, `${name} ago`), zone(), h("span", {}, "now")),
  );
}

/**
 * Round times by the reader's clock, clear of both ends.
 * @param {number} start
 * @param {number} end
 * @param {number} step In hours.
 */
function ticksOf(start, end, step) {
  const margin = (end - start) / 16;
  const tick = new Date(start);
  tick.setHours(0, 0, 0, 0);
  const ticks = [];
  for (; +tick < end - margin; tick.setMinutes(tick.getMinutes() + step * 60)) {
    if (+tick > start + margin) ticks.push(+tick);
  }
  return ticks;
}
