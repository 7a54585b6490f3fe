// What the page knows. Whoever changes it calls `redraw` or `redrawSoon`.

/** @import { Finding, Status } from "./types.js" */
/** @typedef {Partial<Pick<Finding, "resolution" | "resolved_at">>} Ending */
/** @typedef {"connecting" | "live" | "lost" | "unavailable" | "locked"} Connection */
/**
 * @typedef {object} Waiting
 * @property {Element} origin
 * @property {string} purpose
 * @property {boolean} isRead
 * @property {string | null} complaint What was wrong with the last token
 * @property {(token: string) => void} retry
 */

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
  /** Rises each time that the stream is live again. */
  connections: 0,
  /** The latest thing that the user asked for, while it waits for the token. */
  waiting: /** @type {Waiting | null} */ (null),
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
