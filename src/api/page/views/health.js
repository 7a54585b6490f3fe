// Whether the watchdog sees Nomad and its servers, what it cannot judge, and who hears it.

import { h } from "../dom.js";
import { bySeverity, severityOf } from "../incidents.js";
import { ago, badge, card, columns, empty, facts, heading } from "../parts.js";
import { isCurrent, state } from "../state.js";
import { capitalised, counted, number, spoken } from "../words.js";
import { modeBadge } from "./remediation.js";

/** @import { Receiver, Status } from "../types.js" */

/** @param {Status} status */
export function healthView(status) {
  const { version, feed, receivers } = status;
  const none = empty("silenced", "No receiver is configured", "Findings notify nobody.");
  const numbers = facts([
    ["Last frame", ago(feed.last_frame_at)],
    ["Last listing", ago(feed.last_relist_at)],
    ["Raft index", number(feed.index)],
    ["Events read", number(feed.events)],
    ["Listings", number(feed.relists)],
    ["Reconnects", number(feed.reconnects)],
    ["Possible gaps", number(feed.gaps)],
    ["Unreadable", number(feed.malformed)],
  ]);
  return [
    heading("Health", `nomad-watchdog ${version} · ${watched(status)}`),
    columns(
      [
        unjudgedCard(status),
        card("Receivers", null, receivers.length ? h("ul.list", {}, receivers.map(row)) : none),
      ],
      [card("Feed from Nomad", feedBadge(status), numbers), serversCard(status)],
    ),
  ];
}

/** @param {Status} status */
export function healthGlance(status) {
  return card(
    "Health",
    h("a", { href: "#/health" }, "Details"),
    facts([
      ["Feed from Nomad", feedBadge(status)],
      ["Servers", serversBadge(status)],
      ["Receivers", unlessStale(receiversBadge(status.receivers))],
      ["Remediation", modeBadge(status.remediation)],
    ]),
  );
}

/**
 * Nothing while every rule has what it needs.
 * @param {Status} status
 */
export function unjudgedCard({ unjudged }) {
  const rows = unjudged.map(({ rule, detail }) =>
    h(
      "li",
      {},
      h("p.summary", {}, capitalised(detail)),
      h("p.muted.small", {}, "Rule ", h("code", {}, rule)),
    ),
  );
  return rows.length > 0 && card("Not judged", null, h("ul.list", {}, rows));
}

/** @param {Status} status */
function serversCard(status) {
  const { servers } = status;
  const content = servers
    ? facts([
        ["Healthy", number(servers.healthy)],
        ["Unhealthy", number(servers.unhealthy)],
        ["Failure tolerance", counted(servers.failure_tolerance, "server")],
      ])
    : h("p.padded.muted", {}, "The watchdog has no report of their health.");
  return card("Servers", serversBadge(status), content);
}

/** @param {Status} status */
function serversBadge({ servers }) {
  if (!isCurrent()) return badge("unknown", "Unknown");
  // The counts alone cannot tell a cluster that has lost its margin from one that never had any.
  const risks = [...state.findings.values()].filter(({ rule }) => rule === "cluster_at_risk");
  const [worst] = risks.sort(bySeverity);
  if (worst) return badge(severityOf(worst), "At risk");
  if (!servers) return badge("unknown", "Unknown");
  const { healthy, unhealthy } = servers;
  return unhealthy
    ? badge("warning", `${unhealthy} of ${healthy + unhealthy} unhealthy`)
    : badge("good", `${healthy} healthy`);
}

/** @param {Status} status */
export function watched({ counts: { jobs, allocations, nodes } }) {
  const [a, b, c] = [
    counted(jobs, "job"),
    counted(allocations, "allocation"),
    counted(nodes, "node"),
  ];
  return `${a}, ${b} and ${c}`;
}

/** @param {ReturnType<typeof badge>} verdict */
function unlessStale(verdict) {
  return state.connection === "live" ? verdict : badge("unknown", "Unknown");
}

/** @param {Status} status */
function feedBadge({ blind }) {
  return unlessStale(
    blind ? badge("critical", `Blind: ${spoken(blind.reason)}`) : badge("good", "Current"),
  );
}

/** @param {Receiver[]} receivers */
function receiversBadge(receivers) {
  const failing = receivers.filter((receiver) => receiver.is_failing).length;
  if (failing) return badge("critical", `${failing} of ${receivers.length} failing`);
  return receivers.length
    ? badge("good", "None failing")
    : badge("unknown", "None set", "silenced");
}

/** @param {Receiver} receiver */
function row(receiver) {
  const { name, owed, delivered, retried, refused, changes_dropped, is_failing } = receiver;
  const working = delivered
    ? badge("good", "Delivering")
    : badge("unknown", "Nothing sent yet", "clock");
  const verdict = unlessStale(is_failing ? badge("critical", "Failing") : working);
  const counts = Object.entries({ delivered, owed, retried, refused, changes_dropped });
  const tally = counts.map(([what, count]) =>
    h("li", {}, h("span.strong", {}, number(count)), " ", h("span.muted", {}, spoken(what))),
  );
  const error = ["Last error ", ago(receiver.last_error_at), ": ", receiver.last_error];
  return h(
    "li.receiver",
    { key: name },
    h("div.row", {}, h("h3.grow", {}, name), verdict),
    h("ul.row.tally", {}, tally),
    delivered > 0 && h("p.muted.small", {}, "Last delivered ", ago(receiver.last_delivered_at)),
    receiver.last_error && h(`p.small.${is_failing ? "alarming" : "muted"}`, {}, error),
  );
}
