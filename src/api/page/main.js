// Draws the view that the address names, whenever anything changes.

import { Polled } from "./api.js";
import { dropOutdated } from "./change.js";
import { h, patch, printable } from "./dom.js";
import { keepingFocus } from "./focus.js";
import { empty, heading } from "./parts.js";
import { route } from "./route.js";
import { arrive, restorePosition } from "./scroll.js";
import { drawWith, redraw, state } from "./state.js";
import { follow } from "./stream.js";
import { findingView } from "./views/finding.js";
import { healthView } from "./views/health.js";
import { historyView } from "./views/history.js";
import { jobView } from "./views/job.js";
import { jobsView } from "./views/jobs.js";
import { nodeView } from "./views/node.js";
import { occurrenceView } from "./views/occurrence.js";
import { overview } from "./views/overview.js";
import { remediationView } from "./views/remediation.js";
import { reportView } from "./views/report.js";
import { rolloutsView } from "./views/rollouts.js";
import { shell, tabTitle } from "./views/shell.js";
import { silencesView } from "./views/silences.js";
import { focusPrompt } from "./views/token-prompt.js";

/** @import { Child } from "./dom.js" */
/** @import { Status } from "./types.js" */

/** @type {Map<string, (status: Status) => Child>} */
const VIEWS = new Map(
  Object.entries({
    "": overview,
    finding: findingView,
    incident: occurrenceView,
    history: historyView,
    report: reportView,
    rollouts: rolloutsView,
    jobs: jobsView,
    job: jobView,
    node: nodeView,
    silences: silencesView,
    remediation: remediationView,
    health: healthView,
  }),
);

function notFound() {
  return heading("No such page", h("a", { href: "#/" }, "Go to the incidents"));
}

function content() {
  const { view } = route();
  if (state.status)
    return h("div.stack", { key: view }, (VIEWS.get(view) ?? notFound)(state.status));
  return state.connection === "connecting" && empty("clock", "Connecting…", null);
}

drawWith(() => {
  document.title = printable(tabTitle());
  const page = /** @type {Element} */ (document.getElementById("page"));
  do {
    Polled.isRefused = false;
    keepingFocus(() => patch(page, shell(content())));
  } while (dropOutdated());
  focusPrompt();
  restorePosition(Polled.loading === 0);
});

addEventListener("hashchange", () => {
  const isReturn = arrive();
  redraw();
  // A form that the address has filled in can be far down on a phone.
  const start = document.querySelector("#token, input[data-start]") ?? document.querySelector("h1");
  if (start instanceof HTMLElement) start.focus({ preventScroll: isReturn });
});

addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key !== "/" || !search || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  search.focus();
});

// Ages and deadlines move on without any event.
setInterval(() => document.hidden || redraw(), 1000);
redraw();
follow();
