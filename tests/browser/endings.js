// How a finding ended is shown also when it changed just before, between two drawings.

import { click, incident, sees, withPage } from "./support.js";

const [url] = process.argv.slice(2);
const read = async (path) => (await fetch(`${url}/api/v1/${path}`)).json();
const [status, snapshot] = [await read("status"), await read("findings")];
const [finding] = snapshot.findings;

let events = { findings: snapshot, status };

await withPage({ origins: [url] }, async (page) => {
  await page.route("**/api/v1/events", (route) => {
    const parts = Object.entries(events).map(
      ([name, data]) => `event: ${name}\ndata: ${JSON.stringify(data)}\n\n`,
    );
    events = { status };
    return route.fulfill({ contentType: "text/event-stream", body: parts.join("") });
  });
  await page.goto(url);
  const row = incident(page, "default/shop");
  await click(row, "button", "Job degraded");
  await sees(row, "Next steps");

  events = {
    update: finding,
    finding: {
      ...finding,
      state: "resolved",
      resolution: "gone",
      resolved_at: "2030-03-04T12:00:00Z",
    },
  };
  await sees(row, "Stopped or replaced");
  await sees(row, /Ended \d Mar 2030/);
});
