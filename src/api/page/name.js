// Who is using the page. The browser remembers it from one change to the next.

import { field } from "./parts.js";

const KEY = "nomad-watchdog name";

let name = "";

export function ownName() {
  try {
    return localStorage.getItem(KEY) ?? name;
  } catch {
    return name;
  }
}

/** @param {string} given */
export function rememberName(given = "") {
  name = given;
  try {
    localStorage.setItem(KEY, given);
  } catch {
    // Where storage is forbidden, the name lasts as long as the page.
  }
}

/** @param {Parameters<typeof field>[1]} attributes */
export function nameField(attributes) {
  return field("Your name", { initial: ownName(), ...attributes });
}
