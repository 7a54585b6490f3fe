// The open findings of a job or a node, and why each did or did not alert.

import { h } from "../dom.js";
import { badge, card } from "../parts.js";
import { isCurrent, state } from "../state.js";
import { labelOf, number } from "../words.js";
import { findingRow } from "./incident.js";

/** @import { Icon } from "../icons.js" */
/** @import { Tone } from "../parts.js" */
/** @import { Job, Notification } from "../types.js" */

const FINDINGS_SHOWN = 50;

/** @type {Record<string, [Tone, Icon]>} */
const OUTCOMES = {
  sent: ["good", "bell"],
  waiting: ["info", "clock"],
  failing: ["critical", "critical"],
  refused: ["critical", "critical"],
  folded: ["unknown", "layers"],
  digested: ["unknown", "layers"],
  routed_nowhere: ["warning", "silenced"],
};

/** @param {Job["findings"]} findings */
export function openFindings(findings) {
  // The stream is ahead of what was polled.
  const rows = findings.slice(0, FINDINGS_SHOWN).flatMap(({ finding, notifications }) => {
    const latest = state.findings.get(finding.id);
    return latest ? findingRow(latest, notificationsOf(notifications)) : [];
  });
  const more = findings.length - FINDINGS_SHOWN;
  const none = h("p.padded.muted", {}, isCurrent() ? "None is open." : "Unknown just now.");
  return card(
    "Findings",
    null,
    rows.length ? h("ul.list", {}, rows) : none,
    more > 0 && h("p.footnote", {}, `And ${number(more)} more.`),
  );
}

/** @param {Notification[]} notifications */
export function notificationsOf(notifications) {
  const line = (/** @type {Notification} */ { outcome, summary }) => {
    const [tone, shape] = OUTCOMES[outcome] ?? ["unknown", "silenced"];
    return h("li", {}, badge(tone, labelOf(outcome), shape), h("p.grow", {}, summary));
  };
  return h("ul.notifications.small", {}, notifications.map(line));
}
