// The silences in force and to come, and a form for another.

import { Change } from "../change.js";
import { h } from "../dom.js";
import { nameField, rememberName } from "../name.js";
import { card, columns, complaint, empty, field, form, heading } from "../parts.js";
import { paged, placeOf, submitButton } from "../parts.js";
import { parameter, refine, route } from "../route.js";
import { redraw, state } from "../state.js";
import { counted, labelOf } from "../words.js";
import { findingLink } from "./incident.js";
import { isPending, rowsOf, silenceRow } from "./silence.js";

/** @import { AddedSilence, Silence, Status } from "../types.js" */

const COMMON_MATCHERS = ["namespace", "job", "node", "rule"];
const OTHER_MATCHERS = ["group", "task", "reason", "severity", "id"];

const adding = new Change();
/** @type {AddedSilence | null} */
let added = null;
let isUntilResolved = false;

addEventListener("hashchange", ({ oldURL, newURL }) => {
  // The form outlives a turn of the list's page.
  const [from, to] = [oldURL, newURL].map((url) => url.replace(/[?&]page=\d+/, ""));
  [added, isUntilResolved] = [null, isUntilResolved && from === to];
});

/** @param {Status} status */
export function silencesView({ silences }) {
  const rows = rowsOf("all", silences.toReversed());
  const [page, pager] = paged([
    ...rows.filter(({ silence }) => !isPending(silence)),
    ...rows
      .filter(({ silence }) => isPending(silence))
      .sort((a, b) => Date.parse(a.silence.starts_at) - Date.parse(b.silence.starts_at)),
  ]);
  const inForce = page.filter(({ silence }) => !isPending(silence));
  const toCome = page.slice(inForce.length);
  const list = (/** @type {typeof page} */ rows) =>
    rows.length > 0 &&
    h(
      "ul.list",
      {},
      rows.map((row) => silenceRow(row)),
    );
  const isQuiet = silences.every(isPending);
  const none = state.connection === "live" ? "Nothing is silenced" : "None when last seen";
  const toForm = () =>
    /** @type {HTMLElement | null} */ (document.querySelector("[data-group] input"))?.focus();
  return [
    heading(
      "Silences",
      "A silenced finding stays open and visible, but notifies nobody",
      h("button.button.narrow-only", { onclick: toForm }, "New silence…"),
    ),
    columns(
      [
        card("In force", null, list(inForce), isQuiet && empty("bell", none, null)),
        toCome.length > 0 && card("To come", null, list(toCome)),
        pager,
      ],
      [
        card(
          "New silence",
          null,
          h("div", { "data-group": true }, newSilence(), lastAdded(silences)),
        ),
      ],
    ),
  ];
}

/**
 * What the one just added matched, so that a slip in a name shows at once.
 * @param {Silence[]} silences
 */
function lastAdded(silences) {
  if (!added || !silences.some(({ id }) => id === added?.id)) {
    return h("div", { "aria-live": "polite" });
  }
  const { findings_total, jobs_total } = added.matches;
  const jobs = jobs_total !== null && `${counted(jobs_total, "job")} and `;
  const text = ["Added. It matched ", jobs, counted(findings_total, "open finding"), "."];
  const doubt = jobs_total === 0 ? "no job of that name is known now; is it right?" : null;
  return h("div.added", { "aria-live": "polite" }, h("p.strong", {}, text), complaint(doubt));
}

/**
 * @param {Record<string, string>} values
 * @param {HTMLFormElement} origin
 */
function add({ duration, start, until_resolved, comment, created_by, ...matchers }, origin) {
  const onDone = (/** @type {AddedSilence} */ answer) => {
    const silences = state.status?.silences;
    if (!silences?.some(({ id }) => id === answer.id)) silences?.push(answer);
    if (!origin.isConnected) return;
    [added, isUntilResolved] = [answer, false];
    origin.reset();
    requestAnimationFrame(() =>
      requestAnimationFrame(() =>
        document.querySelector(".added")?.scrollIntoView({ block: "nearest" }),
      ),
    );
    refine(Object.fromEntries([...COMMON_MATCHERS, ...OTHER_MATCHERS].map((it) => [it, null])));
  };
  added = null;
  rememberName(created_by);
  const times = {
    starts_at: start && new Date(start).toISOString(),
    ...(until_resolved ? { until_resolved: true } : { duration }),
  };
  const body = { matchers, ...times, comment, created_by };
  adding.make("POST", "silences", { origin, purpose: "add the silence", body, onDone });
}

/** Its matchers start as the address gives them. */
function newSilence() {
  const finding = state.findings.get(parameter("id"));
  const matcher = (/** @type {string} */ name) =>
    field(name === "id" ? "Finding ID" : labelOf(name), {
      name,
      initial: parameter(name),
    });
  const given = OTHER_MATCHERS.filter(parameter);
  const others = OTHER_MATCHERS.filter((name) => !given.includes(name));
  const { parameters } = route();
  parameters.delete("page");
  const untilResolved = h("input", {
    type: "checkbox",
    name: "until_resolved",
    onchange: (event) => {
      isUntilResolved = event.target.checked;
      redraw();
    },
  });
  const common = h("div.fields", {}, COMMON_MATCHERS.map(matcher));
  const isOnIncident = given.includes("id");
  return form(
    `${parameters}`,
    add,
    finding && h("p.row", {}, findingLink(finding), placeOf(finding)),
    !isOnIncident &&
      h(
        "p.muted.small",
        {},
        "It covers the findings that match all that you fill in, with * for any text. A job can be NAMESPACE/JOB, and a rule RULE/REASON.",
      ),
    given.map(matcher),
    !isOnIncident && common,
    h(
      "details",
      {},
      h("summary", {}, "More to match"),
      isOnIncident && common,
      h("div.fields", {}, others.map(matcher)),
    ),
    field("Why", { name: "comment", required: true, "data-start": parameters.size > 0 }),
    isOnIncident && h("label.check", {}, untilResolved, "Until the incident ends"),
    h(
      "div.fields",
      {},
      field("For how long", {
        name: "duration",
        initial: "2h",
        required: true,
        disabled: isUntilResolved,
      }),
      nameField({ name: "created_by" }),
    ),
    field("Starts, if not now (your time)", {
      name: "start",
      type: "datetime-local",
      max: "9999-12-31T00:00",
    }),
    complaint(adding.error),
    submitButton(adding, "Add silence", { "data-heir": true }),
  );
}
