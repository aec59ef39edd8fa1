// One person's visit, in order, on a server that starts with no sprite.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { eventually } from '../hob.ts';
import { answer, button, hob, newTab, picture, server, shows, visit } from './rig.ts';

const page = await newTab();
const inSprite = (script: string) => hob('exec', '-s', 'demo', '--', 'bash', '-c', script);
const screen = page.locator('.xterm-rows');

async function type(command: string, output: string) {
  await screen.getByText('@demo').first().waitFor();
  await page.keyboard.type(command + '\n');
  await screen.getByText(output).first().waitFor();
}

test('a wrong token is refused, and the right one is not kept', async () => {
  await page.goto(server);
  await page.getByLabel('API token').fill('mistyped');
  await page.keyboard.press('Enter');
  await shows(page, /mistyped, revoked or for another server/);
  await picture(page, 'sign-in');
  await page.getByLabel('API token').fill(process.env.HOB_TOKEN!);
  await page.keyboard.press('Enter');
  await shows(page, 'No sprites yet');
  await shows(page, 'hob create demo');
  await picture(page, 'empty');
  assert.ok(!JSON.stringify(await page.context().storageState()).includes(process.env.HOB_TOKEN!));
  assert.deepEqual(await page.context().cookies(), []);
});

test('the keyboard alone makes a sprite, and works its terminal', async () => {
  await page.keyboard.press('n');
  await page.getByRole('dialog').waitFor();
  await page.keyboard.type('No Good\n');
  await page.getByRole('dialog').getByRole('alert').waitFor();
  await picture(page, 'create');
  await page.keyboard.press('Control+a');
  await page.keyboard.type('demo\n');
  await type('mkdir site; echo "Hello, $((6*7))" | tee site/index.html; kept=yes', 'Hello, 42');
  await type(`printf '\\e[c'; read -rsd c; echo "answered $((1+1))"`, 'answered 2');

  await page.reload(); // which must not answer that query again
  await screen.getByText('answered 2').waitFor();
  await type('echo "shell kept: $kept"', 'shell kept: yes');
  const columns = async () => Number((await inSprite('stty size </dev/pts/0')).split(' ')[1]);
  const wide = await columns();
  await page.setViewportSize({ width: 1000, height: 680 });
  await eventually(async () => (await columns()) < wide);
  await page.setViewportSize({ width: 1200, height: 680 });
  await picture(page, 'terminal');
  assert.doesNotMatch(await screen.innerText(), /not found/);
  await type(`printf '\\e[2147483647%s' S T L M I Z b; echo "still $((1+1))"`, 'still 2');
  await page.keyboard.press('Control+\\');
  await page.locator('select[aria-label=Command]:focus').waitFor();
});

test('a checkpoint undoes a broken file', async () => {
  await visit(page, 'Checkpoints');
  await button(page, 'New checkpoint').click();
  await answer(page, 'Save checkpoint', { Comment: 'The page works' });
  await shows(page, 'Saved v1.');

  await visit(page, 'Files');
  await visit(page, 'site/');
  await visit(page, 'index.html');
  await button(page, 'Edit').click();
  await inSprite('printf "an agent wrote\\r\\n" >site/index.html');
  await button(page, 'Save').click();
  await shows(page, 'The file has changed since you began');
  await button(page, 'Dismiss').click();
  await button(page, 'Cancel').click();
  await shows(page, 'an agent wrote');
  await button(page, 'Edit').click();
  await page.getByRole('textbox', { name: 'Contents' }).fill('broken\n');
  await button(page, 'Save').click();
  await shows(page, 'Saved.');
  assert.equal(await inSprite('cat -A site/index.html'), 'broken^M$');

  await button(page, 'Edit').click();
  await page.getByRole('textbox', { name: 'Contents' }).fill('worth keeping');
  await visit(page, 'Overview');
  await inSprite('mv site/index.html aside');
  await visit(page, 'Files');
  await visit(page, '/home/sprite/site/index.html');
  assert.equal(await page.getByRole('textbox', { name: 'Contents' }).inputValue(), 'worth keeping');
  await button(page, 'Save').click();
  await shows(page, 'The file has gone since you began');
  await button(page, 'Dismiss').click();
  await button(page, 'Cancel').click();
  await inSprite('mv aside site/index.html');

  await visit(page, 'Checkpoints');
  const v1 = page.getByRole('listitem', { name: 'v1', exact: true });
  await v1.getByRole('link', { name: 'Changes since' }).click();
  await shows(page, 'Comparing the two disks');
  await shows(page, '-Hello, 42');
  await shows(page, '+broken');
  await picture(page, 'diff');
  await visit(page, 'All checkpoints');
  await v1.getByRole('button', { name: 'Restore' }).click();
  await answer(page, 'Restore');
  await shows(page, 'undoes a restore');
  await picture(page, 'checkpoints');
  assert.equal(await inSprite('cat site/index.html'), 'Hello, 42');
});

test("the browser's shell is not mistaken for a later command with its id", async () => {
  const other = hob('exec', '-s', 'demo', '--tty', '--no-stdin', '--', 'sleep', '600').catch(() => {});
  let id = '';
  await eventually(async () => !!(id = JSON.parse(await hob('sessions', 'list', '-s', 'demo', '--json'))[0]?.id));
  await page.evaluate(`for (const key of Object.keys(localStorage)) if (key.startsWith('hob-shell-')) localStorage[key] = localStorage[key].replace(/^\\d+/, '${id}')`);
  await visit(page, 'Terminal');
  await type('echo "a new shell $((1+1))"', 'a new shell 2');
  await hob('sessions', 'kill', '-s', 'demo', id);
  await other;
});

test('a service answers at the private URL, and its log follows', async () => {
  await visit(page, 'Services');
  await shows(page, 'No services');
  await button(page, 'New service').click();
  await answer(page, 'Start', { Name: 'web', Command: 'python3 -m http.server 8000 -d site', 'HTTP port': '8000' });
  const [site] = await Promise.all([page.context().waitForEvent('page'), button(page, 'Open URL').click()]);
  await shows(site, 'Hello, 42');
  assert.match(site.url(), server.startsWith('https') ? /^https:\/\/demo\.hob\.test:\d+\/$/ : /^http:\/\/demo\.localhost:\d+\/$/);
  assert.equal(await site.evaluate('opener'), null);

  const stranger = await newTab();
  await stranger.goto(site.url());
  await shows(stranger, 'is private');
  await stranger.context().close();

  // Even a page that had got hold of the session could do nothing with it.
  const session = JSON.parse(String(await page.evaluate('localStorage["hob-session-1"]'))).secret;
  const outcomes = await site.evaluate(`Promise.all([
    fetch('${server}/v1/sprites/demo', { method: 'DELETE', headers: { Authorization: 'Bearer ${session}' } }).then(() => 'sent', () => 'refused'),
    new Promise((settle) => Object.assign(new WebSocket('${server.replace('http', 'ws')}/v1/sprites/demo/exec?cmd=true', ['hob', '${session}']),
      { onopen: () => settle('sent'), onerror: () => settle('refused') })),
    fetch('${server}/v1/sprites', { method: 'POST', mode: 'no-cors', credentials: 'include', body: '{"name":"forged"}' }).then(() => 'unknown'),
  ])`);
  assert.deepEqual(outcomes, ['refused', 'refused', 'unknown']);
  for (const route of ['/v1/sprites/demo/sleep', '/v1/dashboard/sessions', '/dashboard/sso']) {
    const headers = { Authorization: `Bearer ${session}`, Origin: new URL(site.url()).origin };
    assert.equal((await fetch(process.env.HOB_URL + route, { method: 'POST', headers })).status, 403, route);
  }
  assert.deepEqual(JSON.parse(await hob('list', '--json')).map(({ name }: { name: string }) => name), ['demo']);
  await site.close();

  await page.getByLabel('Log', { exact: true }).getByText('GET / HTTP').waitFor();
  await picture(page, 'services');
});

const markup = '<img src=x onerror=alert(1)>';
const hostile = `${markup}\u202Egpj.exe`;
const spelledOut = `${markup}\\u{202e}gpj.exe`;

test('a person allows one request, and denies another', async () => {
  await visit(page, 'Connectors');
  await shows(page, 'No connectors yet');
  await button(page, 'New connector').click();
  await page.getByLabel('Service').selectOption('github');
  await page.getByLabel('Or for every sprite').check();
  await picture(page, 'new-connector');
  await answer(page, 'Add', { 'Its key or token': process.env.GH_TOKEN!, 'Ask first': 'DELETE /*' });
  await shows(page, 'Every sprite');

  await visit(page, /^Approvals/);
  await shows(page, 'Nothing is waiting');
  for (const [verb, status] of [['Allow once', '200'], ['Deny', '403']]) {
    const firstSight = page.evaluate(`new Promise((seen) => new MutationObserver(() => {
      const allow = document.querySelector('.approval .primary');
      if (allow) seen(allow.ariaDisabled);
    }).observe(document.body, { childList: true, subtree: true }))`);
    const asked = inSprite(`curl -s -o /dev/null -w '%{http_code}' -X DELETE -d '${hostile}' https://api.github.com/repos/team/app`);
    assert.equal(await firstSight, 'true', 'Allow works the moment that it appears');
    await page.getByLabel('Body').getByText(spelledOut).waitFor();
    await eventually(async () => (await page.title()).startsWith('(1)'));
    await picture(page, 'approval');
    await button(page, verb).click();
    assert.equal(await asked, status);
    await shows(page, 'Nothing is waiting');
  }
});

test("a guest's words stay text", async () => {
  const staysText = async (text: string) => {
    await shows(page, text);
    assert.equal(await page.locator('main img').count(), 0);
    assert.doesNotMatch(await page.locator('main').innerText(), /[\u202E\x1b]/);
  };
  await inSprite(`set -e; printf '\\e[31m%s\\e[2J\\n' '${hostile}' >'${hostile}'
    sprite-env checkpoints create --comment '${markup}'
    sprite-env services create loud --cmd cat --args '${hostile}' --no-stream
    curl -sg --path-as-is 'https://api.github.com/<img/src=x>'
    printf 'id\\1\\0\\0\\1\\0\\0\\0\\0\\0\\0\\3<b>\\7example\\3org\\0\\0\\1\\0\\1' >/dev/udp/$(awk '/^nameserver/ { print $2; exit }' /etc/resolv.conf)/53`);
  await page.goto(`${server}/dashboard/#/sprites/demo/files`);
  await staysText(spelledOut);
  await picture(page, 'files');
  await visit(page, spelledOut);
  await staysText(`\\u{1b}[31m${spelledOut}`);
  const [download] = await Promise.all([page.waitForEvent('download'), button(page, 'Download').click()]);
  assert.equal(readFileSync(await download.path(), 'utf8'), `\x1b[31m${hostile}\x1b[2J\n`);

  await visit(page, 'Services');
  await visit(page, 'loud');
  await staysText(`${spelledOut}\\u{1b}[2J`);
  await visit(page, 'Checkpoints');
  await staysText(markup);
  await visit(page, 'Network');
  await staysText('img/src=x');
  await staysText('<b>.example.org');
});

test('a policy closes a host, and the log opens it', async () => {
  await button(page, 'New rule').click();
  await answer(page, 'Add rule', { Destination: 'api.github.com', Ports: '443' });
  await shows(page, 'only what these rules allow');
  const reach = () => inSprite(`curl -sk -o /dev/null -w '%{http_code}' https://elsewhere.example.com/ || true`);
  assert.equal(await reach(), '000');
  await button(page, 'Allow elsewhere.example.com').first().click();
  await answer(page, 'Add rule');
  assert.equal(await reach(), '401');
  await picture(page, 'network');

  await page.getByLabel('Only report').click();
  await shows(page, 'is only logged');
  await page.getByLabel('Block everything').click();
  await shows(page, 'It can reach nothing.');
  assert.equal(await reach(), '000');
});

test('the charts show a sprite at work, and keep none awake', async () => {
  await visit(page, 'Overview');
  for (const chart of [/^CPU: .* at most (?!0\.00)/, /^Host memory: last \d+ MiB/, /^Sync lag/]) await page.getByRole('img', { name: chart }).waitFor();
  await picture(page, 'overview');
  await page.getByLabel('Theme').selectOption('dark');
  assert.equal(await page.evaluate('getComputedStyle(document.documentElement).backgroundColor'), 'rgb(23, 22, 21)');
  await picture(page, 'overview-dark');
  await page.getByLabel('Theme').selectOption('');

  await hob('service', 'delete', 'loud', '-s', 'demo');
  await button(page, 'Sleep').click();
  await button(page, 'Wake').waitFor();
  await page.waitForResponse(/stats/);
  assert.equal(JSON.parse(await hob('info', '-s', 'demo', '--json')).status, 'warm');
});

test('a fork of a checkpoint has its files, and can be destroyed', async () => {
  await visit(page, 'Checkpoints');
  await page.getByRole('listitem', { name: 'v1', exact: true }).getByRole('button', { name: 'Fork' }).click();
  await answer(page, 'Fork', { 'Names of the copies': 'copy' });
  await page.getByRole('heading', { name: 'copy' }).waitFor();
  await visit(page, 'Files');
  await visit(page, 'site/');
  await shows(page, 'index.html');
  await page.locator('input[type=file]').setInputFiles({ name: 'note.txt', mimeType: 'text/plain', buffer: Buffer.from('uploaded') });
  await button(page, 'Delete index.html').click();
  await answer(page, 'Delete');
  await shows(page, 'Uploaded 1 file.');
  assert.equal(await hob('exec', '-s', 'copy', '--', 'sh', '-c', 'cat site/*'), 'uploaded');

  await hob('exec', '-s', 'copy', '--detach', '--', 'echo', 'from', 'an agent');
  await visit(page, 'Terminal');
  const ended = page.getByRole('option', { name: /echo.*ended/ });
  await page.getByLabel('Command').selectOption((await ended.getAttribute('value'))!);
  await screen.getByText('from an agent').waitFor();

  await button(page, 'Destroy').click();
  await answer(page, 'Destroy');
  await page.goto(`${server}/dashboard/#/sprites/copy`);
  await shows(page, 'hob undelete copy');
});
