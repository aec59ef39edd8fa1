import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { UnauthorizedError } from '@modelcontextprotocol/client';
import { eventually } from './hob.ts';
import { adminToken, api, destroyAll, newPrefix, overHTTP, overStdio, server, signIn, type Agent } from './mcp.ts';
import { everyTool } from './mcp_tools.ts';

everyTool('the tools over HTTP, after a browser sign-in', async () => (await signIn({ token: adminToken, prefix: 'mcp-', max_sprites: '1000' })).agent);

describe('limits', () => {
  const prefix = newPrefix();
  const [mine, other] = [`${prefix}mine`, `${prefix}other`];
  let limited: { id: string; token: string };
  before(async () => {
    await api('POST', '/v1/sprites', { name: mine, labels: ['deploy'] });
    await api('POST', `/v1/sprites/${mine}/fork`, { names: [other], disk_only: true });
    limited = await api('POST', '/v1/tokens', { name: 'one sprite', prefix: mine });
  });
  after(() => destroyAll(prefix));

  /** Arguments that a tool's schema accepts, with every name that of the other sprite. */
  function argumentsFor(schema: any): object {
    const valueOf = (key: string) => (key === 'names' ? [other] : schema.properties[key].type === 'array' ? [] : other);
    return Object.fromEntries(schema.required.map((key: string) => [key, valueOf(key)]));
  }

  const ways: Record<string, () => Promise<Agent>> = {
    'over HTTP': () => overHTTP(limited.token),
    'over HTTP, in the older protocol': () => overHTTP(limited.token, 'legacy'),
    'over stdio': () => overStdio(limited.token),
    'through a sign-in that it approved': async () => (await signIn({ token: limited.token, prefix: mine })).agent,
  };
  for (const [way, connect] of Object.entries(ways)) {
    it(`a token limited to one sprite reaches no other ${way}`, async (t) => {
      const agent = await connect();
      t.after(() => agent.client.close());
      const tools = (await agent.tools()).filter((tool) => tool.name !== 'list_sprites');
      assert.equal(tools.length, 28);
      for (const tool of tools) await agent.fails(tool.name, argumentsFor(tool.inputSchema), /limited to sprites whose names start with/);
      await agent.fails('fork', { sprite: mine, names: [`${prefix}third`] }, /limited to/);
      for (const sprite of [`${mine}/../${other}`, `${mine}%2F..%2F${other}`, `${mine}?`]) await agent.fails('file_list', { sprite }, /no such sprite/);
      await agent.fails('service_get', { sprite: mine, service_name: `../../${other}/services` }, /name/);
      assert.deepEqual((await agent.call('list_sprites')).sprites.map((s: any) => s.name), [mine]);
      assert.deepEqual((await agent.call('list_sprites', { prefix: other })).sprites, []);
      assert.equal((await agent.call('exec', { sprite: mine, cmd: 'hostname', wait_seconds: 120 })).stdout, `${mine}\n`);
      assert.equal((await api('GET', `/v1/sprites/${other}`)).status, 'cold');
    });
  }

  it('a cancelled call ends its command in the older protocol too', async (t) => {
    const agent = await overHTTP(limited.token, 'legacy');
    t.after(() => agent.client.close());
    const running = async () => (await agent.call('exec_list', { sprite: mine })).sessions.length;
    const stop = new AbortController();
    const cancelled = assert.rejects(agent.send('exec', { sprite: mine, cmd: 'sleep 9999', wait_seconds: 600 }, stop.signal));
    await eventually(async () => (await running()) === 1);
    stop.abort();
    await cancelled;
    await eventually(async () => (await running()) === 0);
  });

  it('a read-only connection has only the tools that say they only read', async (t) => {
    const { agent: signedIn, account } = await signIn({ token: adminToken, prefix, access: 'read' });
    assert.equal(account.saved?.scope, 'sprites:read');
    for (const agent of [signedIn, await overStdio(adminToken, '--read-only')]) {
      t.after(() => agent.client.close());
      const tools = await agent.tools();
      assert.deepEqual(tools.map((tool) => tool.name), ['checkpoint_get', 'checkpoint_list', 'diff', 'exec_list', 'exec_logs', 'file_list', 'file_read',
        'get_sprite_info', 'list_sprites', 'policy_network_get', 'service_get', 'service_list', 'service_logs']);
      assert.ok(tools.every((tool) => tool.annotations?.readOnlyHint && !tool.annotations.destructiveHint));
      assert.equal((await agent.call('file_read', { sprite: mine, path: '/etc/hostname' })).content, `${mine}\n`);
      await agent.fails('exec', { sprite: mine, cmd: 'true' }, /read-only/);
    }
  });

  it('the cap counts forks, even those that race', async (t) => {
    const { agent } = await signIn({ token: adminToken, prefix, max_sprites: '3' });
    t.after(() => agent.client.close());
    await agent.fails('fork', { sprite: other, names: [`${prefix}a`, `${prefix}b`] }, /up to 3 sprites/);
    const race = await Promise.all(['a', 'b', 'c'].map((name) => agent.send('fork', { sprite: other, names: [prefix + name], disk_only: true })));
    const made = race.filter((result) => !result.isError);
    assert.equal(made.length, 1);
    await agent.fails('create_sprite', { name: `${prefix}d` }, /up to 3 sprites/);
    await agent.call('destroy_sprite', { name: JSON.parse(made[0].text).sprites[0].name });
    await agent.call('fork', { sprite: other, names: [`${prefix}d`], disk_only: true });
  });

  it('the names that a sign-in chooses earn nothing that its token could not', async (t) => {
    const sprite = `${mine}-prod-parent`;
    await api('POST', `/v1/sprites/${mine}/fork`, { names: [sprite], disk_only: true });
    const cases = [
      { token: limited.token, within: `${mine}-prod-`, counts: mine },
      { token: adminToken, within: prefix, counts: prefix },
      { token: adminToken, within: '', counts: '*' },
    ];
    for (const [i, { token, within, counts }] of cases.entries()) {
      const { agent } = await signIn({ token, prefix: within, max_sprites: '' });
      t.after(() => agent.client.close());
      const name = `${mine}-prod-${i}`;
      await agent.call('fork', { sprite, names: [name], disk_only: true });
      assert.partialDeepStrictEqual(await api('GET', `/v1/sprites/${name}`), { named_within: counts, unvouched_labels: ['deploy'] });
      await agent.call('destroy_sprite', { name });
    }
  });

  it('a sign-in works only at /mcp, is refreshed, is listed, and ends when it or its token is revoked', async (t) => {
    for (const revoked of ['sign-in', 'token']) {
      const approver = await api('POST', '/v1/tokens', { name: 'approver' });
      const { agent, account } = await signIn({ token: approver.token, prefix: '' });
      t.after(() => agent.client.close());
      const first = account.saved!;
      const minting = await fetch(`${server}/v1/tokens`, { method: 'POST', headers: { authorization: `Bearer ${first.access_token}` }, body: '{"name":"x"}' });
      assert.equal(minting.status, 401);
      assert.match(await minting.text(), /only at \/mcp/);

      account.saved = { ...first, access_token: 'lapsed' };
      await agent.call('get_sprite_info', { sprite: mine });
      assert.notEqual(account.saved.refresh_token, first.refresh_token);

      const listed = async () => (await api('GET', '/v1/tokens')).tokens.filter((token: any) => token.mcp?.approved_by === approver.id);
      const [entry] = await listed();
      assert.partialDeepStrictEqual(entry, { name: 'Test agent', mcp: { returns_to: '127.0.0.1', max_sprites: 5, read_only: false } });
      await api('DELETE', `/v1/tokens/${revoked === 'token' ? approver.id : entry.id}`);
      await assert.rejects(agent.call('get_sprite_info', { sprite: mine }), UnauthorizedError);
      assert.deepEqual(await listed(), []);
    }
  });
});
