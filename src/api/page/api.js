// Requests to the watchdog that served the page.

import { queryOf } from "./route.js";
import { redraw, state } from "./state.js";
import { token } from "./token.js";

const REFRESH_MS = 3000;
const SLOW_MS = 2000;
const TIMEOUT_MS = 20_000;

/** Whoever fills in a form has written no JSON. */
const ABOUT_JSON = /^Failed to deserialize [^:]*: | at line \d+ column \d+$/g;

export const REDIRECTED = "the answer was a redirect; a reload of the page follows it";

/**
 * Follows no redirect: wherever it leads is not to get the token.
 * @param {string} path
 * @param {RequestInit} options
 */
export function send(path, options = {}, bearer = token.text) {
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

/** @typedef {{status: number, body: any, error: string | null, wantsToken?: boolean}} Answer */

/**
 * @param {string} path
 * @param {RequestInit} [options]
 * @param {(response: Response) => Promise<any>} read
 * @returns {Promise<Answer>}
 */
export async function ask(
  path,
  options,
  bearer = token.text,
  read = (response) => response.json(),
) {
  try {
    const response = await send(path, options, bearer);
    const { status } = response;
    if (response.ok) return { status, body: await read(response), error: null };
    if (response.type === "opaqueredirect") return { status, body: null, error: REDIRECTED };
    const problem = await response.json().catch(() => null);
    const error = problem?.error?.replace(ABOUT_JSON, "");
    const wantsToken = status === 401 || response.headers.has("WWW-Authenticate");
    const why =
      status === 401 ? "this needs the API token" : (error ?? `the answer was HTTP ${status}`);
    return { status, body: null, error: why, wantsToken };
  } catch {
    return { status: 0, body: null, error: "the watchdog did not answer" };
  }
}

function circumstances() {
  return `${token.revision} ${state.connections}`;
}

/** What the stream does not carry. It is asked for again as long as a view draws it. */
export class Polled {
  /** How many are waiting for their first answer to a path. */
  static loading = 0;
  /** Whether one that the view has read, in this drawing, wants a token. */
  static isRefused = false;

  #refreshMs;
  #path = "";
  #sentAt = 0;
  #askedAt = 0;
  #readAt = 0;
  #askedUnder = "";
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
    // A new token, a new connection or a later visit may each find the cause of an error gone.
    const isBack = performance.now() - this.#readAt > REFRESH_MS;
    const isOutdated = this.#answer?.error && (isBack || this.#askedUnder !== circumstances());
    if (this.#answer && isOutdated) {
      this.#answer = this.#answer.body && { ...this.#answer, error: null, wantsToken: false };
      this.#askedAt = -Infinity;
    }
    this.#readAt = performance.now();
    if (this.#answer?.wantsToken && this.#answer.path === path) Polled.isRefused = true;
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
    const askedUnder = circumstances();
    const answer = await ask(path);
    this.#askedUnder = askedUnder;
    Polled.loading -= isFirst;
    [this.#askedAt, this.#isWaiting] = [performance.now(), false];
    const lastKnown = this.#answer?.path === path && answer.status !== 404 && this.#answer.body;
    this.#answer = { ...answer, path, body: answer.body ?? (lastKnown || null) };
    redraw();
  }
}
