// Addresses such as `#/job?namespace=default&job=shop`. The path stays the page's own.

import { redraw } from "./state.js";

/** @typedef {Record<string, string | null | undefined>} Parameters */

export function route() {
  const [, view = "", query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { view, parameters: new URLSearchParams(query) };
}

/** @param {string} name */
export function parameter(name) {
  return route().parameters.get(name) ?? "";
}

/** @param {Parameters} parameters Empty ones are left out. */
export function queryOf(parameters) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) if (value) query.set(name, value);
  return `${`${query}` && "?"}${query}`;
}

/**
 * @param {string} view
 * @param {Parameters} parameters
 */
export function addressOf(view, parameters = {}) {
  return `#/${view}${queryOf(parameters)}`;
}

/**
 * This view with other parameters, from its first page unless they say otherwise.
 * @param {Parameters} changes
 */
export function addressWith(changes) {
  const { view, parameters } = route();
  return addressOf(view, {
    ...Object.fromEntries(parameters),
    page: null,
    cursor: null,
    ...changes,
  });
}

/**
 * Changes the address without a step in the history.
 * @param {Parameters} changes
 */
export function refine(changes) {
  history.replaceState(history.state, "", addressWith(changes));
  redraw();
}
