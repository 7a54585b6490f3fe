// Line drawings on a grid of 24. Each state has a shape of its own, so none relies on colour.

import { h } from "./dom.js";

const RING = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0";
const BELL = "M5 17h14l-1.5-3v-4a5.5 5.5 0 0 0-11 0v4zM10 20.5h4";

const PATHS = {
  critical: "M8.2 3h7.6L21 8.2v7.6L15.8 21H8.2L3 15.8V8.2zM12 7.5v5.5M12 16.5v.01",
  warning: "M12 3.5L22 20H2zM12 10v4M12 17v.01",
  info: `${RING}M12 11v5.5M12 7.5v.01`,
  good: `${RING}M8 12.5l2.8 2.8L16 9.5`,
  unknown: `${RING}M9.5 9.5a2.5 2.5 0 1 1 3.7 2.2c-.8.5-1.2 1-1.2 1.8M12 16.8v.01`,
  bell: BELL,
  silenced: `${BELL}M3.5 3.5l17 17`,
  chevron: "M6 9.5l6 6 6-6",
  outward: "M14 4h6v6M20 4l-9 9M18 14v6H4V6h6",
  copy: "M9 9h11v11H9zM15 9V4H4v11h5",
  tick: "M5 12.5l4.5 4.5L19 7.5",
  search: "M4 10.5a6.5 6.5 0 1 0 13 0a6.5 6.5 0 1 0-13 0M15.5 15.5L20 20",
  mend: "M3 15L15 3l6 6L9 21zM8 10l6 6M10 8l6 6",
  layers: "M12 4l9 5-9 5-9-5zM3 14.5l9 5 9-5",
  tag: "M4 4h8l9 9-8 8-9-9zM8.5 8.5v.01",
  scale: "M8 20V4M4 8l4-4 4 4M16 4v16M12 16l4 4 4-4",
  stop: "M6 6h12v12H6z",
  rollout: "M4 6l6 6-6 6M13 6l6 6-6 6",
  run: "M7.5 4.5v15l12-7.5z",
  restart: "M19.5 14a7.8 7.8 0 1 1-1.5-7l2 2.2M20 4v5.2h-5.2",
  swap: "M4 8h16M16 4l4 4-4 4M20 16H4M8 12l-4 4 4 4",
  clock: `${RING}M12 7.5V12l3 2`,
  node: "M4 5h16v6H4zM4 13h16v6H4zM7.5 8v.01M7.5 16v.01",
  person: "M8 7.5a4 4 0 1 0 8 0a4 4 0 1 0-8 0M4.5 20.5a7.5 6 0 0 1 15 0",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export function icon(name) {
  const attributes = { viewBox: "0 0 24 24", "aria-hidden": "true" };
  return h("svg.icon", attributes, h("path", { d: PATHS[name] }));
}
