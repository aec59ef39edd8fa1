// The tool run_code, on a server that has the image code-interpreter.
import assert from 'node:assert/strict';
import { after, before, it } from 'node:test';
import { adminToken, destroyAll, newPrefix, overHTTP, type Agent } from './mcp.ts';

const prefix = newPrefix();
const sprite = `${prefix}one`;
let agent: Agent;
const run = (code: string, more: object = {}) => agent.call('run_code', { sprite, code, timeout_seconds: 170, ...more });

before(async () => {
  agent = await overHTTP(adminToken);
  await agent.call('create_sprite', { name: sprite, image: 'code-interpreter-v1', environment: { WHOSE: 'mine' } });
});
after(() => agent.client.close().then(() => destroyAll(prefix)));

it("runs code with the sprite's files and variables, and keeps its state", async () => {
  await agent.call('file_write', { sprite, path: 'note', content: 'é' });
  const first = await run("import os\nnote = open('note').read()\nprint(note)\nos.environ['WHOSE']");
  assert.deepEqual(first, { stdout: 'é\n', stderr: '', results: [{ text: 'mine' }] });
  const { error } = await run('int(note)');
  assert.equal(error.name, 'ValueError');
  assert.equal((await run('echo "$WHOSE"', { language: 'bash' })).stdout, 'mine\n');
});

it('gives a picture as image content', async () => {
  const { content, text } = await agent.send('run_code', { sprite, code: "from PIL import Image\nImage.new('RGB', (2, 2))", timeout_seconds: 170 });
  assert.equal(JSON.parse(text).results[0].image, 1);
  assert.ok(content[1].type === 'image' && content[1].mimeType === 'image/png');
  assert.equal(Buffer.from(content[1].data, 'base64').subarray(1, 4).toString(), 'PNG');
});

it('interrupts code that takes too long', async () => {
  assert.equal((await run('import time; time.sleep(9999)', { timeout_seconds: 3 })).error.name, 'Timeout');
  assert.deepEqual((await run('note')).results, [{ text: 'é' }]);
});
