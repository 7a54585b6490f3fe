// Asks for the API token: for the stream or a view that is refused, or for a change that waits.

import { Polled } from "../api.js";
import { h } from "../dom.js";
import { icon } from "../icons.js";
import { complaint, field, form } from "../parts.js";
import { redraw, state } from "../state.js";
import { REFUSED, setToken, token } from "../token.js";

/** @type {{field: HTMLElement | null, waiting: unknown}} As it was last drawn. */
let shown = { field: null, waiting: null };
/** @type {Element | null} */
let cameFrom = null;
/** @type {EventTarget | null} */
let lastTypedIn = null;

addEventListener("input", ({ target }) => (lastTypedIn = target));

/** Call it once the view is described, since the view may have been refused. */
export function tokenPrompt() {
  const { waiting } = state;
  const isLocked = state.connection === "locked" || Polled.isRefused;
  if (!isLocked && !waiting) return null;
  const isForChange = waiting && !waiting.isRead;
  const keys = isForChange ? "api.token" : "api.read_token or api.token";
  const title = `${isForChange && !isLocked ? "This change" : "This watchdog"} needs the API token`;
  const cancel = () => {
    state.waiting = null;
    redraw();
  };
  return h(
    "section.card.token",
    { "aria-label": "API token" },
    form(
      "token",
      ({ token: given = "" }) => {
        state.waiting = null;
        if (isLocked) setToken(given);
        redraw();
        waiting?.retry(given);
      },
      h(state.status ? "h2.row" : "h1.row", {}, icon("lock"), title),
      waiting && h("p.clamped", {}, `The token is needed to ${waiting.purpose}.`),
      h("p.muted", {}, `It is the value of ${keys}, and is kept until you close this tab.`),
      // Nothing else can go into a header.
      field("Token", {
        id: "token",
        name: "token",
        type: "password",
        required: true,
        pattern: "[ -~]+",
      }),
      complaint(waiting ? waiting.complaint : token.text ? REFUSED : null),
      h(
        "div.row",
        {},
        h("button.button.primary", {}, "Continue"),
        waiting && h("button.button", { type: "button", onclick: cancel }, "Cancel"),
      ),
    ),
  );
}

/** Call it after each drawing. Focus goes to a new prompt, and back when that has gone. */
export function focusPrompt() {
  const [before, focused] = [shown, document.activeElement];
  shown = { field: document.getElementById("token"), waiting: state.waiting };
  if (shown.field) {
    const isAskedFor = shown.waiting && shown.waiting !== before.waiting;
    // One that comes unasked would catch the rest of a sentence.
    if (!isAskedFor && (before.field || focused === lastTypedIn)) return;
    if (focused !== shown.field) cameFrom = focused;
    shown.field.focus();
  } else if (before.field && focused === document.body && cameFrom instanceof HTMLElement) {
    cameFrom.focus();
  }
}
