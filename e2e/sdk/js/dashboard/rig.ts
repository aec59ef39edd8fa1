// Chromium under Playwright, which can reach nothing but loopback, and the hob command.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { after, afterEach } from 'node:test';
import { promisify } from 'node:util';
import { chromium, type Page } from 'playwright-core';

/** Where the browser goes. The hob command and Node always use HOB_URL. */
export const server = process.env.DASHBOARD_URL ?? process.env.HOB_URL!;

const hosts = ['MAP *.localhost 127.0.0.1', 'MAP *hob.test 127.0.0.1', ...(process.env.IDP ? [`MAP idp.test ${process.env.IDP}`] : []), 'MAP * ~NOTFOUND', 'EXCLUDE 127.0.0.1'];
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ['--disable-gpu', '--disable-quic', '--no-proxy-server', '--disable-background-networking', `--host-resolver-rules=${hosts.join(', ')}`],
});
after(() => browser.close());

const faults: string[] = [];
afterEach(() => assert.deepEqual(faults.splice(0), []));

/** A tab of a new browser profile. An exception, a breach of the content policy or a pop-up message in it fails the test. */
export async function newTab(): Promise<Page> {
  const context = await browser.newContext({ viewport: { width: 1200, height: 680 }, locale: 'en-US', ignoreHTTPSErrors: true });
  context.setDefaultTimeout(90_000);
  const page = await context.newPage();
  page.on('pageerror', (error) => faults.push(error.stack ?? error.message));
  page.on('console', (message) => /Content Security Policy|TrustedHTML/.test(message.text()) && faults.push(message.text()));
  page.on('dialog', (dialog) => (faults.push(dialog.message()), dialog.dismiss()));
  return page;
}

export async function hobWith(env: Record<string, string>, ...args: string[]): Promise<string> {
  const run = promisify(execFile)(process.env.HOB!, args, { env: { ...process.env, ...env } });
  run.child.stdin!.end();
  return (await run).stdout.trim();
}

export const hob = (...args: string[]) => hobWith({}, ...args);

export const button = (page: Page, name: string) => page.getByRole('button', { name, exact: true });
export const visit = (page: Page, name: string | RegExp) => page.getByRole('link', { name, exact: true }).first().click();
export const shows = (page: Page, text: string | RegExp) => page.getByText(text).first().waitFor();

/** Fills in the open form, and waits until it has been accepted. */
export async function answer(page: Page, action: string, fields: Record<string, string> = {}): Promise<void> {
  const dialog = page.getByRole('dialog');
  for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(label, { exact: true }).fill(value);
  await dialog.getByRole('button', { name: action, exact: true }).click();
  await page.locator('dialog:not(:has([role=alert]))').waitFor({ state: 'detached' });
  assert.deepEqual(await page.locator('dialog [role=alert]').allInnerTexts(), []);
}

/** Saves a picture in the folder HOB_SCREENSHOTS, if that is set. */
export async function picture(page: Page, name: string): Promise<void> {
  if (process.env.HOB_SCREENSHOTS) await page.screenshot({ path: join(process.env.HOB_SCREENSHOTS, `${name}.png`), style: '.toasts { display: none }' });
}
