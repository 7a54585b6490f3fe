// One job: what happened to it, and why an alert did or did not go out.

import { Polled } from "../api.js";
import { h } from "../dom.js";
import { icon } from "../icons.js";
import { ago, ahead, badge, card, columns, complaint, empty, heading } from "../parts.js";
import { facts, moment, nomadLink, paged } from "../parts.js";
import { addressOf, parameter } from "../route.js";
import { isCurrent, state } from "../state.js";
import {
  capitalised,
  clockTime,
  counted,
  duration,
  isPast,
  labelOf,
  number,
  spoken,
} from "../words.js";
import { findingRow } from "./incident.js";
import { rolloutList } from "./rollouts.js";

/** @import { Child } from "../dom.js" */
/** @import { Icon } from "../icons.js" */
/** @import { Tone } from "../parts.js" */
/** @import { GroupChecks, Job, Notification, Runs, Status, TimelineEntry } from "../types.js" */

const FINDINGS_SHOWN = 50;

/** @type {Record<string, Icon>} */
const SHAPES = {
  version: "tag",
  scale: "scale",
  stop: "stop",
  deployment: "rollout",
  run: "run",
  restart: "restart",
  replacement: "swap",
  finding: "warning",
  notification: "bell",
  remediation: "mend",
};
/** @type {Record<string, [Tone, Icon]>} */
const OUTCOMES = {
  sent: ["good", "bell"],
  waiting: ["info", "clock"],
  failing: ["critical", "critical"],
  refused: ["critical", "critical"],
  folded: ["unknown", "layers"],
  digested: ["unknown", "layers"],
  routed_nowhere: ["warning", "silenced"],
};
const ENDS_WELL = new Set(["successful", "succeeded", "resolved", "helped", "sent"]);
const HARMLESS = new Set(["operator", "job_update", "drain", "below_threshold", "stopped"]);

const polled = new Polled();

/**
 * @param {string} namespace
 * @param {string} job
 * @returns {{job: Job | null, status?: number, error?: string | null}}
 */
export function readJob(namespace, job) {
  const path = `job?${new URLSearchParams({ namespace, job })}`;
  const answer = polled.read(path);
  return answer?.path === path ? { ...answer, job: answer.body } : { job: null };
}

/** @param {Status} status */
export function jobView({ rollouts, unjudged }) {
  const [namespace, id] = [parameter("namespace") || "default", parameter("job")];
  const { job, status, error = null } = readJob(namespace, id);
  const title = h("span.clamped", {}, h("span.muted", {}, `${namespace}/`), id);
  if (!job) {
    const others = h("a", { href: "#/jobs" }, "Go to the jobs that it knows");
    const notice =
      status === 404
        ? empty("unknown", "The watchdog knows no such job", others)
        : complaint(error) || empty("clock", "Loading…", null);
    return [heading(title, null), h("div.card", {}, notice)];
  }
  const about = [
    job.kind && `${labelOf(job.kind)} job`,
    job.version !== null && `version ${job.version}`,
    job.stopped && "stopped",
  ];
  const silence = h(
    "a.button",
    { href: addressOf("silences", { namespace, job: id }) },
    "Silence…",
  );
  const active = rollouts.filter((it) => it.namespace === job.namespace && it.job === job.job);
  return [
    heading(title, about.filter(Boolean).join(" · "), nomadLink(job.url), silence),
    complaint(state.connection === "live" ? error : null),
    columns(
      [findings(job), timeline(job)],
      [
        active.length > 0 && card("Rollout", null, rolloutList(active, false)),
        pending(job),
        checks(job, unjudged),
        job.runs && runs(job.runs),
        restarts(job),
      ],
    ),
  ];
}

/** @param {Job} job */
function findings(job) {
  // The stream is ahead of what was polled.
  const rows = job.findings.slice(0, FINDINGS_SHOWN).flatMap(({ finding, notifications }) => {
    const latest = state.findings.get(finding.id);
    return latest ? findingRow(latest, notificationsOf(notifications)) : [];
  });
  const more = job.findings.length - FINDINGS_SHOWN;
  const none = h("p.padded.muted", {}, isCurrent() ? "None is open." : "Unknown just now.");
  return card(
    "Findings",
    null,
    rows.length ? h("ul.list", {}, rows) : none,
    more > 0 && h("p.footnote", {}, `And ${number(more)} more.`),
  );
}

/** @param {Notification[]} notifications */
export function notificationsOf(notifications) {
  const line = (/** @type {Notification} */ { outcome, summary }) => {
    const [tone, shape] = OUTCOMES[outcome] ?? ["unknown", "silenced"];
    return h("li", {}, badge(tone, labelOf(outcome), shape), h("p.grow", {}, summary));
  };
  return h("ul.notifications.small", {}, notifications.map(line));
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
  return card("Runs", null, facts(pairs.filter(([, value]) => value)), h("p.footnote", {}, note));
}

/** @param {Job} job */
function timeline(job) {
  const [entries, pager] = paged(job.timeline.toReversed());
  const dropped =
    job.timeline_dropped > 0 && ` ${counted(job.timeline_dropped, "older event")} dropped.`;
  // Several can share an instant and a kind.
  const seen = new Map();
  const rows = entries.map((entry) => {
    const key = `${entry.at} ${entry.kind} ${entry.cause}`;
    seen.set(key, (seen.get(key) ?? 0) + 1);
    return timelineEntry(entry, `${key} ${seen.get(key)}`);
  });
  return card(
    "Timeline",
    h("span.muted.small", {}, "Newest first"),
    rows.length
      ? h("ol.timeline", {}, rows)
      : empty(
          "clock",
          "Nothing has happened yet",
          "Versions, scales, runs and restarts appear here.",
        ),
    pager,
    h("p.footnote", {}, "Watching began ", ago(job.watched_since), ".", dropped),
  );
}

/**
 * @param {TimelineEntry} entry
 * @param {string} key
 */
function timelineEntry(entry, key) {
  const { at, last_at, count, kind, cause, summary } = entry;
  const tone = toneOf(entry);
  const shape = kind === "finding" && tone === "good" ? "good" : (SHAPES[kind] ?? "info");
  return h(
    `li.${tone}`,
    { key },
    h("span.dot", {}, icon(shape)),
    h(
      "div.row",
      {},
      h("span.strong", {}, labelOf(kind)),
      cause && h(`span.badge.${tone}`, {}, spoken(cause)),
      count > 1 && h("span.muted.small", {}, `${number(count)} times, last `, ago(last_at)),
      h("span.age", {}, moment(at, clockTime(at)), " · ", ago(at)),
    ),
    h("p.summary", {}, summary),
  );
}

/** @param {TimelineEntry} entry */
function toneOf({ kind, cause }) {
  if (ENDS_WELL.has(cause ?? "")) return "good";
  if (cause === "failed" || cause === "failing") return "critical";
  const isTrouble = ["run", "restart", "replacement", "finding"].includes(kind);
  return isTrouble && !HARMLESS.has(cause ?? "") ? "warning" : "unknown";
}

/** @param {Job} job */
function restarts(job) {
  const causes = Object.entries(job.restarts).filter(([, count]) => count > 0);
  causes.sort(([, a], [, b]) => b - a);
  const most = causes[0]?.[1] ?? 1;
  const rows = causes.map(([cause, count]) =>
    h(
      "li.progress",
      { key: cause },
      h("div.row", {}, h("span.grow", {}, labelOf(cause)), number(count)),
      h("div.bar", {}, h("span", { "--share": count / most })),
    ),
  );
  const none = h("p.padded.muted", {}, "None since watching began.");
  return card("Restarts by cause", null, rows.length ? h("ul.padded.causes", {}, rows) : none);
}
