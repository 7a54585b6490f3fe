// The way to a job's timeline.

import { Polled } from "../api.js";
import { h } from "../dom.js";
import { classOf, incidents } from "../incidents.js";
import { ago, badge, card, complaint, empty, heading, placeOf, searchBox } from "../parts.js";
import { parameter } from "../route.js";
import { namesOfJob } from "../search.js";
import { counted, number } from "../words.js";

/** @import { Jobs, Place } from "../types.js" */

const LIMIT = "100";
const MOST = "1000";
const polled = new Polled();

export function jobsView() {
  const [, exact] = /^\s*job:(\S*)\s*$/.exec(parameter("q")) ?? [];
  const query = { search: exact ?? parameter("q"), limit: exact ? MOST : LIMIT };
  const answer = polled.read(`jobs?${new URLSearchParams(query)}`);
  return [
    heading("Jobs", "Those with findings come first, then those that changed last"),
    card(
      "Timelines",
      searchBox("Search jobs"),
      complaint(answer?.error ?? null),
      answer
        ? answer.body && list(exact ? named(answer.body, exact) : answer.body)
        : empty("clock", "Loading…", null),
    ),
  ];
}

/**
 * @param {Jobs} found
 * @param {string} name
 */
function named(found, name) {
  const jobs = found.jobs.filter((job) => namesOfJob(job).includes(name));
  return { jobs, total: jobs.length };
}

/** @param {Place} place */
function nameOf({ namespace, job }) {
  return `${namespace}/${job}`;
}

/** @param {Jobs} found */
function list({ jobs, total }) {
  if (jobs.length === 0) {
    return parameter("q")
      ? empty("search", "No job matches", h("a", { href: "#/jobs" }, "Show them all"))
      : empty("layers", "No job is known", "Jobs appear here once the watchdog has seen them.");
  }
  const worst = new Map(
    incidents()
      .toReversed()
      .flatMap((it) => [it.lead, ...it.folded].map((finding) => [nameOf(finding), classOf(it)])),
  );
  const rows = jobs.map((job) =>
    h(
      "li.row",
      { key: nameOf(job) },
      h("span.grow", {}, placeOf(job)),
      job.findings > 0 &&
        badge(worst.get(nameOf(job)) ?? "unknown", counted(job.findings, "finding")),
      h("span.muted.small.last", {}, job.last_event_at ? ago(job.last_event_at) : "no events"),
    ),
  );
  const rest = `${number(jobs.length)} of ${number(total)} jobs. Search to find the others.`;
  return [h("ul.list.compact", {}, rows), total > jobs.length && h("p.footnote", {}, rest)];
}
