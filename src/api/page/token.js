// The API token that this tab holds.

/** Two watchdogs can share an origin under different prefixes. */
const KEY = `nomad-watchdog token ${location.pathname}`;

export const REFUSED = "the watchdog refused that token";

export const token = {
  text: "",
  /** Rises with each one given, so that a refusal of an earlier one can be told apart. */
  revision: 0,
  onGiven: () => {},
};

try {
  token.text = sessionStorage.getItem(KEY) ?? "";
} catch {
  // Where storage is forbidden, the token lasts as long as the page.
}

/** @param {string} given */
export function setToken(given) {
  token.text = given;
  token.revision += 1;
  try {
    sessionStorage.setItem(KEY, given);
  } catch {
    // As above.
  }
  token.onGiven();
}
