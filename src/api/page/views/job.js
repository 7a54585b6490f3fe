// One job: what happened to it, and why an alert did or did not go out.

import { Polled } from "../api.js";
import { barList } from "../charts.js";
import { h } from "../dom.js";
import { ago, ahead, badge, card, columns, complaint, empty, heading } from "../parts.js";
import { facts, nomadLink } from "../parts.js";
import { absence } from "../past.js";
import { addressOf, parameter } from "../route.js";
import { isCurrent, state } from "../state.js";
import { capitalised, counted, duration, isPast, labelOf, number } from "../words.js";
import { activity } from "./activity.js";
import { openFindings } from "./open-findings.js";
import { rolloutList } from "./rollouts.js";
import { recentRuns } from "./runs.js";
import { timeline } from "./timeline.js";

/** @import { Child } from "../dom.js" */
/** @import { GroupChecks, Job, Runs, Status } from "../types.js" */

const polled = new Polled();

/**
 * @param {string} namespace
 * @param {string} job
 */
export function readJob(namespace, job) {
  const answer = polled.answerTo(`job?${new URLSearchParams({ namespace, job })}`);
  return { answer, job: /** @type {Job | null} */ (answer?.body ?? null) };
}

/** @param {Status} status */
export function jobView({ rollouts, unjudged }) {
  const [namespace, id] = [parameter("namespace") || "default", parameter("job")];
  const { job, answer } = readJob(namespace, id);
  const title = h("span.clamped", {}, h("span.muted", {}, `${namespace}/`), id);
  if (!job) {
    const others = h("a", { href: "#/jobs" }, "Go to the jobs that it knows");
    const notice =
      answer?.status === 404
        ? empty("unknown", "The watchdog knows no such job", others)
        : absence(answer);
    return [heading(title, null), h("div.card", {}, notice)];
  }
  const about = [
    job.kind && `${labelOf(job.kind)} job`,
    job.version !== null && `version ${job.version}`,
    job.exists === false
      ? "Purged from Nomad, and known only from the history"
      : job.stopped && "stopped",
  ];
  const silence = h(
    "a.button",
    { href: addressOf("silences", { namespace, job: id }) },
    "Silence…",
  );
  const active = rollouts.filter((it) => it.namespace === job.namespace && it.job === job.job);
  const dropped =
    job.timeline_dropped > 0 && ` ${counted(job.timeline_dropped, "older event")} dropped.`;
  const reach = ["Watching began ", ago(job.watched_since), ".", dropped];
  return [
    heading(
      title,
      about.filter(Boolean).join(" · "),
      job.exists !== false && nomadLink(job.url),
      silence,
    ),
    complaint(state.connection === "live" ? (answer?.error ?? null) : null),
    columns(
      [
        openFindings(job.findings),
        recentRuns(job),
        activity(job),
        timeline({ namespace: job.namespace, job: job.job }, job.timeline, reach),
      ],
      [
        active.length > 0 && card("Rollout", null, rolloutList(active, false)),
        pending(job),
        checks(job, unjudged),
        job.runs && runs(job.runs),
        job.exists !== false && restarts(job),
        job.logs && card("Logs", null, h("p.padded.muted.small", {}, capitalised(job.logs))),
      ],
    ),
  ];
}

/** @param {Job} job */
function pending(job) {
  const rows = job.pending.map(({ rule, summary, fires_at }) => {
    const due = fires_at && !isPast(fires_at) && ["Reported ", ahead(fires_at), " if it lasts"];
    const head = [h("h3.grow", {}, labelOf(rule)), h("span.muted.small", {}, due)];
    return h("li", {}, h("div.row", {}, head), h("p.summary", {}, summary));
  });
  return rows.length > 0 && card("Below its threshold", null, h("ul.list", {}, rows));
}

/**
 * @param {Job} job
 * @param {Status["unjudged"]} unjudged
 */
function checks(job, unjudged) {
  const rows = job.checks.map((counts) => {
    const { group, passing, failing, unknown } = counts;
    const total = passing + failing + unknown;
    const parts = Object.entries({ passing, failing, unknown }).filter(([, count]) => count > 0);
    const share = (/** @type {string} */ name, /** @type {number} */ count) =>
      count > 0 && h(`span.${name}`, { "--share": count / total });
    return h(
      "li.progress",
      { key: group },
      h("div.row", {}, h("span.grow.clamped", {}, group), checksBadge(counts)),
      h("div.bar", {}, share("healthy", passing), share("unhealthy", failing)),
      h("p.muted.small", {}, parts.map(([name, count]) => `${number(count)} ${name}`).join(" · ")),
    );
  });
  const doubts = job.checks.some(({ unknown }) => unknown > 0)
    ? unjudged.filter(({ rule }) => rule === "service_unhealthy")
    : [];
  const notes = doubts.map(({ detail }) => h("p.footnote", {}, capitalised(detail)));
  return rows.length > 0 && card("Health checks", null, h("ul.padded.causes", {}, rows), notes);
}

/** @param {GroupChecks} counts */
function checksBadge({ passing, failing, unknown }) {
  if (!isCurrent()) return badge("unknown", "Unknown");
  if (failing) {
    return passing + unknown ? badge("warning", "Some failing") : badge("critical", "All failing");
  }
  if (unknown) return badge("unknown", passing ? "Partly unknown" : "Unknown");
  return passing ? badge("good", "Passing") : badge("unknown", "None running", "stop");
}

/** @param {Runs} runs */
function runs({ outcomes, last_success_at, last_duration_seconds, next_launch_at }) {
  const launch =
    next_launch_at &&
    (isPast(next_launch_at) ? ["due ", ago(next_launch_at)] : ahead(next_launch_at));
  /** @type {[string, Child][]} */
  const pairs = [
    ["Last success", last_success_at ? ago(last_success_at) : "none known"],
    ["Last run took", last_duration_seconds !== null && duration(last_duration_seconds)],
    ["Next launch", launch],
  ];
  for (const [outcome, count] of Object.entries(outcomes)) {
    pairs.push([labelOf(outcome), count > 0 && number(count)]);
  }
  const hasAny = Object.values(outcomes).some((count) => count > 0);
  const note = hasAny ? "Counted since watching began." : "None has ended since watching began.";
  return card("Runs", null, facts(pairs), h("p.footnote", {}, note));
}

/** @param {Job} job */
function restarts(job) {
  const causes = Object.entries(job.restarts).filter(([, count]) => count > 0);
  causes.sort(([, a], [, b]) => b - a);
  const bars = barList(causes.map(([cause, count]) => [labelOf(cause), count]));
  const none = h("p.padded.muted", {}, "None since watching began.");
  return card("Restarts by cause", null, causes.length ? bars : none);
}
