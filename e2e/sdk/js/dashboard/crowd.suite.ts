// A server with 10,000 cold sprites, named cold-0 and up, and an identity provider.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { answer, button, hob, hobWith, newTab, picture, server, shows, visit } from './rig.ts';

const page = await newTab();
const rows = page.locator('tbody tr[aria-rowindex]');

test('hob dashboard opens a link that works once', async () => {
  const opener = `${process.env.HOME}/opener`;
  writeFileSync(opener, '#!/bin/sh\necho "$1" >"$0.link"\n', { mode: 0o755 });
  assert.equal(await hobWith({ BROWSER: opener }, 'dashboard', '-s', 'cold-7'), '');
  assert.ok(existsSync(`${opener}.link`));
  const link = readFileSync(`${opener}.link`, 'utf8').trim();
  await page.goto(link);
  await shows(page, 'Nothing to chart yet');
  assert.equal(page.url(), `${server}/dashboard/#/sprites/cold-7`);

  const second = await newTab();
  await second.goto(link);
  await shows(second, 'The link has expired or been used; run `hob dashboard` again.');
  await second.context().close();
});

test('the list draws only what is in view, and fetches a page only when it is near', async () => {
  let pages = 0;
  page.on('request', (request) => request.url().includes('max_results=500') && pages++);
  await visit(page, 'Sprites');
  await shows(page, '10,000 cold');
  await shows(page, 'cold-1000');
  await picture(page, 'list');
  assert.equal(pages, 1);

  const last = page.getByRole('link', { name: 'cold-9999' });
  while (!(await last.isVisible())) {
    await page.evaluate('document.querySelector(".list").scrollTo(0, 1e9); new Promise((done) => setTimeout(done, 100))');
    assert.ok((await rows.count()) <= 60, 'rows that are out of view are in the document');
  }
  assert.equal(pages, 20);
  assert.equal(await rows.last().getAttribute('aria-rowindex'), '10001');
});

test('the list is live, and can be narrowed', async () => {
  await hob('destroy', '-s', 'cold-9999', '--force');
  await page.getByRole('link', { name: 'cold-9999' }).waitFor({ state: 'detached' });
  await hob('create', 'newest', '--skip-console', '--label', 'fresh');
  await page.evaluate('document.querySelector(".list").scrollTo(0, 1e9)');
  await rows.filter({ hasText: /newest.*running.*fresh/ }).waitFor();
  await hob('sleep', '-s', 'newest');
  await rows.filter({ hasText: /newest.*warm/ }).waitFor();

  await page.keyboard.press('/');
  await page.keyboard.type('cold-777');
  await page.locator('table[aria-rowcount="12"]').waitFor();
  await page.getByLabel('Hide cold').check();
  await shows(page, 'No sprite matches');
  await page.getByRole('searchbox').clear();
  await page.locator('table[aria-rowcount="2"]').getByText('newest').waitFor();
});

test('a page says that it is loading, why it failed, and how to go on', async () => {
  const { promise: held, resolve: fail } = Promise.withResolvers<void>();
  await page.route('**/v1/tokens', (route) => held.then(() => route.abort()), { times: 1 });
  await visit(page, 'Tokens');
  await shows(page, 'Listing tokens…');
  fail();
  await shows(page, 'The server does not answer. Check that hob is running');
  await button(page, 'Try again').click();
  await shows(page, 'No tokens yet');
  await visit(page, 'Nodes');
  await page.getByRole('row', { name: /ready/ }).waitFor();
  await picture(page, 'nodes');
});

test('a session has the limits of its token, and ends with it', async () => {
  await visit(page, 'Tokens');
  await button(page, 'New token').click();
  await page.getByLabel('Read-only').check();
  await answer(page, 'Create', { 'What it is for': 'watcher', 'Only the prefix': 'cold-999' });
  await shows(page, 'prefix cold-999, read-only');
  await picture(page, 'tokens');

  const watcher = await newTab();
  await watcher.goto(await hobWith({ HOB_TOKEN: await page.locator('.secret').innerText() }, 'dashboard', '--no-open'));
  await watcher.locator('table[aria-rowcount="11"]').waitFor();
  await shows(watcher, ', read-only');
  await watcher.route('**/v1/whoami', (route) => route.fulfill({ status: 401 }), { times: 1 });
  await watcher.reload();
  await button(watcher, 'Try that session again').click();
  await visit(watcher, /^Approvals/);
  await shows(watcher, 'This token cannot see approvals');
  await watcher.goto(`${server}/dashboard/#/sprites/cold-999`);
  await button(watcher, 'Destroy').click();
  await watcher.getByRole('dialog').getByRole('button', { name: 'Destroy' }).click();
  await watcher.getByRole('dialog').getByText(/read/).waitFor();

  await button(page, 'Revoke').click();
  await answer(page, 'Revoke');
  await shows(watcher, 'Your session was refused. Sign in again.');
  assert.equal(await watcher.evaluate('localStorage["hob-session-1"]'), undefined);
  await watcher.context().close();
});

test('single sign-on makes a sign-in, which signing out revokes', async () => {
  await button(page, 'Sign out').click();
  await page.getByText('Use single sign-on').click();
  await page.getByLabel('Organization').fill('nobody');
  await page.keyboard.press('Enter');
  await shows(page, /No organization named "nobody" has single sign-on/);
  await page.getByLabel('Organization').fill('default');
  await page.keyboard.press('Enter');
  await shows(page, /Signed in as \S+@example.com in default/);
  assert.match(await hob('token', 'list'), /sso-.*dashboard/);
  await button(page, 'Sign out').click();
  await shows(page, 'Sign in to hob');
  assert.doesNotMatch(await hob('token', 'list'), /sso-/);
});
