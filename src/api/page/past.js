// What the views that read the history share: its absence, its pages and its periods.

import { h } from "./dom.js";
import { complaint, empty } from "./parts.js";
import { addressWith, parameter } from "./route.js";
import { state } from "./state.js";
import { capitalised } from "./words.js";

/** @import { Answer } from "./api.js" */
/** @import { Child } from "./dom.js" */

/**
 * What stands in for an answer that has no body.
 * @param {Answer | null} answer
 */
export function absence(answer) {
  if (!answer) return empty("clock", "Loading…", null);
  if (answer.wantsToken) return empty("lock", "This needs the API token", "Give it above.");
  if (answer.status >= 400 && answer.status < 500) return complaint(answer.error);
  const goesOn = state.connection === "live" && "Live views go on working. ";
  const why = [sentence(answer.error), goesOn, "This page keeps trying."];
  return empty("clock", "The history is not available just now", why);
}

/**
 * Says so if what is shown may lack the latest.
 * @param {Answer | null} answer
 */
export function staleness(answer) {
  if (!answer?.body || answer.wantsToken || state.connection !== "live") return null;
  const note = answer.error
    ? ["The history is not available just now, so this is as last read. ", sentence(answer.error)]
    : isBehind() && "The history cannot be written just now, so the latest may be missing.";
  return note && h("p.footnote", {}, note);
}

export function isBehind() {
  return state.status?.impairments.includes("history_unsaved") ?? false;
}

/** @param {string | null} error */
function sentence(error) {
  return error && `${capitalised(error).replace(/\.$/, "")}. `;
}

/**
 * A cursor leads only to older rows. The browser's Back leads to the page before.
 * @param {string | null} next
 */
export function cursorPager(next) {
  const link = (/** @type {string} */ text, /** @type {string | false} */ href) =>
    href ? h("a.button", { href }, text) : h("button.button", { disabled: true }, text);
  const isFirst = !parameter("cursor");
  const links = [
    link("Newest", !isFirst && addressWith({})),
    link("Older", next !== null && addressWith({ cursor: next })),
  ];
  return (next || !isFirst) && h("nav.pager", { "aria-label": "Pages" }, links);
}

/**
 * @param {[string, string][]} periods Each one's value and label.
 * @param {string} chosen
 * @param {(value: string) => void} choose
 * @returns {Child}
 */
export function periodChoice(periods, chosen, choose) {
  const buttons = periods.map(([value, label]) =>
    h("button", { "aria-pressed": `${value === chosen}`, onclick: () => choose(value) }, label),
  );
  return h("div.choice", { role: "group", "aria-label": "Period" }, buttons);
}
