// One open finding, at an address that can be passed on.

import { h } from "../dom.js";
import { incidentLedBy, incidentOf, incidentWith } from "../incidents.js";
import { ago, card, columns, dated, empty, facts, heading, nodeLink } from "../parts.js";
import { paged, placeOf } from "../parts.js";
import { addressOf, parameter } from "../route.js";
import { state } from "../state.js";
import { capitalised, labelOf, titleOf } from "../words.js";
import { actions, explanation, findingLink, incidentRow, marks } from "./incident.js";
import { readJob } from "./job.js";
import { notificationsOf } from "./open-findings.js";

/** @import { Child } from "../dom.js" */
/** @import { Incident } from "../incidents.js" */
/** @import { Finding, PastIncident } from "../types.js" */

/** @type {Finding | undefined} It stays on show if it resolves. */
let lastShown;

export function findingView() {
  const id = parameter("id");
  lastShown = state.findings.get(id) ?? (lastShown?.id === id ? lastShown : undefined);
  if (lastShown) return findingPage(incidentLedBy(lastShown));
  const back = h("a", { href: "#/history" }, "Go to the past incidents");
  const notice = empty("unknown", "No open finding has this ID. It may have resolved.", back);
  return [heading("Finding", id), h("div.card", {}, notice)];
}

/**
 * @param {Incident} incident
 * @param {Child} [below]
 * @param {PastIncident} [record] It can hold a log that an earlier process read.
 */
export function findingPage(incident, below, record) {
  const finding = incident.lead;
  const { id, namespace, job } = finding;
  const known = namespace && job ? readJob(namespace, job).job : null;
  const told = known?.findings.find((it) => it.finding.id === id)?.notifications;
  const [folded, pager] = paged(incident.folded);
  const rows = folded.map((it) => incidentRow(incidentOf(it), null, null));
  const story = [h("div.row", {}, marks(incident)), h("p", {}, finding.summary)];
  const logs = finding.task && known?.logs && h("p.muted.small", {}, capitalised(known.logs));
  const details = explanation(incident, "h2", record?.finding.attachments);
  return [
    heading(titleOf(finding), ["Began ", ago(finding.started_at)], actions(finding)),
    columns(
      [
        h("div.card.details", {}, story, details, logs),
        rows.length > 0 && card("With the same cause", null, h("ul.list", {}, rows), pager),
        below,
      ],
      [
        card("About", null, about(incident)),
        told && card("Notifications", null, h("div.padded", {}, notificationsOf(told))),
      ],
    ),
  ];
}

/**
 * @param {Finding} finding
 * @param {string} [cluster]
 * @returns {[string, Child][]}
 */
export function subjectOf(finding, cluster) {
  return [
    ["Job", finding.job && placeOf(finding, cluster)],
    ["Group", finding.group],
    ["Task", finding.task],
    ["Node", finding.node && nodeLink(finding.node, cluster)],
    ["Rule", h("code", {}, finding.rule)],
    ["Reason", h("code", {}, finding.reason)],
  ];
}

/** @param {Incident} incident */
function about({ lead: finding, severity }) {
  const { id, incident_id } = finding;
  const lead = incidentWith(finding)?.lead;
  const lasting = addressOf("incident", { occurrence: incident_id });
  return facts([
    ["Began", dated(finding.started_at)],
    ...subjectOf(finding),
    ["Part of", lead && lead.id !== id && findingLink(lead)],
    ["By itself", finding.severity !== severity && labelOf(finding.severity)],
    ["ID", h("code", {}, id)],
    ["Incident", incident_id && h("a", { href: lasting }, h("code", {}, incident_id))],
  ]);
}
