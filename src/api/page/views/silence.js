// A silence in a list, with the button that ends it.

import { Change } from "../change.js";
import { h } from "../dom.js";
import { occurrence } from "../incidents.js";
import { ahead, badge, changeButton, complaint, dated, placeOf } from "../parts.js";
import { addressOf } from "../route.js";
import { state } from "../state.js";
import { counted, titleOf } from "../words.js";

/** @import { Child } from "../dom.js" */
/** @import { Silence } from "../types.js" */
/** @typedef {{silence: Silence, change: Change}} Row */

const ENDED_KEPT = 100;

/** @type {Map<string, Map<string, Row>>} What each list of this view has shown, in order. */
const lists = new Map();

addEventListener("hashchange", () => lists.clear());

/**
 * One that ends keeps its place until the view is left. If the next moved up, it would be under
 * the pointer for a second click, and the keyboard would lose its place.
 * @param {string} name Of the list.
 * @param {Silence[]} silences New ones go first, in this order.
 */
export function rowsOf(name, silences) {
  const [before, keys] = [lists.get(name) ?? new Map(), new Set(silences.map(({ id }) => id))];
  const known = new Set(state.status?.silences.map(({ id }) => id));
  /** @type {Map<string, Row>} */
  const rows = new Map();
  for (const silence of silences) {
    if (!before.has(silence.id)) rows.set(silence.id, { silence, change: new Change() });
  }
  let ended = 0;
  for (const [key, row] of before) {
    if (keys.has(key) || (!known.has(key) && (ended += 1) <= ENDED_KEPT)) rows.set(key, row);
  }
  for (const silence of silences) Object.assign(rows.get(silence.id) ?? {}, { silence });
  lists.set(name, rows);
  return Array.from(rows, ([key, row]) => ({ ...row, hasEnded: !known.has(key) }));
}

/** @param {Silence} silence */
export function isPending(silence) {
  return silence.state === "pending";
}

/**
 * @param {Row & {hasEnded: boolean}} row
 * @param {string | null} [shownIncident] The one that the list is part of.
 */
export function silenceRow({ silence, change, hasEnded }, shownIncident) {
  const { id, comment, created_by, maintenance, incident } = silence;
  const isLater = isPending(silence);
  const end = (/** @type {Element} */ origin) =>
    change.make("DELETE", `silences/${encodeURIComponent(id)}`, {
      origin,
      purpose: `end the silence “${comment}”`,
      mayBeGone: true,
      onDone: () => {
        const { status } = state;
        if (status) status.silences = status.silences.filter((it) => it.id !== id);
      },
    });
  const label = isLater ? (maintenance ? "Skip once" : "Call off") : "End now";
  const reach = `${isLater ? "matches" : "covers"} ${counted(silence.findings_total, "finding")}`;
  const about = [period(silence), ` · ${reach}`, created_by && ` · by ${created_by}`];
  return h(
    `li.silence${hasEnded ? ".ended" : ""}`,
    { key: id, "data-group": true },
    h(
      "div.grow",
      {},
      h(
        "div.row",
        {},
        h("p.strong", {}, comment),
        maintenance && badge("info", "Maintenance", "mend"),
        isLater && badge("unknown", "Scheduled", "clock"),
      ),
      (!incident || incident.id !== shownIncident) && subject(silence),
      h(
        "div.period-text.muted.small",
        {},
        // Hidden, it still keeps the row as high as it was.
        h(hasEnded ? "p.spacer" : "p", {}, about),
        hasEnded && h("p", {}, isLater ? "It will not start" : "No longer in force"),
      ),
      complaint(change.error),
    ),
    changeButton(change, hasEnded ? null : end, hasEnded ? "Ended" : label),
  );
}

/**
 * @param {Silence} silence
 * @returns {Child}
 */
function period({ state, starts_at, ends_at, until_resolved }) {
  const start = state === "pending" && ["Starts ", ahead(starts_at), ", on ", dated(starts_at)];
  const end = ends_at && (start ? ["on ", dated(ends_at)] : ahead(ends_at));
  const ending = until_resolved ? ["with the incident", end && [", at the latest ", end]] : end;
  return [start, start ? " · ends " : "Ends ", ending];
}

/** @param {Silence} silence */
function subject({ matchers, incident }) {
  const patterns = Object.entries(matchers)
    .filter(([name]) => name !== "id" || !incident)
    .map(([name, pattern]) =>
      h("code.matcher", {}, h("span.muted", {}, `${name}=`), [pattern].flat().join(" | ")),
    );
  if (!incident) return h("div.row", {}, patterns);
  const lead = state.findings.get(`${matchers.id}`) ?? occurrence(incident.id)?.lead;
  const href = addressOf("incident", { occurrence: lead?.incident_id ?? incident.id });
  const link = h("a", { href }, lead ? titleOf(lead) : incident.summary);
  return h("div.row", {}, link, lead && placeOf(lead), patterns);
}
