// Requests to the watchdog that served the page.

import { redraw, state } from "./state.js";

const REFRESH_MS = 3000;
const TIMEOUT_MS = 20_000;
/** Two watchdogs can share an origin under different prefixes. */
const TOKEN_KEY = `nomad-watchdog token ${location.pathname}`;

/** Whoever fills in a form has written no JSON. */
const ABOUT_JSON = /^Failed to deserialize [^:]*: | at line \d+ column \d+$/g;

let token = "";
try {
  token = sessionStorage.getItem(TOKEN_KEY) ?? "";
} catch {
  // Where storage is forbidden, the token lasts as long as the page.
}

export function hasToken() {
  return token !== "";
}

/** @param {string} given */
export function setToken(given) {
  token = given;
  try {
    sessionStorage.setItem(TOKEN_KEY, given);
  } catch {
    // As above.
  }
}

/** @param {() => void} retry */
export function askForToken(retry) {
  state.tokenRequest = { wasRefused: hasToken(), retry };
  setToken("");
  redraw();
  document.getElementById("token")?.focus();
}

/**
 * Follows no redirect: a standby's leads to another origin, which is not to get the token.
 * @param {string} path
 * @param {RequestInit} options
 */
export function send(path, options = {}) {
  const headers = new Headers();
  if (token) headers.set("Authorization", `Bearer ${token}`);
  if (options.body) headers.set("Content-Type", "application/json");
  const signal = options.signal ?? AbortSignal.timeout(TIMEOUT_MS);
  return fetch(`api/v1/${path}`, {
    ...options,
    headers,
    signal,
    redirect: "manual",
    cache: "no-store",
  });
}

/** @typedef {{status: number, body: any, error: string | null}} Answer */

/**
 * @param {string} path
 * @param {RequestInit} [options]
 * @returns {Promise<Answer>}
 */
async function ask(path, options) {
  try {
    const response = await send(path, options);
    const { status } = response;
    if (response.ok) return { status, body: await response.json(), error: null };
    if (response.type === "opaqueredirect") {
      return { status, body: null, error: "this watchdog is no longer the leader" };
    }
    const problem = await response.json().catch(() => null);
    const error = problem?.error?.replace(ABOUT_JSON, "");
    return { status, body: null, error: error ?? `the answer was HTTP ${status}` };
  } catch {
    return { status: 0, body: null, error: "the watchdog did not answer" };
  }
}

/** A change that the user can ask for, and how the last attempt at it went. */
export class Change {
  isUnderWay = false;
  /** @type {string | null} */
  error = null;

  /**
   * @param {"POST" | "DELETE"} method
   * @param {string} path
   * @param {{body?: object, onDone?: () => void}} options
   */
  async make(method, path, options = {}) {
    if (this.isUnderWay) return;
    [this.isUnderWay, this.error] = [true, null];
    redraw();
    const { status, error } = await ask(path, { method, body: JSON.stringify(options.body) });
    this.isUnderWay = false;
    if (status === 401) return askForToken(() => this.make(method, path, options));
    this.error = error;
    if (!error) options.onDone?.();
    redraw();
  }
}

/** What the stream does not carry. It is asked for again as long as a view draws it. */
export class Polled {
  #path = "";
  #askedAt = 0;
  #isWaiting = false;
  /** @type {(Answer & {path: string}) | null} */
  #answer = null;

  /**
   * The latest answer, which can still be to the path before.
   * @param {string} path
   */
  read(path) {
    const isDue = path !== this.#path || performance.now() - this.#askedAt > REFRESH_MS;
    if (isDue && !this.#isWaiting && !document.hidden) this.#refresh(path);
    return this.#answer;
  }

  /** @param {string} path */
  async #refresh(path) {
    [this.#path, this.#isWaiting] = [path, true];
    const answer = await ask(path);
    [this.#askedAt, this.#isWaiting] = [performance.now(), false];
    const lastKnown = this.#answer?.path === path && answer.status !== 404 && this.#answer.body;
    this.#answer = { ...answer, path, body: answer.body ?? (lastKnown || null) };
    redraw();
  }
}
