// Active deployments, each group with its progress and deadline.

import { h } from "../dom.js";
import { severityOf } from "../incidents.js";
import { ago, ahead, badge, card, empty, heading, nomadLink, paged, placeOf } from "../parts.js";
import { addressOf } from "../route.js";
import { isCurrent, state } from "../state.js";
import { counted, isPast, labelOf, number, spoken } from "../words.js";

/** @import { Rollout, RolloutGroup, Status } from "../types.js" */

const AT_A_GLANCE = 3;
const GROUPS_SHOWN = 10;

/** @param {Status} status */
export function rolloutsView({ rollouts, rollouts_total }) {
  const [page, pager] = paged(rollouts);
  const order = rollouts_total > rollouts.length ? `the oldest ${rollouts.length}` : "oldest first";
  return [
    heading("Rollouts", `${counted(rollouts_total, "active deployment")}, ${order}`),
    card("In progress", null, page.length ? rolloutList(page, true) : noRollouts(), pager),
  ];
}

/** @param {Status} status */
export function rolloutsGlance({ rollouts, rollouts_total }) {
  const more = rollouts_total > AT_A_GLANCE ? `All ${number(rollouts_total)}` : "Details";
  const all = h("a", { href: "#/rollouts" }, more);
  return rollouts.length
    ? card("Rollouts", all, rolloutList(rollouts.slice(0, AT_A_GLANCE), false))
    : card("Rollouts", null, noRollouts());
}

function noRollouts() {
  return empty(
    "rollout",
    isCurrent() ? "Nothing is rolling out" : "Rollouts are unknown just now",
    null,
  );
}

/**
 * @param {Rollout[]} rollouts
 * @param {boolean} isInFull
 */
export function rolloutList(rollouts, isInFull) {
  const stalls = [...state.findings.values()].filter(({ rule }) => rule === "deployment_stalled");
  const rows = rollouts.map((rollout) => {
    const { id, namespace, job, job_version, status, groups } = rollout;
    const stall = stalls.find((it) => it.job === job && it.namespace === namespace);
    const mark = stall
      ? h(
          "a.plain",
          { href: addressOf("finding", { id: stall.id }) },
          badge(severityOf(stall), isInFull ? `Stalled: ${spoken(stall.reason)}` : "Stalled"),
        )
      : badge("unknown", labelOf(status), status === "running" ? "rollout" : "clock");
    const name = [placeOf(rollout), h("span.muted.version", {}, `v${job_version}`)];
    const times = ["Began ", ago(rollout.started_at), " · last moved ", ago(rollout.moved_at)];
    const more = groups.length - GROUPS_SHOWN;
    return h(
      "li.rollout",
      { key: id },
      h("div.row", {}, name, mark),
      groups.slice(0, GROUPS_SHOWN).map(progress),
      more > 0 && h("p.muted.small", {}, `and ${counted(more, "more group")}`),
      isInFull && h("div.row", {}, h("p.muted.small.grow", {}, times), nomadLink(rollout.url)),
    );
  });
  return h("ul.list", {}, rows);
}

/** @param {RolloutGroup} group */
function progress(group) {
  const { name, desired, placed, healthy, unhealthy } = group;
  const starting = Math.max(0, placed - healthy - unhealthy);
  // Replacements are placed too, so the parts can add up to more than is desired.
  const whole = Math.max(1, desired, healthy + unhealthy + starting);
  const segments = Object.entries({ healthy, unhealthy, starting }).map(
    ([kind, count]) => count > 0 && h(`span.${kind}`, { "--share": count / whole }),
  );
  const tally = `${number(healthy)} of ${number(desired)} healthy`;
  const canaries = group.promoted
    ? "promoted"
    : `canaries ${group.healthy_canaries} of ${group.desired_canaries}`;
  const notes = [
    unhealthy > 0 && `${number(unhealthy)} unhealthy`,
    starting > 0 && `${number(starting)} starting`,
    group.desired_canaries > 0 && canaries,
  ];
  const remarks = notes.filter(Boolean).join(" · ");
  const bar = {
    role: "progressbar",
    "aria-label": name,
    "aria-valuemax": desired,
    "aria-valuenow": Math.min(healthy, desired),
    "aria-valuetext": tally,
  };
  return h(
    "div.progress.small",
    { key: name },
    h("div.row", {}, h("span.grow.clamped", {}, name), tally),
    h("div.bar", bar, segments),
    h("div.row.muted.notes", {}, remarks && h("span", {}, remarks), deadline(group)),
  );
}

/** @param {RolloutGroup} group */
function deadline({ progress_deadline_at: at, healthy, desired }) {
  if (!at) return healthy < desired && h("span", {}, "No deadline runs");
  return isPast(at)
    ? h("span.alarming", {}, "Deadline passed ", ago(at))
    : h("span", {}, "Deadline ", ahead(at));
}
