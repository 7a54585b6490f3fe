// The leader changes under three open tabs: one at each copy, and one at a load balancer.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { buffer } from "node:stream/consumers";

import { button, click, cue, inspect, region, sees, withPage } from "./support.js";

const [first, second] = process.argv.slice(2);

let turn = 0;
const balancer = createServer(async (asked, answer) => {
  const { url, method, headers } = asked;
  const body = await buffer(asked);
  const pass = ([copy, ...others]) => {
    const onward = request(copy + url, { method, headers, agent: false }, (reply) =>
      reply
        .on("error", () => answer.destroy())
        .pipe(answer.writeHead(reply.statusCode, reply.headers)),
    );
    onward.on("error", ({ code }) =>
      code === "ECONNREFUSED" && others.length ? pass(others) : answer.destroy(),
    );
    answer.on("close", () => onward.destroy());
    onward.end(body);
  };
  pass((turn += 1) % 2 ? [first, second] : [second, first]);
});
await once(balancer.listen(0, "127.0.0.1"), "listening");
const origins = [first, second, `http://127.0.0.1:${balancer.address().port}`];

await withPage({ origins, expected: /status of 503|net::ERR_/ }, async (atFirst) => {
  const context = atFirst.context();
  const tabs = [atFirst, await context.newPage(), await context.newPage()];
  const [, atSecond, balanced] = tabs;
  const strays = [];
  for (const [position, tab] of tabs.entries()) {
    tab.on("request", (it) => it.url().startsWith(origins[position]) || strays.push(it.url()));
    await tab.goto(`${origins[position]}/#/silences`);
  }
  /** A change made in one tab shows in all, so each of them is live. */
  const expectToWork = async (tab, comment, others) => {
    await sees(tab.getByRole("status"), "Live");
    await tab.getByLabel("Job", { exact: true }).fill("shop");
    await tab.getByLabel("Why").fill(comment);
    await click(tab, "button", "Add silence");
    for (const it of others) await sees(region(it, "In force"), comment);
  };
  await expectToWork(atSecond, "through the standby", tabs);

  cue("depose");
  await sees(atFirst.getByRole("alert"), "What you see is out of date");
  await sees(atFirst.getByRole("status"), "Live");
  await expectToWork(atFirst, "through the old leader", tabs);
  await expectToWork(balanced, "through the balancer", tabs);
  await atSecond.waitForFunction(
    (state) => state.status.standbys.length > 0,
    await atSecond.evaluateHandle(async () => (await import("./page/state.js")).state),
  );

  cue("kill");
  for (const tab of tabs) await sees(tab.getByRole("alert"), "What you see is out of date");
  await sees(atFirst.getByRole("alert"), `The leader at ${second} does not answer`);
  await click(atFirst, "link", "Remediation");
  await sees(region(atFirst, "Kill switch"), "Not halted when last seen");
  await button(atFirst, "Halt remediation").click();
  const refusal = region(atFirst, "Kill switch").getByRole("alert");
  await sees(refusal, "does not answer");
  await inspect(atSecond, "leader-gone");
  await sees(atFirst.getByRole("status"), "Live");
  assert.equal(await refusal.count(), 0);
  await atFirst.goBack();
  await expectToWork(balanced, "after the takeover", [atFirst, balanced]);
  assert.deepEqual(strays, []);

  await click(atSecond, "link", `Try ${new URL(first).host}`);
  await sees(region(atSecond, "In force"), "after the takeover");
  assert.equal(atSecond.url(), `${first}/#/silences`);
});
balancer.close();
