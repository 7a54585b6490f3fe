// The silences in force, and a form for another.

import { Change } from "../api.js";
import { h } from "../dom.js";
import { ahead, card, columns, complaint, empty, field, form, heading } from "../parts.js";
import { paged, submitButton } from "../parts.js";
import { parameter, route } from "../route.js";
import { state } from "../state.js";
import { counted, labelOf } from "../words.js";

/** @import { AddedSilence, Silence, Status } from "../types.js" */

const COMMON_MATCHERS = ["namespace", "job", "node", "rule"];
const OTHER_MATCHERS = ["group", "task", "reason", "severity", "id"];

const [adding, ending] = [new Change(), new Change()];
/** @type {AddedSilence | null} */
let added = null;

/** @param {Status} status */
export function silencesView({ silences }) {
  const [page, pager] = paged(silences.toReversed());
  /** @type {Map<string | null, number>} */
  const covered = new Map();
  for (const { silenced_by: id } of state.findings.values()) {
    covered.set(id, (covered.get(id) ?? 0) + 1);
  }
  const rows = page.map((silence) => row(silence, covered.get(silence.id) ?? 0));
  const list = rows.length ? h("ul.list", {}, rows) : empty("bell", "Nothing is silenced", null);
  const inForce = card("In force", null, complaint(ending.error), list, pager);
  return [
    heading("Silences", "A silenced finding stays open and visible, but notifies nobody"),
    columns([inForce], [card("New silence", null, lastAdded(silences), newSilence())]),
  ];
}

/**
 * @param {Silence} silence
 * @param {number} covered
 */
function row({ id, matchers, comment, created_by, ends_at }, covered) {
  const patterns = Object.entries(matchers).map(([name, pattern]) =>
    h("code.matcher", {}, h("span.muted", {}, `${name}=`), [pattern].flat().join(" | ")),
  );
  const end = () => ending.make("DELETE", `silences/${encodeURIComponent(id)}`);
  const about = [` · covers ${counted(covered, "finding")}`, created_by && ` · by ${created_by}`];
  return h(
    "li.silence",
    { key: id },
    h(
      "div.grow",
      {},
      h("p.strong", {}, comment),
      h("div.row", {}, patterns),
      h("p.muted.small", {}, "Ends ", ahead(ends_at), about),
    ),
    h("button.button", { onclick: end }, "End now"),
  );
}

/**
 * What the one just added matched, so that a slip in a name shows at once.
 * @param {Silence[]} silences
 */
function lastAdded(silences) {
  if (!added || !silences.some(({ id }) => id === added?.id)) return h("div", { hidden: true });
  const { findings_total, jobs_total } = added.matches;
  const jobs = jobs_total !== null && `${counted(jobs_total, "job")} and `;
  const text = ["Added. It matched ", jobs, counted(findings_total, "open finding"), "."];
  const doubt = jobs_total === 0 ? "no job of that name is known now; is it right?" : null;
  return h("div", { "aria-live": "polite" }, h("p.strong", {}, text), complaint(doubt));
}

/** Its matchers start as the address gives them. */
function newSilence() {
  const matcher = (/** @type {string} */ name) =>
    field(name === "id" ? "Finding ID" : labelOf(name), { name, initial: parameter(name) });
  const given = OTHER_MATCHERS.filter(parameter);
  const others = OTHER_MATCHERS.filter((name) => !given.includes(name));
  const { parameters } = route();
  parameters.delete("page");
  return form(
    `${parameters}`,
    ({ duration, comment, created_by, ...matchers }, element) => {
      const onDone = (/** @type {AddedSilence} */ answer) => {
        added = answer;
        element.reset();
        location.replace("#/silences");
      };
      added = null;
      adding.make("POST", "silences", {
        body: { matchers, duration, comment, created_by },
        onDone,
      });
    },
    h(
      "p.muted.small",
      {},
      "It covers the findings that match all that you fill in, with * for any text. A job can be NAMESPACE/JOB, and a rule RULE/REASON.",
    ),
    given.map(matcher),
    h("div.fields", {}, COMMON_MATCHERS.map(matcher)),
    h("details", {}, h("summary", {}, "More to match"), h("div.fields", {}, others.map(matcher))),
    field("Why", { name: "comment", required: true, "data-start": parameters.size > 0 }),
    h(
      "div.fields",
      {},
      field("For how long", { name: "duration", initial: "2h", required: true }),
      field("Your name", { name: "created_by" }),
    ),
    submitButton(adding, "Add silence"),
  );
}
