// What surrounds every view: the navigation, and any reason to doubt what is shown.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { countByClass } from "../incidents.js";
import { badge, complaint, field, form } from "../parts.js";
import { addressOf, route } from "../route.js";
import { isCurrent, redraw, state } from "../state.js";
import { capitalised, clockTime, counted, number } from "../words.js";

/** @import { Child, Children } from "../dom.js" */
/** @import { Connection } from "../state.js" */

/** @type {Record<Connection, string>} */
const CONNECTIONS = {
  connecting: "Connecting",
  live: "Live",
  lost: "Disconnected",
  standby: "Standby",
  unavailable: "Unavailable",
  locked: "Locked",
};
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
    h("main", { tabindex: -1 }, h("div.doubts", { role: "alert" }, doubt()), tokenForm(), content),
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
    ["silences", "Silences", status?.silences.length],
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
  const age = status && `What you see is from ${clockTime(new Date(heardAt).toISOString())}. `;
  if (connection === "standby") {
    // A standby redirects the page's own address, and the browser keeps the part after the `#`.
    const go = h("button.button", { onclick: () => location.reload() }, "Go to the leader");
    return banner("Another watchdog leads now", [age, "This one is a standby."], go);
  }
  if (connection === "unavailable") {
    return banner(capitalised(state.refusal), [age, "This page keeps trying."]);
  }
  if (connection === "lost") {
    return banner("No connection to the watchdog", [age, "This page keeps trying."]);
  }
  if (connection !== "live" || !status?.blind) return null;
  const consequence = "Until it sees again, no finding opens or resolves.";
  const cause = h("span.clamped", {}, capitalised(status.blind.detail));
  return banner("The watchdog cannot see Nomad", [cause, consequence]);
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

function tokenForm() {
  const request = state.tokenRequest;
  if (!request) return null;
  const close = () => {
    state.tokenRequest = null;
    redraw();
  };
  const isForReading = state.connection === "locked";
  const keys = isForReading ? "api.read_token or api.token" : "api.token";
  const title = `${isForReading ? "This watchdog" : "This change"} needs the API token`;
  return h(
    "section.card.token",
    { "aria-label": "API token" },
    form(
      "token",
      ({ token = "" }) => {
        close();
        request.retry(token);
      },
      h(isForReading && !state.status ? "h1.row" : "h2.row", {}, icon("lock"), title),
      h("p.muted", {}, `It is the value of ${keys}, and is kept until you close this tab.`),
      // Nothing else can go into a header.
      field("Token", {
        id: "token",
        name: "token",
        type: "password",
        required: true,
        pattern: "[ -~]+",
      }),
      complaint(request.complaint || null),
      h(
        "div.row",
        {},
        h("button.button.primary", {}, "Continue"),
        !isForReading && h("button.button", { type: "button", onclick: close }, "Cancel"),
      ),
    ),
  );
}
