// Who has taken an incident on, and the way to do so or to take it back.

import { Change } from "../change.js";
import { h } from "../dom.js";
import { icon } from "../icons.js";
import { incidentWith } from "../incidents.js";
import { nameField, ownName, rememberName } from "../name.js";
import { ago, badge, changeButton, complaint, field, form, submitButton } from "../parts.js";
import { now, redraw, state } from "../state.js";
import { titleOf } from "../words.js";

/** @import { Acknowledged, Acknowledgement, Finding } from "../types.js" */

/** @type {Map<string, {change: Change, isOpen: boolean}>} By finding, for those of this view. */
const controls = new Map();

addEventListener("hashchange", () => controls.clear());

/** @param {Acknowledged} finding */
export function acknowledgedBadge({ acknowledged_by: by }) {
  return by && badge("info", h("span.cut", { title: by }, `Acknowledged by ${by}`), "person");
}

/** @param {Acknowledgement} acknowledgement */
export function acknowledgedText({ by, at, comment }) {
  return [
    h("span.strong", {}, `Acknowledged by ${by}`),
    at && h("span.muted", {}, " · ", ago(at)),
    comment && h("span.comment", {}, comment),
  ];
}

/** @param {Finding} finding One that is open. It stands for the whole of its incident. */
export function acknowledgement(finding) {
  const control = controls.get(finding.id) ?? { change: new Change(), isOpen: false };
  controls.set(finding.id, control);
  const { change } = control;
  const path = `incidents/${encodeURIComponent(finding.id)}/ack`;
  const setOpen = (/** @type {boolean} */ isOpen) => () => {
    control.isOpen = isOpen;
    redraw();
  };
  const frame = (/** @type {import("../dom.js").Child} */ content) =>
    h("div.acknowledgement", { key: "acknowledgement", "data-group": true }, content);

  const {
    acknowledged_by: by,
    acknowledged_at: at = null,
    acknowledged_comment: comment = null,
  } = finding;
  if (by) {
    control.isOpen = false;
    const takeBack = (/** @type {Element} */ origin) =>
      change.make("DELETE", path, {
        origin,
        purpose: "take the acknowledgement back",
        body: { by: ownName() },
        onDone: () => show(finding, null, null),
      });
    // Focus goes to the words, since a second Enter on the button would undo the first.
    const words = h(
      "p.grow",
      { tabindex: -1, "data-heir": true },
      acknowledgedText({ by, at, comment }),
    );
    const row = [icon("person"), words, changeButton(change, takeBack, "Take back")];
    return frame([h("div.row.taken", { key: "taken" }, row), complaint(change.error)]);
  }
  if (!control.isOpen) {
    const attributes = { onclick: setOpen(true), "data-heir": true };
    const row = [
      h("button.button", attributes, icon("person"), "Acknowledge…"),
      h("span.muted.small", {}, "Nobody has taken this on."),
    ];
    return frame([h("div.row", { key: "free" }, row), complaint(change.error)]);
  }
  return frame(
    form(
      "acknowledge",
      ({ by = "", comment }, origin) => {
        rememberName(by);
        change.make("POST", path, {
          origin,
          purpose: `acknowledge “${titleOf(finding)}”`,
          body: { by, comment },
          onDone: () => show(finding, by, comment ?? null),
        });
      },
      h(
        "p.muted.small",
        {},
        "It tells the others that you have this, and stops reminders until it ends or gets worse.",
      ),
      h(
        "div.fields",
        {},
        nameField({ name: "by", required: true, "data-heir": !ownName() }),
        field("Why (optional)", { name: "comment", "data-heir": true }),
      ),
      complaint(change.error),
      h(
        "div.row",
        {},
        submitButton(change, "Acknowledge"),
        h("button.button", { type: "button", onclick: setOpen(false) }, "Cancel"),
      ),
    ),
  );
}

/**
 * @param {Finding} finding
 * @param {string | null} acknowledged_by
 * @param {string | null} acknowledged_comment
 */
function show(finding, acknowledged_by, acknowledged_comment) {
  const incident = incidentWith(finding);
  // The stream can have been first, and its word is the better.
  if (!incident || (incident.lead.acknowledged_by ?? null) === acknowledged_by) return;
  const acknowledged_at = acknowledged_by && new Date(now()).toISOString();
  for (const it of [incident.lead, ...incident.folded]) {
    Object.assign(it, { acknowledged_by, acknowledged_at, acknowledged_comment });
  }
  state.revision += 1;
}
