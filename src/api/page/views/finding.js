// One finding, at an address that can be passed on.

import { h } from "../dom.js";
import { incidentOf, incidents } from "../incidents.js";
import { ago, card, columns, empty, facts, heading, paged, placeOf } from "../parts.js";
import { parameter } from "../route.js";
import { state } from "../state.js";
import { titleOf } from "../words.js";
import { actions, explanation, findingLink, findingRow, marks } from "./incident.js";
import { notificationsOf, readJob } from "./job.js";

/** @import { Child } from "../dom.js" */
/** @import { Finding } from "../types.js" */

/** @type {Finding | undefined} It stays on show if it resolves. */
let lastShown;

export function findingView() {
  const id = parameter("id");
  lastShown = state.findings.get(id) ?? (lastShown?.id === id ? lastShown : undefined);
  const finding = lastShown;
  if (!finding) {
    const back = h("a", { href: "#/" }, "Go to the open incidents");
    const notice = empty("unknown", "No open finding has this ID. It may have resolved.", back);
    return [heading("Finding", id), h("div.card", {}, notice)];
  }
  const incident = incidents().find(({ lead }) => lead === finding) ?? incidentOf(finding);
  const [folded, pager] = paged(incident.folded);
  const rows = folded.map((it) => findingRow(it));
  const story = [h("div.row", {}, marks(incident)), h("p", {}, finding.summary)];
  return [
    heading(titleOf(finding), ["Began ", ago(finding.started_at)], actions(finding)),
    columns(
      [
        h("div.card.details", {}, story, explanation(incident, "h2")),
        rows.length > 0 && card("With the same cause", null, h("ul.list", {}, rows), pager),
      ],
      [card("About", null, about(finding)), notifications(finding)],
    ),
  ];
}

/** @param {Finding} finding */
function about(finding) {
  const lead = state.findings.get(finding.folded_into ?? "");
  /** @type {[string, Child][]} */
  const pairs = [
    ["Job", finding.job && placeOf(finding)],
    ["Group", finding.group],
    ["Task", finding.task],
    ["Node", finding.node],
    ["Part of", lead && findingLink(lead)],
    ["Rule", h("code", {}, finding.rule)],
    ["Reason", h("code", {}, finding.reason)],
    ["ID", h("code", {}, finding.id)],
  ];
  return facts(pairs.filter(([, value]) => value));
}

/** @param {Finding} finding */
function notifications({ id, namespace, job }) {
  const known = namespace && job ? readJob(namespace, job).job : null;
  const told = known?.findings.find(({ finding }) => finding.id === id)?.notifications;
  return told && card("Notifications", null, h("div.padded", {}, notificationsOf(told)));
}
