// What the user asks for with a button or a form, and how the last attempt at it went.

import { ask } from "./api.js";
import { redraw, state } from "./state.js";
import { REFUSED, setToken, token } from "./token.js";

/**
 * @typedef {object} Options
 * @property {Element} origin The form or button. An error, or a wait for the token, ends with it.
 * @property {string} purpose It follows "The token is needed to".
 * @property {object} [body]
 * @property {boolean} [mayBeGone] A 404 means that somebody else has done it.
 * @property {(response: Response) => Promise<any>} [read]
 * @property {(answer: any) => void} [onDone] Puts the answer on show, ahead of the stream.
 */

const UNSAVED = 507;

/** @type {Map<Change, {text: string, origin: Element, holds: () => boolean}>} */
const failures = new Map();

export class Change {
  isUnderWay = false;
  /** Given for this change. It is kept only if accepted, so a slip does not cost the read token. */
  #offered = "";

  get error() {
    return failures.get(this)?.text ?? null;
  }

  /**
   * @param {"GET" | "POST" | "DELETE"} method
   * @param {string} path
   * @param {Options} options
   */
  async make(method, path, options) {
    if (this.isUnderWay) return;
    const { origin, purpose } = options;
    const [offered, group] = [this.#offered, origin.closest("[data-group]")];
    const bearer = offered || token.text;
    [this.isUnderWay, this.#offered, state.waiting] = [true, "", null];
    failures.delete(this);
    redraw();
    const request = { method, body: JSON.stringify(options.body) };
    const { status, body, error, wantsToken } = await ask(path, request, bearer, options.read);
    this.isUnderWay = false;
    if (wantsToken) {
      const retry = (/** @type {string} */ given) => {
        this.#offered = given;
        // The form may have been edited meanwhile.
        if (origin instanceof HTMLFormElement) origin.requestSubmit();
        else this.make(method, path, options);
      };
      const complaint = bearer ? (status === 401 ? REFUSED : error) : null;
      state.waiting = { origin, purpose, isRead: method === "GET", complaint, retry };
      return redraw();
    }
    const isPassing = status === 0 || (status >= 500 && status !== UNSAVED);
    // Else the token would have to be typed again for each attempt.
    if (isPassing) this.#offered = offered;
    else if (offered) setToken(offered);
    if (!error || (status === 404 && options.mayBeGone)) {
      options.onDone?.(body);
    } else {
      const { connections } = state;
      failures.set(this, {
        text: error,
        // A change that is in force replaces the control that made it.
        origin: (status === UNSAVED && group) || origin,
        holds: () => !isPassing || state.connections === connections,
      });
    }
    redraw();
  }
}

/** @param {Element} control */
function isOnOffer(control) {
  return control.isConnected && control.getAttribute("aria-disabled") !== "true";
}

/** Call it after each drawing. Returns whether anything that was drawn has lost its cause. */
export function dropOutdated() {
  const count = failures.size;
  for (const [change, { origin, holds }] of failures) {
    if (!isOnOffer(origin) || !holds()) failures.delete(change);
  }
  const isAbandoned = state.waiting !== null && !isOnOffer(state.waiting.origin);
  if (isAbandoned) state.waiting = null;
  return isAbandoned || failures.size < count;
}

addEventListener("input", ({ target }) => {
  for (const [change, { origin }] of failures) {
    if (!(target instanceof Node && origin.contains(target))) continue;
    failures.delete(change);
    redraw();
  }
});
