// Groups the open findings into incidents, as notifications do.

import { state } from "./state.js";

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
/** @type {Map<string, Incident>} By the ID of each of its findings. */
const byFinding = new Map();
/** @type {Map<string, Incident>} By the ID of the occurrence. */
const byOccurrence = new Map();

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
    byFinding.clear();
    byOccurrence.clear();
    for (const incident of all.toReversed()) {
      for (const { id, incident_id } of [incident.lead, ...incident.folded]) {
        byFinding.set(id, incident);
        if (incident_id) byOccurrence.set(incident_id, incident);
      }
    }
  }
  return grouped.incidents;
}

/** @param {string} id */
export function occurrence(id) {
  incidents();
  return byOccurrence.get(id);
}

/** @param {Finding} finding */
export function incidentWith({ id }) {
  incidents();
  return byFinding.get(id);
}

/**
 * That of its incident, so that no two views disagree.
 * @param {Finding} finding
 */
export function severityOf(finding) {
  return (incidentWith(finding) ?? finding).severity;
}

/**
 * The incident that it leads, or else it alone with the severity of the one that it is part of.
 * @param {Finding} finding
 * @returns {Incident}
 */
export function incidentLedBy(finding) {
  const whole = incidentWith(finding);
  if (whole?.lead === finding) return whole;
  return { ...incidentOf(finding), severity: severityOf(finding) };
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

/**
 * @param {Incident} incident
 * @returns {Severity | "silenced"}
 */
export function classOf(incident) {
  return incident.isSilenced ? "silenced" : incident.severity;
}

export function countByClass(counted = incidents()) {
  const counts = { critical: 0, warning: 0, info: 0, silenced: 0 };
  for (const incident of counted) counts[classOf(incident)] += 1;
  return counts;
}
