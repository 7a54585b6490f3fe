// What happened to a job or a node, day by day and newest first.

import { Polled, pathOf } from "../api.js";
import { h } from "../dom.js";
import { icon } from "../icons.js";
import { ago, card, empty, moment, nodeLink, paged, placeOf } from "../parts.js";
import { absence, cursorPager, isBehind, staleness } from "../past.js";
import { addressOf, parameter } from "../route.js";
import { dateAndTime, dayOf, duration, labelOf, number, spoken, zonedTime } from "../words.js";

/** @import { Child } from "../dom.js" */
/** @import { Icon } from "../icons.js" */
/** @import { Parameters } from "../route.js" */
/** @import { Place, TimelineEntry } from "../types.js" */

const PAGE_SIZE = "100";
/** What led to an incident and what followed it are part of its story. */
const [BEFORE_MS, AFTER_MS] = [15 * 60_000, 60_000];

/** @type {Record<string, Icon>} */
const SHAPES = {
  version: "tag",
  scale: "scale",
  stop: "stop",
  deployment: "rollout",
  restart: "restart",
  failure: "critical",
  replacement: "swap",
  run: "run",
  node: "node",
  finding: "warning",
  notification: "bell",
  acknowledgement: "person",
  remediation: "mend",
};
const ENDS_WELL = new Set(["successful", "succeeded", "resolved", "helped", "sent", "ready"]);
const ENDS_BADLY = new Set(["failed", "failing", "down"]);
const HARMLESS = new Set([
  ...["operator", "job_update", "drain", "below_threshold", "stopped"],
  ...["gone", "expired", "unwatched"],
]);

const polled = new Polled();

/**
 * From the history, which has each event by itself and so in its true place.
 * @param {Parameters} subject A job and its namespace, or a node.
 * @param {TimelineEntry[]} known Oldest first. Shown while the history has nothing to give.
 * @param {Child} note About `known`.
 */
export function timeline(subject, known, note = null) {
  const cursor = parameter("cursor");
  const answer = polled.answerTo(pathOf("timeline", { ...subject, cursor, limit: PAGE_SIZE }));
  const isWhole = answer?.body?.entries.length > 0 && !answer?.error && !isBehind();
  if ((!answer && !polled.isSlow) || cursor || isWhole || known.length === 0) {
    const list = answer?.body ? days(answer.body.entries, subject) : absence(answer);
    return frame(list, staleness(answer), cursorPager(answer?.body?.next ?? null));
  }
  const latestFirst = known
    .toReversed()
    .sort((a, b) => Date.parse(b.last_at) - Date.parse(a.last_at));
  const [page, pager] = paged(latestFirst);
  const away = answer?.error && "The history is not available just now. ";
  return frame(days(page, subject), pager, (away || note) && h("p.footnote", {}, away, note));
}

/**
 * @param {Place} place
 * @param {string} start
 * @param {string | null} end
 */
export function timelineAround({ namespace, job, node }, start, end) {
  if (!job && !node) return null;
  const subject = job ? { namespace, job } : { node };
  const since = new Date(Date.parse(start) - BEFORE_MS).toISOString();
  const until = end && new Date(Date.parse(end) + AFTER_MS).toISOString();
  const query = { ...subject, since, until, cursor: parameter("cursor"), limit: PAGE_SIZE };
  const answer = polled.answerTo(pathOf("timeline", query));
  return card(
    "Around that time",
    h("a", { href: addressOf(job ? "job" : "node", subject) }, "Whole timeline"),
    answer?.body ? days(answer.body.entries, subject) : absence(answer),
    cursorPager(answer?.body?.next ?? null),
  );
}

/** @param {Child[]} content */
function frame(...content) {
  return card("Timeline", h("span.muted.small", {}, "Newest first"), content);
}

/**
 * Makes one entry of like ones that nothing came between, on one day.
 * @param {TimelineEntry[]} entries Newest first.
 */
function merged(entries) {
  /** @type {TimelineEntry[]} */
  const runs = [];
  for (const entry of entries) {
    const run = runs.at(-1);
    const isLike = run?.summary === entry.summary && run.job === entry.job;
    if (isLike && dayOf(run.last_at) === dayOf(entry.last_at)) {
      Object.assign(run, { at: entry.at, count: run.count + entry.count });
      if (run.node !== entry.node) run.node = null;
      if (run.incident_id !== entry.incident_id) run.incident_id = null;
    } else runs.push({ ...entry });
  }
  return runs;
}

/**
 * @param {TimelineEntry[]} entries Newest first.
 * @param {Parameters} subject
 */
function days(entries, subject) {
  if (entries.length === 0) return empty("clock", "Nothing is on record", null);
  /** @type {Map<string, Child[]>} */
  const byDay = new Map();
  // Several can share an instant and a kind.
  const seen = new Map();
  for (const entry of merged(entries)) {
    const [day, key] = [dayOf(entry.last_at), `${entry.at} ${entry.kind} ${entry.cause}`];
    seen.set(key, (seen.get(key) ?? 0) + 1);
    byDay.set(day, [...(byDay.get(day) ?? []), row(entry, `${key} ${seen.get(key)}`, subject)]);
  }
  return Array.from(byDay, ([day, rows]) =>
    h("div.day", { key: day }, h("h3.label", {}, day), h("ol.timeline", {}, rows)),
  );
}

/**
 * @param {TimelineEntry} entry
 * @param {string} key
 * @param {Parameters} subject
 */
function row(entry, key, subject) {
  const { at, last_at, count, kind, cause, summary, node, job, namespace = null } = entry;
  const { incident_id, duration_seconds } = entry;
  const tone = toneOf(entry);
  const shape = kind === "finding" && tone === "good" ? "good" : (SHAPES[kind] ?? "info");
  const first = dayOf(at) === dayOf(last_at) ? zonedTime(at) : dateAndTime(at);
  const isLinked = kind === "finding" && incident_id && incident_id !== parameter("occurrence");
  const notes = [
    count > 1 && h("span", {}, `${number(count)} times since `, moment(at, first)),
    count === 1 && duration_seconds && h("span", {}, `Took ${duration(duration_seconds)}`),
    job && !subject.job && placeOf({ namespace, job }),
    node && !subject.node && h("span", {}, "on ", nodeLink(node)),
    isLinked && h("a", { href: addressOf("incident", { occurrence: incident_id }) }, "Incident"),
  ].filter(Boolean);
  return h(
    `li.${tone}`,
    { key },
    h("span.dot", {}, icon(shape)),
    h(
      "div.row",
      {},
      h("span.strong", {}, labelOf(kind)),
      cause && h(`span.badge.${tone}`, {}, spoken(cause)),
      h("span.age", {}, moment(last_at, zonedTime(last_at)), " · ", ago(last_at)),
    ),
    h("p.summary", {}, summary),
    notes.length > 0 && h("div.row.muted.small.notes", {}, notes),
  );
}

/** @param {TimelineEntry} entry */
export function toneOf({ kind, cause }) {
  if (ENDS_WELL.has(cause ?? "")) return "good";
  if (kind === "failure" || ENDS_BADLY.has(cause ?? "")) return "critical";
  const isTrouble = ["run", "restart", "replacement", "finding"].includes(kind);
  return (isTrouble && !HARMLESS.has(cause ?? "")) || cause === "disconnected"
    ? "warning"
    : "unknown";
}
