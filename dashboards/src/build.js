// Writes the dashboards as JSON into the given directory, or else into `dashboards/`.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

import fleet from "./fleet.js";
import health from "./health.js";
import job from "./job.js";

const directory = process.argv[2] ?? fileURLToPath(new URL("..", import.meta.url));
for (const [name, dashboard] of Object.entries({ fleet, job, health })) {
  writeFileSync(join(directory, `${name}.json`), `${JSON.stringify(dashboard, null, 2)}\n`);
}
