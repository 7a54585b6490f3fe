// One occurrence of an incident, at the address that notifications give: live, then as recorded.

import { Polled } from "../api.js";
import { h } from "../dom.js";
import { icon } from "../icons.js";
import { occurrence } from "../incidents.js";
import { card, columns, dated, empty, facts, heading, nomadLink } from "../parts.js";
import { nodeLink, placeOf } from "../parts.js";
import { absence, staleness } from "../past.js";
import { addressOf, parameter } from "../route.js";
import { state } from "../state.js";
import { endingOf, labelOf, meaningOf, number, titleOf } from "../words.js";
import { acknowledgedText } from "./acknowledgement.js";
import { findingPage, subjectOf } from "./finding.js";
import { lengthOf, pastMarks } from "./history.js";
import { evidenceOf } from "./incident.js";
import { timelineAround } from "./timeline.js";

/** @import { Child } from "../dom.js" */
/** @import { Incident } from "../incidents.js" */
/** @import { PastIncident } from "../types.js" */

const PLACES_SHOWN = 20;

const polled = new Polled();
/** @type {{id: string, incident: Incident} | undefined} On show until the history has its end. */
let lastLive;

export function occurrenceView() {
  const id = parameter("occurrence");
  // Anything else would not stay in its place in a path.
  const isId = /^[\w-]+$/.test(id);
  const answer = isId ? polled.answerTo(`incidents/${id}`) : null;
  const record = /** @type {PastIncident | undefined} */ (answer?.body);
  const live = occurrence(id);
  if (live) lastLive = { id, incident: live };
  const shown = live ?? (lastLive?.id === id && !record?.ended_at && lastLive.incident);
  if (shown) return findingPage(shown, record && around(record), record);
  if (record) return recorded(record, staleness(answer));
  const others = h("a", { href: "#/history" }, "Go to the past incidents");
  const notice =
    !isId || answer?.status === 404
      ? empty("unknown", "No incident with this ID is on record. It may be too old.", others)
      : absence(answer);
  return [heading("Incident", id), h("div.card", {}, notice)];
}

/** @param {PastIncident} incident */
function around({ cluster, finding, started_at, ended_at }) {
  return cluster === state.status?.cluster && timelineAround(finding, started_at, ended_at);
}

/**
 * It has no next steps: they were for the cluster as it was then.
 * @param {PastIncident} incident
 * @param {Child} note
 */
function recorded(incident, note) {
  const { finding, started_at, ended_at } = incident;
  const times = ["Began ", dated(started_at), ended_at && [" · ended after ", lengthOf(incident)]];
  const story = [
    h("div.row", {}, pastMarks(incident)),
    h("p", {}, finding.summary),
    incident.acknowledgements?.map((it) => h("p", {}, acknowledgedText(it))),
  ];
  return [
    heading(titleOf(finding), times, nomadLink(finding.url)),
    columns(
      [
        h("div.card.details", {}, story, evidenceOf(finding, finding.attachments ?? [], "h2")),
        members(incident),
        around(incident),
      ],
      [course(incident, note), about(incident), reach(incident)],
    ),
  ];
}

/**
 * @param {PastIncident} incident
 * @param {Child} note
 */
function course(incident, note) {
  const { started_at, ended_at, resolution, merged_into } = incident;
  const heir = h("a", { href: addressOf("incident", { occurrence: merged_into }) }, "Go to it");
  const meaning = merged_into
    ? ["Another incident with the same cause took its findings in. ", heir]
    : meaningOf(resolution);
  return card(
    "Course",
    null,
    facts([
      ["Began", dated(started_at)],
      ["Ended", ended_at ? dated(ended_at) : "not yet"],
      [ended_at ? "Lasted" : "Open for", lengthOf(incident)],
      ["How", ended_at && (merged_into ? "Merged" : endingOf(resolution)[1])],
    ]),
    meaning && h("p.footnote", {}, meaning),
    note,
  );
}

/** @param {PastIncident} incident */
function about({ id, cluster, shard, finding }) {
  const pairs = subjectOf(finding, cluster);
  pairs.push(["Cluster", cluster], ["Shard", shard], ["Incident", h("code", {}, id)]);
  return card("About", null, facts(pairs));
}

/** @param {PastIncident} incident */
function members({ cluster, finding, members, members_total }) {
  const rows = members
    .filter(({ id }) => id !== finding.id)
    .map((it) => {
      const title = [h("span.unseen", {}, `${labelOf(it.severity)}: `), titleOf(it)];
      const head = [h("span.strong", {}, title), placeOf(it, cluster), dated(it.started_at)];
      const text = [h("div.row", {}, head), h("p.muted", {}, it.summary)];
      return h(`li.${it.severity}`, { key: it.id }, icon(it.severity), h("div", {}, text));
    });
  const more = members_total - members.length;
  const rest = more > 0 && h("p.footnote", {}, `And ${number(more)} more, which were not kept.`);
  const list = h("ul.members.padded", {}, rows);
  return rows.length > 0 && card("With the same cause", null, list, rest);
}

/** @param {PastIncident} incident */
function reach({ cluster, jobs, nodes }) {
  const places = [
    ...nodes.map((node) => [h("span.muted", {}, "node "), nodeLink(node, cluster)]),
    ...jobs.map(({ namespace, id }) => placeOf({ namespace, job: id }, cluster)),
  ];
  if (jobs.length < 2 && nodes.length < 2) return null;
  const rows = places.slice(0, PLACES_SHOWN).map((place) => h("li", {}, place));
  const more = places.length - rows.length;
  const rest = more > 0 && h("p.footnote", {}, `And ${number(more)} more.`);
  return card("Affected", null, h("ul.padded", {}, rows), rest);
}
