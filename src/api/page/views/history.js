// Past incidents, with those that are still open.

import { Polled, pathOf } from "../api.js";
import { h } from "../dom.js";
import { icon } from "../icons.js";
import { occurrence } from "../incidents.js";
import { badge, card, dated, empty, field, form, heading, placeOf, select } from "../parts.js";
import { absence, cursorPager, staleness } from "../past.js";
import { addressOf, parameter } from "../route.js";
import { now, state } from "../state.js";
import { counted, duration, endingOf, labelOf, number, titleOf } from "../words.js";
import { acknowledgedBadge } from "./acknowledgement.js";

/** @import { Answer } from "../api.js" */
/** @import { Parameters } from "../route.js" */
/** @import { PastIncident } from "../types.js" */

const FILTERS = ["job", "namespace", "node", "cluster", "state", "severity", "since", "until"];
const PAGE_SIZE = "50";
const AT_A_GLANCE = 3;

const polled = new Polled();

export function historyView() {
  const given = Object.fromEntries(FILTERS.map((name) => [name, parameter(name)]));
  const isFiltered = FILTERS.some(parameter);
  const answer = polled.answerTo(
    pathOf("incidents", { ...given, cursor: parameter("cursor"), limit: PAGE_SIZE }),
  );
  const none = isFiltered
    ? empty("search", "No incident matches", h("a", { href: "#/history" }, "Show them all"))
    : empty("clock", "No incident is on record", "Each one appears here as it opens, and stays.");
  const rows = answer?.body?.incidents.map(pastRow);
  return [
    heading("History", "Every incident on record, open or ended"),
    h("div.card", {}, filters(given, isFiltered)),
    card(
      "Past incidents",
      h("span.muted.small", {}, "Newest first"),
      rows ? (rows.length ? h("ul.list", {}, rows) : none) : absence(answer),
      staleness(answer),
      cursorPager(answer?.body?.next ?? null),
    ),
  ];
}

/**
 * @param {Record<string, string>} given
 * @param {boolean} isFiltered
 */
function filters(given, isFiltered) {
  const text = (/** @type {string} */ name, placeholder = "") =>
    field(labelOf(name), { name, initial: given[name], placeholder, spellcheck: "false" });
  return form(
    JSON.stringify(given),
    (values) => location.assign(addressOf("history", values)),
    h(
      "div.filters",
      {},
      text("job", "namespace/ID"),
      text("namespace"),
      text("node"),
      text("cluster"),
      text("since", "7d, or a date"),
      text("until", "now"),
      select("State", "state", given.state, { "": "Any", open: "Open", ended: "Ended" }),
      select("Severity", "severity", given.severity, {
        "": "Any",
        warning: "Warning or worse",
        critical: "Critical",
      }),
    ),
    h(
      "div.row",
      {},
      h("button.button.primary", {}, "Filter"),
      isFiltered && h("a.button", { href: "#/history" }, "Clear"),
      h("span.muted.small", {}, "Names match exactly. Days are by UTC."),
    ),
  );
}

/**
 * The latest incidents of a job or a node.
 * @param {Answer | null} answer
 * @param {Parameters} filter What gives all of them.
 * @param {string} none
 */
export function pastGlance(answer, filter, none) {
  const rows = answer?.body?.incidents.slice(0, AT_A_GLANCE).map(pastRow);
  const list = rows?.length ? h("ul.list", {}, rows) : h("p.padded.muted", {}, none);
  const all = h("a", { href: addressOf("history", filter) }, "All on record");
  return card("Past incidents", all, rows ? list : absence(answer), staleness(answer));
}

/**
 * While it is open, the one that the other views show.
 * @param {PastIncident} incident
 */
export function pastSeverity({ id, ended_at, severity }) {
  return (!ended_at && occurrence(id)?.severity) || severity;
}

/** @param {PastIncident} incident */
export function lengthOf({ started_at, ended_at }) {
  return duration(((ended_at ? Date.parse(ended_at) : now()) - Date.parse(started_at)) / 1000);
}

/** @param {PastIncident} incident */
export function pastMarks(incident) {
  const { cluster, ended_at, resolution, merged_into, finding, members_total, jobs } = incident;
  const severity = pastSeverity(incident);
  return [
    h(`span.badge.${severity}`, {}, labelOf(severity)),
    merged_into
      ? badge("unknown", "Merged", "layers")
      : ended_at
        ? badge(...endingOf(resolution))
        : badge(severity, "Open", "clock"),
    placeOf(finding, cluster),
    acknowledgedBadge((!ended_at && occurrence(incident.id)?.lead) || finding),
    jobs.length > 1 && badge("unknown", `${number(jobs.length)} jobs`, "layers"),
    members_total > 1 && badge("unknown", counted(members_total - 1, "more finding"), "layers"),
    cluster !== state.status?.cluster && badge("info", `Cluster ${cluster}`, "outward"),
  ];
}

/** @param {PastIncident} incident */
function pastRow(incident) {
  const { id, started_at, ended_at, finding } = incident;
  const severity = pastSeverity(incident);
  const link = h("a.plain", { href: addressOf("incident", { occurrence: id }) }, titleOf(finding));
  const length = `${ended_at ? "lasted" : "open for"} ${lengthOf(incident)}`;
  const began = h("span.age", {}, dated(started_at));
  return h(
    `li.incident.past.${severity}${ended_at ? ".ended" : ""}`,
    { key: id },
    h("div.incident-head", {}, icon(severity), h("h3", {}, link), began),
    h("p.summary.clamped", {}, finding.summary),
    h("div.row.marks", {}, pastMarks(incident), h("span.muted", {}, length)),
  );
}
