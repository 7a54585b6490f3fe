// With nothing open, the page is not "All quiet" while the watchdog cannot do all of its work.

import { cue, sees, withPage } from "./support.js";

const [url] = process.argv.slice(2);

await withPage({ origins: [url] }, async (page) => {
  await page.goto(url);
  await sees(page, "All quiet, but 1 rule not judged in full");
  await sees(page, "the launches of backup are not judged");

  cue("consul");
  await sees(page, "The watchdog is impaired: consul unreachable");
});
