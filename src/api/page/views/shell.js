// What surrounds every view: the navigation, and any reason to doubt what is shown.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { countByClass } from "../incidents.js";
import { badge } from "../parts.js";
import { addressOf, route } from "../route.js";
import { isCurrent, state } from "../state.js";
import { capitalised, clockTime, counted, number } from "../words.js";
import { tokenPrompt } from "./token-prompt.js";

/** @import { Child, Children } from "../dom.js" */
/** @import { Connection } from "../state.js" */

/** @type {Record<Connection, string>} */
const CONNECTIONS = {
  connecting: "Connecting",
  live: "Live",
  lost: "Disconnected",
  unavailable: "Unavailable",
  locked: "Locked",
};
const COPIES_OFFERED = 2;
/** The tab under which a view without its own belongs. */
const PARENTS = new Map([
  ["finding", ""],
  ["incident", "history"],
  ["job", "jobs"],
]);

/** @param {Child} content */
export function shell(content) {
  const skip = () => document.querySelector("main")?.focus();
  const brand = h(
    "a.brand",
    { href: "#/" },
    h("img", { src: "page/icon.svg", alt: "", width: 26, height: 26 }),
    h("span.strong", {}, "nomad-watchdog"),
    h("span.cluster", {}, state.status?.cluster),
  );
  const connection = h("div.connection", { role: "status" }, connectionBadge());
  return [
    h(
      "header.top",
      {},
      h("button.button.skip", { onclick: skip }, "Skip to content"),
      h("div.top-row", {}, brand, state.status && tabs(), connection),
    ),
    h(
      "main",
      { tabindex: -1 },
      h("div.doubts", { role: "alert" }, doubt()),
      tokenPrompt(),
      content,
    ),
  ];
}

export function tabTitle() {
  const { critical, warning } = countByClass();
  const count = critical + warning;
  const news = isCurrent() ? count > 0 && counted(count, "incident") : connectionWord();
  return [news, state.status?.cluster, "nomad-watchdog"].filter(Boolean).join(" · ");
}

function connectionWord() {
  return state.connection === "live" && !isCurrent() ? "Blind" : CONNECTIONS[state.connection];
}

function connectionBadge() {
  const isWaiting = state.connection === "connecting" || state.connection === "locked";
  return badge(isCurrent() ? "good" : isWaiting ? "unknown" : "critical", connectionWord());
}

function tabs() {
  const { view } = route();
  const { critical, warning, info } = countByClass();
  const { status } = state;
  /** @type {[string, string, number?][]} */
  const all = [
    ["", "Incidents", critical + warning + info],
    ["history", "History"],
    ["report", "Report"],
    ["rollouts", "Rollouts", status?.rollouts_total],
    ["jobs", "Jobs"],
    ["silences", "Silences", status?.silences.filter((it) => it.state !== "pending").length],
    ["remediation", "Remediation"],
    ["health", "Health"],
  ];
  const links = all.map(([name, label, count]) =>
    h(
      "a",
      { href: addressOf(name), "aria-current": name === (PARENTS.get(view) ?? view) && "page" },
      label,
      count ? [" ", h("span.count", {}, number(count))] : null,
    ),
  );
  return h("nav.tabs", { "aria-label": "Views" }, links);
}

function doubt() {
  const { connection, status, heardAt } = state;
  const heard = clockTime(new Date(heardAt).toISOString());
  const age = status && `What you see is out of date: it is from ${heard}. `;
  if (connection === "locked") return status && banner("The watchdog wants a token", [age]);
  if (connection === "unavailable") {
    return banner(capitalised(state.refusal), [age, "This page keeps trying."]);
  }
  if (connection === "lost") {
    return banner("No connection to the watchdog", [age, "This page keeps trying."], otherCopies());
  }
  if (connection !== "live" || !status?.blind) return null;
  const consequence = "Until it can see Nomad again, no alert opens or resolves.";
  const cause = h("span.clamped", {}, capitalised(status.blind.detail));
  return banner("The watchdog cannot see Nomad", [cause, consequence]);
}

/** For when the copy that served the page is gone for good. */
function otherCopies() {
  const others = (state.status?.standbys ?? [])
    .filter((url) => /^https?:\/\//i.test(url))
    .map((url) => new URL(`${url.replace(/\/$/, "")}/${location.hash}`))
    .filter(({ origin, pathname }) => origin + pathname !== location.origin + location.pathname);
  return others
    .slice(0, COPIES_OFFERED)
    .map(({ href, host }) => h("a.button", { href, rel: "noreferrer" }, `Try ${host}`));
}

/**
 * @param {string} title
 * @param {Children} text
 * @param {Child} [action]
 */
function banner(title, text, action) {
  const words = h("div.grow", {}, h("p.strong", {}, title), h("p", {}, text));
  return h("div.banner.critical", {}, icon("critical"), words, action);
}
