// The audit trail and the kill switch.

import { Change } from "../change.js";
import { h } from "../dom.js";
import { nameField, ownName, rememberName } from "../name.js";
import {
  ago,
  badge,
  card,
  changeButton,
  complaint,
  empty,
  facts,
  field,
  form,
  heading,
} from "../parts.js";
import { paged, placeOf, submitButton } from "../parts.js";
import { state } from "../state.js";
import { labelOf, spoken } from "../words.js";

/** @import { Tone } from "../parts.js" */
/** @import { Decision, Remediation, Status } from "../types.js" */

const MODES = {
  off: "It is off: the watchdog changes nothing in the cluster",
  dry_run: "A dry run: the watchdog says what it would do, and changes nothing",
  enforce: "The watchdog mends the jobs and nodes that its configuration selects",
};
/** @type {Record<string, Tone>} */
const TONES = {
  helped: "good",
  failed: "critical",
  attempted: "info",
  dry_run: "info",
  halted: "warning",
};

const switching = new Change();

/** @param {Status} status */
export function remediationView({ remediation }) {
  const { mode, halt, trail } = remediation;
  const [page, pager] = paged(trail.toReversed());
  const none = empty(
    "mend",
    "No decisions yet",
    "Each action, dry run, refusal, halt and resume appears here.",
  );
  const list = page.length ? h("ul.list", {}, page.map(row)) : none;
  return [
    heading(
      "Remediation",
      halt ? "It is halted: nothing is done until it is resumed" : MODES[mode],
    ),
    h(
      "div.columns.side-first",
      {},
      killSwitch(remediation),
      card("Trail", h("span.muted.small", {}, "Newest first"), list, pager),
    ),
  ];
}

/** @param {Remediation} remediation */
export function modeBadge({ mode, halt }) {
  if (halt) return badge("warning", "Halted", "stop");
  return badge(mode === "off" ? "unknown" : "info", labelOf(mode), "mend");
}

/** @param {Decision} decision */
export function outcomeBadge({ outcome }, prefix = "") {
  const text = prefix ? prefix + spoken(outcome) : labelOf(outcome);
  return badge(TONES[outcome] ?? "unknown", text, outcome === "halted" ? "stop" : "mend");
}

/** @param {Decision} decision */
function row(decision) {
  const { at, finding, action, outcome, summary } = decision;
  const head = [h("h3", {}, labelOf(action)), outcomeBadge(decision), placeOf(decision)];
  return h(
    "li",
    { key: [at, finding, action, outcome].join() },
    h("div.row", {}, head, h("span.age", {}, ago(at))),
    h("p.summary", {}, summary),
  );
}

/** @param {Remediation} remediation */
function killSwitch(remediation) {
  const { mode, halt } = remediation;
  const content = halt
    ? [
        facts([
          ["Halted", ago(halt.at)],
          ["By", halt.by ?? "not given"],
          ["Why", halt.comment ?? "not given"],
          ["Mode once resumed", labelOf(mode)],
        ]),
        h(
          "div.form",
          {},
          complaint(switching.error),
          changeButton(switching, resume, "Resume remediation", { "data-heir": true }),
        ),
      ]
    : form(
        "halt",
        stop,
        h("p.muted.small", {}, "A halt stops every action, also one that is decided and not sent."),
        field("Why", { name: "comment" }),
        nameField({ name: "by" }),
        complaint(switching.error),
        submitButton(switching, "Halt remediation", { "data-heir": true }),
      );
  const position = h(
    "div.row.muted.small",
    { "aria-live": "polite" },
    halt ? modeBadge(remediation) : "Not halted",
    state.connection !== "live" && " when last seen",
  );
  return card("Kill switch", position, h("div", { "data-group": true }, content));
}

/**
 * @param {Record<string, string>} body
 * @param {Element} origin
 */
function stop(body, origin) {
  rememberName(body.by);
  switching.make("POST", "remediation/halt", { origin, purpose: "halt remediation", body, onDone });
}

/** @param {Element} origin */
function resume(origin) {
  if (!confirm("Let remediation act again?")) return;
  switching.make("DELETE", "remediation/halt", {
    origin,
    purpose: "resume remediation",
    body: { by: ownName() },
    onDone,
  });
}

/** @param {Remediation} remediation */
function onDone(remediation) {
  if (state.status) state.status.remediation = remediation;
}
