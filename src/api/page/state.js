// What the page knows. Whoever changes it calls `redraw` or `redrawSoon`.

/** @import { Finding, Status } from "./types.js" */
/** @typedef {Partial<Pick<Finding, "resolution" | "resolved_at">>} Ending */
/** @typedef {"connecting" | "live" | "lost" | "standby" | "unavailable" | "locked"} Connection */

/** A storm of events is drawn no more often than this. */
const SETTLING_MS = 200;

export const state = {
  connection: /** @type {Connection} */ ("connecting"),
  /** Why the watchdog says that it is unavailable. */
  refusal: "",
  /** When the stream last spoke, by the watchdog's clock. */
  heardAt: 0,
  /** How far the watchdog's clock is ahead of the browser's. */
  clockLead: 0,
  status: /** @type {Status | null} */ (null),
  findings: /** @type {Map<string, Finding>} */ (new Map()),
  /** Shared by every version of a finding, since the one on the screen may not be the last. */
  endings: /** @type {WeakMap<Finding, Ending>} */ (new WeakMap()),
  /** Rises with each change to `findings`. */
  revision: 0,
  /** Set while the page asks for the API token, with what to do once it has one. */
  tokenRequest: /** @type {{complaint: string | null, retry: (token: string) => void} | null} */ (
    null
  ),
};

let draw = () => {};
let timer = 0;

/** @param {() => void} drawPage */
export function drawWith(drawPage) {
  draw = drawPage;
}

export function redraw() {
  clearTimeout(timer);
  timer = 0;
  draw();
}

export function redrawSoon() {
  timer ||= setTimeout(redraw, SETTLING_MS);
}

export function now() {
  return Date.now() + state.clockLead;
}

/** Whether the absence of findings means anything. */
export function isCurrent() {
  return state.connection === "live" && state.status?.blind === null;
}
