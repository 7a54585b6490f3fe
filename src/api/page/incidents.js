// Groups the open findings into incidents, as notifications do.

import { state } from "./state.js";
import { titleOf } from "./words.js";

/** @import { Finding, Severity } from "./types.js" */
/**
 * @typedef {object} Incident
 * @property {Finding} lead
 * @property {Finding[]} folded Worst first.
 * @property {Severity} severity The highest among those findings that still notify, if any do.
 * @property {boolean} isSilenced Whether all its findings are.
 * @property {number} startedAt
 */

const RANKS = { critical: 0, warning: 1, info: 2 };

let grouped = { revision: -1, incidents: /** @type {Incident[]} */ ([]) };
/** @type {WeakMap<Finding, string>} */
const searchTexts = new WeakMap();

/** Worst first, then oldest; the silenced come last. */
export function incidents() {
  if (grouped.revision !== state.revision) {
    /** @type {Map<Finding, Finding[]>} */
    const byLead = new Map();
    /** @type {Map<string, Finding>} By the lead that has resolved. */
    const standIns = new Map();
    for (const finding of state.findings.values()) {
      // Restarts stay open for a while after their cause has ended, and are still one incident.
      const leadId = finding.folded_into ?? finding.id;
      const lead = state.findings.get(leadId) ?? standIns.get(leadId) ?? finding;
      if (lead.id !== leadId) standIns.set(leadId, lead);
      const folded = byLead.get(lead) ?? [];
      if (finding !== lead) folded.push(finding);
      byLead.set(lead, folded);
    }
    const all = Array.from(byLead, ([lead, folded]) => incidentOf(lead, folded));
    grouped = { revision: state.revision, incidents: all.sort(byUrgency) };
  }
  return grouped.incidents;
}

/**
 * @param {Finding} lead
 * @param {Finding[]} folded
 * @returns {Incident}
 */
export function incidentOf(lead, folded = []) {
  const all = [lead, ...folded].sort(bySeverity);
  const notifying = all.find((finding) => !finding.silenced_by);
  return {
    lead,
    folded: all.filter((finding) => finding !== lead),
    severity: (notifying ?? all[0] ?? lead).severity,
    isSilenced: !notifying,
    startedAt: Date.parse(lead.started_at),
  };
}

/**
 * @param {{severity: Severity}} a
 * @param {{severity: Severity}} b
 */
export function bySeverity(a, b) {
  return RANKS[a.severity] - RANKS[b.severity];
}

/**
 * @param {Incident} a
 * @param {Incident} b
 */
export function byUrgency(a, b) {
  return (
    Number(a.isSilenced) - Number(b.isSilenced) ||
    bySeverity(a, b) ||
    a.startedAt - b.startedAt ||
    (a.lead.id < b.lead.id ? -1 : 1)
  );
}

/** @param {Incident} incident */
export function classOf(incident) {
  return incident.isSilenced ? "silenced" : incident.severity;
}

export function countByClass() {
  const counts = { critical: 0, warning: 0, info: 0, silenced: 0 };
  for (const incident of incidents()) counts[classOf(incident)] += 1;
  return counts;
}

/**
 * @param {string} search
 * @returns {(finding: Finding) => boolean} Whether a finding has every word of the search.
 */
export function matcherOf(search) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  return (finding) => words.every((word) => searchText(finding).includes(word));
}

/** @param {Finding} finding */
function searchText(finding) {
  let text = searchTexts.get(finding);
  if (text === undefined) {
    const { id, rule, reason, trigger, namespace, job, group, task, node, summary } = finding;
    const place = [job && `${namespace}/${job}`, group, task, node];
    text = [id, rule, reason, trigger, titleOf(finding), ...place, summary].join(" ").toLowerCase();
    searchTexts.set(finding, text);
  }
  return text;
}
