// The open incidents, beside a glance at rollouts and health.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { byUrgency, classOf, countByClass, incidents } from "../incidents.js";
import { card, columns, empty, heading, paged, searchBox } from "../parts.js";
import { parameter, refine } from "../route.js";
import { matcherOf } from "../search.js";
import { isCurrent, redraw, state } from "../state.js";
import { counted, labelOf, number, spoken } from "../words.js";
import { healthGlance, unjudgedCard, watched } from "./health.js";
import { incidentDetails, incidentRow } from "./incident.js";
import { rolloutsGlance } from "./rollouts.js";

/** @import { Incident } from "../incidents.js" */
/** @import { Finding, Status } from "../types.js" */

/** @type {Map<string, Incident>} Each unfolded incident, as it was last seen. */
const unfolded = new Map();
let unfoldedAt = "";

/** @param {Status} status */
export function overview(status) {
  const matches = matcherOf(parameter("q"));
  const found = incidents().filter((it) => matches(it.lead) || it.folded.some(matches));
  return [
    heading(verdict(), watched(status)),
    columns(
      [filters(found), list(found, matches)],
      [unjudgedCard(status), rolloutsGlance(status), healthGlance(status)],
    ),
  ];
}

function verdict() {
  const { critical, warning, info, silenced } = countByClass();
  const count = critical + warning + info;
  if (!isCurrent()) {
    return count
      ? `${counted(count, "incident")} when last seen`
      : "The cluster's state is unknown";
  }
  if (count) return counted(count, "open incident");
  const [impairment] = state.status?.impairments ?? [];
  if (impairment) return `The watchdog is impaired: ${spoken(impairment)}`;
  if (silenced) return counted(silenced, "silenced incident");
  const unjudged = countUnjudged();
  return unjudged ? `All quiet, but ${counted(unjudged, "rule")} not judged in full` : "All quiet";
}

function countUnjudged() {
  return new Set(state.status?.unjudged.map(({ rule }) => rule)).size;
}

/** @param {Incident[]} found */
function filters(found) {
  const counts = countByClass(found);
  const tiles = /** @type {const} */ (["critical", "warning", "info", "silenced"]).map((name) => {
    const isChosen = parameter("show") === name;
    return h(
      `button.tile.${counts[name] ? name : "unknown"}`,
      { "aria-pressed": `${isChosen}`, onclick: () => refine({ show: isChosen ? null : name }) },
      h("span.tile-count", {}, counts[name] || isCurrent() ? number(counts[name]) : "–"),
      " ",
      h("span.tile-name", {}, icon(name), labelOf(name)),
    );
  });
  return h("div.tiles", { role: "group", "aria-label": "Show only" }, tiles);
}

/**
 * @param {Incident[]} found
 * @param {(finding: Finding) => boolean} matches
 */
function list(found, matches) {
  const show = parameter("show");
  const matching = found.filter((it) => !show || classOf(it) === show);
  const [page, pager] = paged(matching);
  const rows = withUnfolded(page).map((incident) => {
    const { id } = incident.lead;
    const isUnfolded = unfolded.has(id);
    const toggle = () => {
      if (!unfolded.delete(id)) unfolded.set(id, incident);
      redraw();
    };
    const folded = matches(incident.lead) ? incident.folded : incident.folded.filter(matches);
    const details = isUnfolded && incidentDetails({ ...incident, folded });
    return incidentRow(incident, { isUnfolded, toggle }, details);
  });
  const content = rows.length ? h("ul.list", {}, rows) : nothingToList();
  const all = incidents().length;
  const share = `${number(matching.length)} of ${counted(all, "incident")} shown by this filter`;
  const note = matching.length < all && h("p.footnote", {}, share);
  return card("Incidents", searchBox("Search incidents"), content, note, pager);
}

/**
 * An incident that is being read stays, even if it resolves or worse ones push it off the page.
 * @param {Incident[]} page
 */
function withUnfolded(page) {
  if (unfoldedAt !== location.hash) unfolded.clear();
  unfoldedAt = location.hash;
  if (unfolded.size === 0) return page;
  for (const it of incidents()) if (unfolded.has(it.lead.id)) unfolded.set(it.lead.id, it);
  return [...new Set([...page, ...unfolded.values()])].sort(byUrgency);
}

function nothingToList() {
  if (state.findings.size > 0) {
    return empty("search", "No incident matches", h("a", { href: "#/" }, "Show them all"));
  }
  if (!isCurrent()) {
    return empty(
      "unknown",
      "Nothing can be said just now",
      "An empty list does not mean all is well.",
    );
  }
  return countUnjudged()
    ? empty("info", "No open incidents", "Trouble in what is not judged would not appear here.")
    : empty("good", "No open incidents", "New ones appear here as they open.");
}
