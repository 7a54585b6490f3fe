// Follows `/api/v1/events` with `fetch`, since `EventSource` cannot send a token.

import { REDIRECTED, send } from "./api.js";
import { now, redraw, redrawSoon, state } from "./state.js";
import { token } from "./token.js";

/** @import { Connection } from "./state.js" */
/** @import { Finding } from "./types.js" */

/** Several times the interval of the server's keep-alive comments. */
const LONGEST_SILENCE_MS = 45_000;
const SHORTEST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 5000;
const HIDDEN_PAUSE_MS = 60_000;

let hangUp = () => {};
let endPause = () => {};

export async function follow() {
  // Browsers allow six connections to a host, so hidden tabs look in now and then and hold none.
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) return hangUp();
    if (state.connection === "live") state.connection = "connecting";
    endPause();
    redraw();
  });
  addEventListener("online", () => endPause());
  token.onGiven = () => {
    if (state.connection === "locked") state.connection = "connecting";
    endPause();
  };

  for (let pause = SHORTEST_PAUSE_MS; ; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
    const { revision } = token;
    const ending = await listen();
    if (ending === "locked" && revision !== token.revision) continue;
    if (state.connection === "live") pause = SHORTEST_PAUSE_MS;
    state.connection = ending ?? state.connection;
    redraw();
    // A refused token is tried again too: copies can disagree about it while they reload.
    if (ending === "locked") pause = LONGEST_PAUSE_MS;
    await new Promise((resolve) => {
      const timer = setTimeout(resolve, document.hidden ? HIDDEN_PAUSE_MS : pause);
      endPause = () => resolve(clearTimeout(timer));
    });
  }
}

/** @returns {Promise<Connection | null>} Why it ended, or null if the page hung up. */
async function listen() {
  const abort = new AbortController();
  let hasHungUp = false;
  hangUp = () => {
    hasHungUp = true;
    abort.abort();
  };
  const expectMore = () => setTimeout(() => abort.abort(), LONGEST_SILENCE_MS);
  let timer = expectMore();
  try {
    const response = await send("events", { signal: abort.signal });
    if (response.type === "opaqueredirect") {
      state.refusal = REDIRECTED;
      return "unavailable";
    }
    if (response.status === 401) return "locked";
    // A proxy says these too, but not in JSON.
    const isOwn = response.headers.get("Content-Type") === "application/json";
    if ([403, 503].includes(response.status) && isOwn) {
      state.refusal = (await response.json()).error;
      return "unavailable";
    }
    if (!response.ok || !response.body) return "lost";

    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    const parse = eventParser(apply);
    for (let chunk; !(chunk = await reader.read()).done;) {
      clearTimeout(timer);
      timer = expectMore();
      parse(chunk.value);
      state.heardAt = now();
    }
    return "lost";
  } catch {
    return hasHungUp ? null : "lost";
  } finally {
    clearTimeout(timer);
    abort.abort();
  }
}

/**
 * @param {(name: string, data: any) => void} onEvent
 * @returns {(chunk: string) => void}
 */
function eventParser(onEvent) {
  let [unfinished, name, data] = ["", "", ""];
  return (chunk) => {
    const lines = chunk.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("event:")) name = line.slice("event:".length).trim();
      else if (line.startsWith("data:")) data += line.slice("data:".length);
      else if (line.trim() === "" && data) {
        onEvent(name, JSON.parse(data));
        name = data = "";
      }
    }
  };
}

/**
 * @param {string} name
 * @param {any} data
 */
function apply(name, data) {
  if (name === "findings") {
    state.findings.clear();
    data.findings.forEach(note);
    state.revision += 1;
  } else if (name === "finding" || name === "update") {
    note(data);
    state.revision += 1;
  } else if (name === "status") {
    state.status = data;
    state.clockLead = Date.parse(data.now) - Date.now();
    if (document.hidden) hangUp();
    if (state.connection !== "live") {
      state.connection = "live";
      state.connections += 1;
      return redraw();
    }
  }
  redrawSoon();
}

/** @param {Finding} finding */
function note(finding) {
  const ending = state.endings.get(state.findings.get(finding.id) ?? finding) ?? {};
  const { resolution, resolved_at } = finding;
  state.endings.set(finding, Object.assign(ending, { resolution, resolved_at }));
  if (finding.state === "resolved") state.findings.delete(finding.id);
  else state.findings.set(finding.id, finding);
}
