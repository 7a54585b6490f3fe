// Opens the page in headless Chromium. A script fails on anything that no page may do.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import axe from "axe-core";
import { chromium } from "playwright-core";

/** Below the patience of the test that waits for the script, so that the script says what failed. */
const PATIENCE_MS = 75_000;
const OFFLINE = [
  "--disable-gpu",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

export const DESKTOP = { width: 1200, height: 760 };
export const PHONE = { width: 360, height: 740 };

/** Asks the test that runs this script to do something. The page then shows when it is done. */
export function cue(what) {
  console.log(`cue: ${what}`);
}

/** `origins` are all that the page may ask for; `expected` matches the errors that it may log. */
export async function withPage({ origins, expected, timezoneId }, script) {
  const paths = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = paths.find((path) => existsSync(path));
  assert(executablePath, "chromium is not on PATH");
  const browser = await chromium.launch({ executablePath, args: OFFLINE });
  const context = await browser.newContext({ viewport: DESKTOP, locale: "en-GB", timezoneId });
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();

  const faults = [];
  context.on("weberror", (fault) => faults.push(fault.error().stack));
  context.on("console", (message) => {
    const isComplaint = ["error", "warning"].includes(message.type());
    if (isComplaint && !expected?.test(message.text())) faults.push(message.text());
  });
  context.on("request", (request) => {
    const url = request.url();
    if (!origins.some((origin) => url.startsWith(`${origin}/`))) faults.push(`asked for ${url}`);
  });
  context.on("dialog", (dialog) => {
    if (dialog.type() !== "confirm") faults.push(`a script ran: ${dialog.message()}`);
    return dialog.accept();
  });

  try {
    await script(page);
    assert.deepEqual(faults, []);
  } catch (error) {
    const text = await page.locator("body").innerText();
    console.error("The page:", text.replaceAll(/\s+/g, " ").slice(0, 3000), faults);
    console.error(error.message, error.stack.match(/tests\/browser\/\S+/g));
    process.exitCode = 1;
  } finally {
    await browser.close();
  }
}

/** Waits for `text` to be visible within a page or a locator. */
export function sees(within, text) {
  return within.getByText(text).first().waitFor();
}

export function click(within, role, name) {
  return within.getByRole(role, { name }).first().click();
}

/** Waits until the keyboard is at `control`. */
export function hasFocus(control) {
  return control.and(control.page().locator(":focus")).waitFor();
}

/** Goes on to `control` as someone without a pointer does. */
export async function tabTo(control) {
  await control.waitFor();
  for (let presses = 0; presses < 60; presses += 1) {
    if (await control.evaluate((it) => it === document.activeElement)) return;
    await control.page().keyboard.press("Tab");
  }
  assert.fail(`the Tab key does not reach ${control}`);
}

export function button(within, name) {
  return within.getByRole("button", { name, exact: true });
}

export function region(page, name) {
  return page.getByRole("region", { name, exact: true });
}

export function incident(page, text) {
  return page.locator(".incident", { hasText: text });
}

export async function screenshot(page, name, fullPage = true) {
  const folder = process.env.SCREENSHOTS;
  if (folder) await page.screenshot({ path: join(folder, `${name}.png`), fullPage });
}

/** Checks the view for accessibility in light and dark, and that it fits a phone. */
export async function inspect(page, name) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  for (const [look, colorScheme, viewport, runOnly] of [
    ["dark", "dark", DESKTOP, ["color-contrast"]],
    ["phone", "light", PHONE, ["target-size"]],
    ["light", "light", DESKTOP, undefined],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(viewport);
    await screenshot(page, `${name}-${look}`);
    const { violations, overflow } = await page.evaluate(async (runOnly) => {
      const { violations } = await window.axe.run({ runOnly, preload: false });
      const { scrollWidth, clientWidth } = document.documentElement;
      return {
        violations: violations.map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 200)}`),
        overflow: scrollWidth - clientWidth,
      };
    }, runOnly);
    assert.deepEqual(violations, [], `${name}, ${look}: ${violations}`);
    assert(overflow <= 0, `${name}, ${look}: it scrolls ${overflow}px sideways`);
  }
}
