// One node: how it stands, and what happened on it.

import { Polled, pathOf } from "../api.js";
import { h } from "../dom.js";
import { badge, card, columns, complaint, empty, facts, heading, nomadLink } from "../parts.js";
import { absence } from "../past.js";
import { addressOf, parameter } from "../route.js";
import { isCurrent, state } from "../state.js";
import { labelOf, number } from "../words.js";
import { pastGlance } from "./history.js";
import { openFindings } from "./open-findings.js";
import { timeline } from "./timeline.js";

/** @import { Tone } from "../parts.js" */
/** @import { Node, Status } from "../types.js" */

/** @type {Record<string, Tone>} */
const TONES = { ready: "good", disconnected: "warning", down: "critical" };

const [polled, polledIncidents] = [new Polled(), new Polled()];

/** @param {Status} status */
export function nodeView({ cluster }) {
  const name = parameter("node");
  const answer = name ? polled.answerTo(pathOf("node", { node: name })) : null;
  const node = /** @type {Node | undefined} */ (answer?.body);
  const title = h("span.clamped", {}, h("span.muted", {}, "node "), node?.node ?? name);
  if (!node) {
    const isUnknown = !name || answer?.status === 404;
    const notice = isUnknown && empty("unknown", "The watchdog knows no such node", null);
    return [heading(title, null), h("div.card", {}, notice || absence(answer))];
  }
  const subject = { node: node.node };
  const filter = { ...subject, cluster };
  const incidents = polledIncidents.answerTo(pathOf("incidents", { ...filter, limit: "3" }));
  const silence = h("a.button", { href: addressOf("silences", subject) }, "Silence…");
  const about = node.id
    ? [statusBadge(node), ` Client in pool ${node.pool ?? "default"}`]
    : "Known only from the history";
  return [
    heading(title, about, node.url && nomadLink(node.url), silence),
    complaint(state.connection === "live" ? (answer?.error ?? null) : null),
    columns(
      [
        openFindings(node.findings),
        pastGlance(incidents, filter, "None is on record."),
        timeline(subject, node.timeline),
      ],
      [standing(node)],
    ),
  ];
}

/** @param {Node} node */
function statusBadge({ status }) {
  return isCurrent() && status
    ? badge(TONES[status] ?? "unknown", labelOf(status))
    : badge("unknown", "Unknown");
}

/** @param {Node} node */
function standing({ id, eligible, draining, allocations }) {
  if (!id) {
    return card("State", null, h("p.padded.muted", {}, "Nomad no longer lists this node."));
  }
  return card(
    "State",
    null,
    facts([
      ["Eligible", eligible ? "yes" : "no"],
      ["Draining", draining ? "yes" : "no"],
      ["Allocations", number(allocations)],
      ["ID", h("code", { title: id }, id.slice(0, 8))],
    ]),
  );
}
