// An incident or a finding, in brief and in full.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { classOf, incidentLedBy, incidentWith } from "../incidents.js";
import { ago, badge, dated, moment, nodeLink, nomadLink, placeOf } from "../parts.js";
import { addressOf } from "../route.js";
import { now, redraw, state } from "../state.js";
import { counted, endingOf, labelOf, number, span, titleOf } from "../words.js";
import { acknowledgedBadge, acknowledgement } from "./acknowledgement.js";
import { outcomeBadge } from "./remediation.js";
import { rowsOf, silenceRow } from "./silence.js";

/** @import { Child } from "../dom.js" */
/** @import { Incident } from "../incidents.js" */
/** @import { Attachment, Finding, Step } from "../types.js" */

const FOLDED_SHOWN = 8;
const NODES_NAMED = 3;
const ATTACHMENTS_SHOWN = 4;
const COPIED_MS = 2000;

/** @type {string | null} */
let justCopied = null;

/**
 * @param {Incident} incident
 * @param {{isUnfolded: boolean, toggle: () => void} | null} fold Without it, the title is a link.
 * @param {Child} below
 */
export function incidentRow(incident, fold, below) {
  const { lead } = incident;
  const tone = isOver(lead) ? endingOf(endOf(lead).resolution)[0] : classOf(incident);
  const title = fold
    ? h(
        "button.title",
        { "aria-expanded": `${fold.isUnfolded}`, onclick: fold.toggle },
        titleOf(lead),
      )
    : findingLink(lead);
  const end = endOf(lead).resolved_at;
  const age = moment(lead.started_at, span((end ? Date.parse(end) : now()) - incident.startedAt));
  return h(
    `li.incident.${tone}`,
    { key: lead.id },
    h(
      "div.incident-head",
      {},
      icon(tone),
      h("h3", {}, title),
      h("span.age", {}, age),
      fold && icon("chevron"),
    ),
    h(fold?.isUnfolded ? "p.summary" : "p.summary.clamped", {}, lead.summary),
    h("div.row.marks", {}, marks(incident)),
    below,
  );
}

/** @param {Finding} finding */
export function findingRow(finding, /** @type {Child} */ below = null) {
  const lead = incidentWith(finding)?.lead;
  const whole = lead && lead !== finding && h("p.marks.muted", {}, "Part of ", findingLink(lead));
  return incidentRow(incidentLedBy(finding), null, [whole, below]);
}

/** @param {Finding} finding */
export function findingLink(finding) {
  return h("a.plain", { href: addressOf("finding", { id: finding.id }) }, titleOf(finding));
}

/** @param {Finding} finding */
export function isOver(finding) {
  return !state.findings.has(finding.id);
}

/** @param {Finding} finding */
function endOf(finding) {
  return state.endings.get(finding) ?? {};
}

/** @param {Incident} incident */
export function marks(incident) {
  const { lead, folded, severity, isSilenced } = incident;
  const decision = decisionOf(incident);
  const aboutNodes = [lead, ...folded].filter(({ rule }) => rule === "node_stuck");
  const nodes = [...new Set(aboutNodes.flatMap(({ node }) => node ?? []))];
  const named = nodes.slice(0, NODES_NAMED).map((node) => nodeLink(node));
  const { resolution, resolved_at } = endOf(lead);
  return [
    isOver(lead)
      ? badge(...endingOf(resolution))
      : h(`span.badge.${severity}`, {}, labelOf(severity)),
    resolved_at && h("span.muted", {}, "Ended ", dated(resolved_at)),
    nodes.length > 1
      ? [badge("unknown", `${nodes.length} nodes`, "layers"), named, nodes[NODES_NAMED] && "…"]
      : placeOf(lead),
    folded.length > 0 && badge("unknown", counted(folded.length, "more finding"), "layers"),
    (isSilenced || lead.silenced_by) &&
      badge("silenced", isSilenced ? "Silenced" : "Partly silenced"),
    acknowledgedBadge(lead),
    decision && outcomeBadge(decision, "Remediation: "),
  ];
}

/**
 * The latest about any of its findings.
 * @param {Incident} incident
 */
function decisionOf({ lead, folded }) {
  const decisions = [lead, ...folded].flatMap((finding) => finding.remediation ?? []);
  return decisions.sort((a, b) => Date.parse(b.at) - Date.parse(a.at))[0];
}

/** @param {Incident} incident */
export function incidentDetails(incident) {
  const { lead, folded } = incident;
  const own = addressOf("finding", { id: lead.id });
  const lasting = lead.incident_id && addressOf("incident", { occurrence: lead.incident_id });
  const members = folded
    .slice(0, FOLDED_SHOWN)
    .map((it) => h(`li.${it.severity}`, { key: it.id }, icon(it.severity), memberText(it)));
  const rest =
    folded.length > FOLDED_SHOWN && h("a", { href: own }, `All ${number(folded.length)}`);
  return h(
    "div.details",
    {},
    explanation(incident),
    folded.length > 0 && part("With the same cause", [h("ul.members", {}, members), rest]),
    h("div.row", {}, actions(lead), h("a.button", { href: lasting || own }, "Permalink")),
  );
}

/** @param {Finding} finding */
function memberText(finding) {
  const severity = h("span.unseen", {}, `${labelOf(finding.severity)}: `);
  return h("div", {}, severity, findingLink(finding), h("p.muted.clamped", {}, finding.summary));
}

/** @param {Finding} finding */
export function actions({ id, url }) {
  const silence = h("a.button", { href: addressOf("silences", { id }) }, "Silence…");
  return [nomadLink(url), silence];
}

/**
 * @param {Incident} incident
 * @param {string} level The tag of its headings.
 * @param {Attachment[]} recorded For when its findings have none.
 */
export function explanation(incident, level = "h4", recorded = []) {
  const { lead, folded } = incident;
  const { steps } = lead;
  const attached = [lead, ...folded].flatMap((finding) => finding.attachments ?? []);
  const decision = decisionOf(incident);
  const silences = rowsOf(lead.id, silencesOn(incident));
  const rows = silences.map((row) => silenceRow(row, lead.incident_id));
  return [
    !isOver(lead) && acknowledgement(lead),
    evidenceOf(lead, attached.length ? attached : recorded, level),
    steps.length > 0 && part("Next steps", h("ul.steps", {}, steps.map(step)), level),
    decision && part("Remediation", h("p", {}, decision.summary, " · ", ago(decision.at)), level),
    rows.length > 0 && part("Silences", h("ul.silences", {}, rows), level),
  ];
}

/**
 * Those that name it, also if they start later, and those that cover any of it now.
 * @param {Incident} incident
 */
function silencesOn({ lead, folded }) {
  const covering = new Set([lead, ...folded].map((finding) => finding.silenced_by));
  return (state.status?.silences ?? []).filter(
    ({ id, incident }) => covering.has(id) || (incident && incident.id === lead.incident_id),
  );
}

/**
 * @param {Finding} finding
 * @param {Attachment[]} attachments
 * @param {string} level
 */
export function evidenceOf({ evidence }, attachments, level) {
  const lines = evidence.map((line) => h("li", {}, line));
  // The findings of one incident often quote the same log.
  const distinct = [...new Map(attachments.map((it) => [it.text, it])).values()];
  const quotes = distinct
    .slice(0, ATTACHMENTS_SHOWN)
    .map(({ title, text }) =>
      h("figure.attachment", {}, h("figcaption", {}, title), h("pre", {}, h("code", {}, text))),
    );
  const content = [lines.length > 0 && h("ul.evidence", {}, lines), quotes];
  return lines.length + quotes.length > 0 && part("Evidence", content, level);
}

/**
 * @param {string} title
 * @param {Child} content
 */
function part(title, content, level = "h4") {
  return h("div", {}, h(`${level}.label`, {}, title), content);
}

/** @param {Step} step */
function step({ kind, command, effect }) {
  const isCopied = justCopied === command;
  const button = h(
    "button.copy",
    { onclick: () => copy(command), "aria-live": "polite" },
    icon(isCopied ? "tick" : "copy"),
    isCopied ? "Copied" : "Copy",
  );
  const text = h("div", {}, h("code", {}, command), effect && h("p.muted", {}, effect));
  return h(`li.${kind}`, {}, h("span.kind", {}, kind === "mend" ? "Mend" : "Look"), text, button);
}

/** @param {string} text */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // Plain HTTP beyond loopback has only the older way.
    const fill = (/** @type {ClipboardEvent} */ event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    const isCopied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    if (!isCopied) return;
  }
  justCopied = text;
  redraw();
  setTimeout(() => justCopied === text && (justCopied = null), COPIED_MS);
}
