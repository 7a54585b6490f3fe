// What several views are made of.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { addressOf, addressWith, parameter, refine } from "./route.js";
import { now, state } from "./state.js";
import { capitalised, dateAndTime, fullDate, number, span } from "./words.js";

/** @import { Change } from "./change.js" */
/** @import { Child, Children } from "./dom.js" */
/** @import { Icon } from "./icons.js" */
/** @import { Place } from "./types.js" */
/** @typedef {"critical" | "warning" | "info" | "good" | "silenced" | "unknown"} Tone */

const PAGE_SIZE = 50;

/**
 * @param {Child} title
 * @param {Child} subtitle
 * @param {Children} actions
 */
export function heading(title, subtitle, ...actions) {
  return h(
    "div.heading",
    {},
    h("div", {}, h("h1", { tabindex: -1 }, title), h("p.muted", {}, subtitle)),
    actions.length > 0 && h("div.row", {}, actions),
  );
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Children} content
 */
export function card(title, aside, ...content) {
  const header = h("div.card-header", {}, h("h2", {}, title), aside);
  return h("section.card", { "aria-label": title }, header, content);
}

/**
 * @param {Children} main
 * @param {Children} side
 */
export function columns(main, side) {
  return h("div.columns", {}, h("div.stack", {}, main), h("div.stack", {}, side));
}

/**
 * @param {Tone} tone
 * @param {Child} text
 * @param {Icon} shape
 */
export function badge(tone, text, shape = tone) {
  return h(`span.badge.${tone}`, {}, icon(shape), text);
}

/**
 * @param {Icon} shape
 * @param {string} title
 * @param {Child} explanation
 */
export function empty(shape, title, explanation) {
  const text = [h("p.strong", {}, title), h("p.muted", {}, explanation)];
  return h(`div.empty.${shape === "good" ? "good" : "unknown"}`, {}, icon(shape), text);
}

/** @param {[string, Child][]} pairs Those without a value are left out. */
export function facts(pairs) {
  const row = (/** @type {[string, Child]} */ [name, value]) =>
    h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl.facts", {}, pairs.filter(([, value]) => value).map(row));
}

/**
 * @param {string} time
 * @param {string} text
 */
export function moment(time, text) {
  return h("time", { datetime: time, title: fullDate(time) }, text);
}

/** @param {string} time */
export function dated(time) {
  return moment(time, dateAndTime(time));
}

/** @param {string | null} time */
export function ago(time) {
  if (!time) return "never";
  const age = now() - Date.parse(time);
  return moment(time, age < 1000 ? "just now" : `${span(age)} ago`);
}

/** @param {string} time */
export function ahead(time) {
  return moment(time, `in ${span(Date.parse(time) - now())}`);
}

/**
 * A job, or else a node, as a link to its page.
 * @param {Place} place
 * @param {string} [cluster]
 */
export function placeOf({ namespace, job, node }, cluster) {
  if (!job) return node ? nodeLink(node, cluster, h("span.muted", {}, "node ")) : null;
  const name = [h("span.muted", {}, `${namespace}/`), job];
  return placeLink(addressOf("job", { namespace, job }), cluster, name);
}

/**
 * @param {string} node
 * @param {string} [cluster]
 * @param {Child} [prefix]
 */
export function nodeLink(node, cluster, prefix) {
  return placeLink(addressOf("node", { node }), cluster, [prefix, node]);
}

/**
 * A shared history also tells of other clusters, whose jobs and nodes have no page here.
 * @param {string} href
 * @param {string | undefined} cluster
 * @param {Child} name
 */
function placeLink(href, cluster, name) {
  const isHere = !cluster || cluster === state.status?.cluster;
  return isHere ? h("a.place", { href }, name) : h("span.place", {}, name);
}

/**
 * Nothing unless the address is a web page's: it can be a socket's.
 * @param {string} url
 */
export function nomadLink(url) {
  const attributes = { href: url, target: "_blank", rel: "noopener noreferrer" };
  return /^https?:\/\//i.test(url) && h("a.button", attributes, "Open in Nomad", icon("outward"));
}

/** @param {string} label */
export function searchBox(label) {
  const input = h("input", {
    type: "search",
    id: "search",
    placeholder: label,
    "aria-label": label,
    "aria-keyshortcuts": "/",
    autocomplete: "off",
    spellcheck: "false",
    value: parameter("q"),
    oninput: (event) => refine({ q: event.target.value }),
  });
  return h("div.search", { role: "search" }, icon("search"), input);
}

/**
 * The page of `items` that the address names, and links to its neighbours.
 * @template T
 * @param {T[]} items
 * @returns {[T[], Child]}
 */
export function paged(items) {
  const last = Math.max(1, Math.ceil(items.length / PAGE_SIZE));
  const page = Math.min(last, Math.max(1, parseInt(parameter("page")) || 1));
  const start = (page - 1) * PAGE_SIZE;
  const shown = items.slice(start, start + PAGE_SIZE);
  const link = (/** @type {string} */ text, /** @type {number} */ to) =>
    to < 1 || to > last
      ? h("button.button", { disabled: true }, text)
      : h("a.button", { href: addressWith({ page: `${to}` }) }, text);
  const range = `${number(start + 1)}–${number(start + shown.length)} of ${number(items.length)}`;
  const links = [link("Previous", page - 1), h("span.muted", {}, range), link("Next", page + 1)];
  return [shown, last > 1 && h("nav.pager", { "aria-label": "Pages" }, links)];
}

/**
 * @param {string} label
 * @param {Parameters<typeof h>[1]} attributes
 */
export function field(label, attributes) {
  return h("label.field", {}, label, h("input", { autocomplete: "off", ...attributes }));
}

/**
 * @param {string} label
 * @param {string} name
 * @param {string | undefined} chosen
 * @param {Record<string, string>} choices Each value's text.
 */
export function select(label, name, chosen, choices) {
  const options = Object.entries(choices).map(([value, text]) =>
    h("option", { value, selected: value === chosen }, text),
  );
  return h("label.field", {}, label, h("select", { name }, options));
}

/**
 * @param {string} key A form with another key starts afresh.
 * @param {(values: Record<string, string>, form: HTMLFormElement) => void} onSubmit Gets the
 *   fields that are filled in.
 * @param {Children} content
 */
export function form(key, onSubmit, ...content) {
  const onsubmit = (/** @type {SubmitEvent & {target: HTMLFormElement}} */ event) => {
    event.preventDefault();
    const values = [...new FormData(event.target)].map(([name, value]) => [
      name,
      `${value}`.trim(),
    ]);
    onSubmit(Object.fromEntries(values.filter(([, value]) => value)), event.target);
  };
  return h("form.form", { key, onsubmit }, content);
}

/**
 * @param {Change} change
 * @param {string} text
 * @param {Parameters<typeof h>[1]} more
 */
export function submitButton(change, text, more = {}) {
  const onclick = (/** @type {MouseEvent} */ event) => {
    if (isRepeat(event)) event.preventDefault();
  };
  return h(
    "button.button.primary",
    { onclick, "aria-busy": `${change.isUnderWay}`, ...more },
    text,
  );
}

/**
 * @param {Change} change
 * @param {((button: Element) => void) | null} act Without it the button is off, but keeps focus.
 * @param {string} text
 * @param {Parameters<typeof h>[1]} more
 */
export function changeButton(change, act, text, more = {}) {
  const onclick = (/** @type {MouseEvent & {currentTarget: Element}} */ event) => {
    if (!isRepeat(event)) act?.(event.currentTarget);
  };
  const attributes = { "aria-busy": `${change.isUnderWay}`, "aria-disabled": !act && "true" };
  return h("button.button", { type: "button", onclick, ...attributes, ...more }, text);
}

/**
 * The second half of a double click lands on whatever the first has put there.
 * @param {MouseEvent} event
 */
function isRepeat(event) {
  return event.detail > 1;
}

/** @param {string | null} error */
export function complaint(error) {
  return error && h("p.complaint", { role: "alert" }, icon("critical"), capitalised(error));
}
