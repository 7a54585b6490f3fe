// Requests to the watchdog that served the page.

import { queryOf } from "./route.js";
import { redraw, state } from "./state.js";

const REFRESH_MS = 3000;
const SLOW_MS = 2000;
const TIMEOUT_MS = 20_000;
/** Two watchdogs can share an origin under different prefixes. */
const TOKEN_KEY = `nomad-watchdog token ${location.pathname}`;

/** Whoever fills in a form has written no JSON. */
const ABOUT_JSON = /^Failed to deserialize [^:]*: | at line \d+ column \d+$/g;

const REFUSED = "the watchdog refused that token";

let token = "";
try {
  token = sessionStorage.getItem(TOKEN_KEY) ?? "";
} catch {
  // Where storage is forbidden, the token lasts as long as the page.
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

/**
 * @param {(given: string) => void} retry
 * @param {string | null} complaint What was wrong with the last one
 */
export function askForToken(retry, complaint = token ? REFUSED : null) {
  state.tokenRequest = { complaint, retry };
  redraw();
  document.getElementById("token")?.focus();
}

/**
 * Follows no redirect: a standby's leads to another origin, which is not to get the token.
 * @param {string} path
 * @param {RequestInit} options
 */
export function send(path, options = {}, bearer = token) {
  const headers = new Headers();
  if (bearer) headers.set("Authorization", `Bearer ${bearer}`);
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

/**
 * @param {string} route
 * @param {import("./route.js").Parameters} parameters Empty ones are left out.
 */
export function pathOf(route, parameters) {
  return route + queryOf(parameters);
}

/**
 * Saves an answer as a file. A plain link could not bear the token.
 * @param {string} path
 * @param {string} name
 * @returns {Promise<string | null>} What went wrong.
 */
export async function download(path, name) {
  const { body, error } = await ask(path, {}, token, (response) => response.blob());
  if (error) return error;
  const href = URL.createObjectURL(body);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), TIMEOUT_MS);
  return null;
}

/** @typedef {{status: number, body: any, error: string | null, wantsToken?: boolean}} Answer */

/**
 * @param {string} path
 * @param {RequestInit} [options]
 * @param {(response: Response) => Promise<any>} read
 * @returns {Promise<Answer>}
 */
async function ask(path, options, bearer = token, read = (response) => response.json()) {
  try {
    const response = await send(path, options, bearer);
    const { status } = response;
    if (response.ok) return { status, body: await read(response), error: null };
    if (response.type === "opaqueredirect") {
      return { status, body: null, error: "this watchdog is no longer the leader" };
    }
    const problem = await response.json().catch(() => null);
    const error = problem?.error?.replace(ABOUT_JSON, "");
    const wantsToken = status === 401 || response.headers.has("WWW-Authenticate");
    return { status, body: null, error: error ?? `the answer was HTTP ${status}`, wantsToken };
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
   * @param {{body?: object, onDone?: (answer: any) => void}} options
   * @param {string} bearer Kept only if it is accepted, so that a slip does not cost the read token
   */
  async make(method, path, options = {}, bearer = token) {
    if (this.isUnderWay) return;
    [this.isUnderWay, this.error] = [true, null];
    redraw();
    const request = { method, body: JSON.stringify(options.body) };
    const { status, body, error, wantsToken } = await ask(path, request, bearer);
    this.isUnderWay = false;
    if (wantsToken) {
      // The stream is asking already, and would wait for ever if this took its place.
      if (state.connection === "locked" && state.tokenRequest) return redraw();
      const complaint = status === 401 ? REFUSED : error;
      return askForToken((given) => this.make(method, path, options, given), bearer && complaint);
    }
    if (status > 0 && status < 500) setToken(bearer);
    this.error = error;
    if (!error) options.onDone?.(body);
    redraw();
  }
}

/** What the stream does not carry. It is asked for again as long as a view draws it. */
export class Polled {
  /** How many are waiting for their first answer to a path. */
  static loading = 0;

  #refreshMs;
  #path = "";
  #sentAt = 0;
  #askedAt = 0;
  #isWaiting = false;
  /** @type {(Answer & {path: string}) | null} */
  #answer = null;

  constructor(refreshMs = REFRESH_MS) {
    this.#refreshMs = refreshMs;
  }

  /** Whether it has waited for so long that something else had better be shown. */
  get isSlow() {
    return this.#isWaiting && performance.now() - this.#sentAt > SLOW_MS;
  }

  /**
   * Null until there is one.
   * @param {string} path
   */
  answerTo(path) {
    const answer = this.read(path);
    return answer?.path === path ? answer : null;
  }

  /**
   * The latest answer, which can still be to the path before.
   * @param {string} path
   */
  read(path) {
    const pause = this.#answer?.error ? REFRESH_MS : this.#refreshMs;
    const isDue = path !== this.#path || performance.now() - this.#askedAt > pause;
    if (isDue && !this.#isWaiting && !document.hidden) this.#refresh(path);
    return this.#answer;
  }

  /** @param {string} path */
  async #refresh(path) {
    [this.#path, this.#sentAt, this.#isWaiting] = [path, performance.now(), true];
    const isFirst = Number(this.#answer?.path !== path);
    Polled.loading += isFirst;
    const answer = await ask(path);
    Polled.loading -= isFirst;
    [this.#askedAt, this.#isWaiting] = [performance.now(), false];
    const lastKnown = this.#answer?.path === path && answer.status !== 404 && this.#answer.body;
    this.#answer = { ...answer, path, body: answer.body ?? (lastKnown || null) };
    redraw();
  }
}
