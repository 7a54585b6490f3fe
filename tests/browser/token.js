// The token for reads, behind a proxy that adds a prefix; then the token for a change alone.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";

import { click, incident, inspect, sees, withPage } from "./support.js";

const [protectedUrl, openUrl, token] = process.argv.slice(2);
const PREFIX = "/tools/watchdog";

const proxy = createServer((asked, answer) => {
  const { url, method, headers } = asked;
  const onward = request(protectedUrl + url.slice(PREFIX.length), { method, headers }, (reply) =>
    reply.pipe(answer.writeHead(reply.statusCode, reply.headers)),
  );
  asked.pipe(onward.on("error", () => answer.destroy()));
  answer.on("close", () => onward.destroy());
});
await once(proxy.listen(0, "127.0.0.1"), "listening");
const url = `http://127.0.0.1:${proxy.address().port}${PREFIX}`;

await withPage({ origins: [url, openUrl], expected: /status of 401/ }, async (page) => {
  page.on("request", (sent) => assert(!sent.url().includes(token)));
  const give = async (text) => {
    await page.getByLabel("Token", { exact: true }).fill(text);
    await page.keyboard.press("Enter");
  };
  const silence = async () => {
    await page.getByLabel("Why").fill("moving");
    await click(page, "button", "Add silence");
  };

  await page.goto(`${url}/#/job?job=shop`);
  await sees(page, "This watchdog needs the API token");
  await give("wrong");
  await sees(page, "The watchdog refused that token");
  await inspect(page, "token");
  await give(token);
  await sees(page, "Job degraded");
  await click(page, "link", "Incidents");
  await sees(incident(page, "Deployment stalled"), "1 more finding");
  assert.equal(await page.locator(".incident").count(), 1);
  await click(page, "button", "Deployment stalled");
  await sees(page.locator(".members"), "Job degraded: none running");
  await inspect(page, "folded");
  await page.goBack();
  await page.reload();
  await click(page, "link", "Silence…");
  await silence();
  await sees(page, "covers 2 findings");

  await page.goto(`${openUrl}/#/silences?job=shop`);
  await silence();
  await sees(page, "This change needs the API token");
  await give(token);
  await sees(page, "covers 2 findings");
});
proxy.close();
