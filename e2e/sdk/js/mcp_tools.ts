// Every tool, as a model would use it.
import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { eventually } from './hob.ts';
import { api, destroyAll, newPrefix, type Agent } from './mcp.ts';

export function everyTool(title: string, connect: () => Promise<Agent>) {
  describe(title, () => {
    const prefix = newPrefix();
    const sprite = `${prefix}one`;
    let agent: Agent;
    const call = (tool: string, args: object = {}) => agent.call(tool, { sprite, ...args });
    const fails = (tool: string, args: object, why: RegExp) => agent.fails(tool, { sprite, ...args }, why);
    const running = async () => (await call('exec_list')).sessions.map((s: any) => s.command);
    before(async () => void (agent = await connect()));
    after(() => agent.client.close().then(() => destroyAll(prefix)));

    it('creates, lists and describes a sprite, and keeps its variables out of the result', async () => {
      await agent.call('create_sprite', { name: sprite, environment: { SECRET: 'hunter2' } });
      assert.deepEqual((await agent.call('list_sprites', { prefix })).sprites.map((s: any) => s.name), [sprite]);
      const info = await call('get_sprite_info');
      assert.deepEqual(info.environment_names, ['SECRET']);
      assert.doesNotMatch(JSON.stringify(info), /hunter2/);
      await agent.fails('create_sprite', { name: 'No Good' }, /lower-case/);
      await agent.fails('exec', { sprite: `${prefix}absent`, cmd: 'true' }, /list_sprites/);
      await fails('exec', { command: 'true' }, /command|cmd/);
    });

    it('runs a line in bash, and a program with no shell', async () => {
      const line = await call('exec', { cmd: '[[ $A == b ]] && pwd; echo "<oops>" >&2; exit 3', dir: '/tmp', env: { A: 'b' }, wait_seconds: 120 });
      assert.deepEqual([line.status, line.exit_code, line.stdout, line.stderr], ['exited', 3, '/tmp\n', '<oops>\n']);
      const binary = await call('exec', { cmd: 'printf', args: ['$HOME\\0\\377'], dir: '~', wait_seconds: 120 });
      assert.equal(binary.stdout, '$HOME\uFFFD\uFFFD');
      assert.match(binary.note, /not text/);
    });

    it('says which image runs code', async () => {
      await fails('run_code', { code: '1', timeout_seconds: 120 }, /code-interpreter-v1/);
      agent.used.add('run_code'); // by mcp_code.suite.ts
    });

    it('cuts long output in the middle, and gives all of it by pages', async () => {
      const whole = Array.from({ length: 12000 }, (_, i) => `é${i + 1}\n`).join('');
      const { stdout, stdout_bytes, note, session_id } = await call('exec', { cmd: 'seq -f é%g 12000', wait_seconds: 120 });
      assert.match(stdout, /^é1\n[^]+bytes cut[^]+é12000\n$/);
      assert.equal(stdout_bytes, Buffer.byteLength(whole));
      let text = stdout.slice(0, stdout.indexOf('\n[…'));
      for (let offset = Number(note.match(/offset (\d+)/)[1]); offset; ) {
        const page = await call('exec_logs', { session_id, offset });
        [text, offset] = [text + page.stdout, page.next_offset];
      }
      assert.equal(text, whole);
    });

    it('leaves a command that never ends running, until it is killed', async () => {
      const cmd = 'echo begun; sleep 9999';
      const { status, session_id, exit_code } = await call('exec', { cmd, wait_seconds: 1 });
      assert.deepEqual([status, exit_code, await running()], ['running', undefined, [cmd]]);
      await eventually(async () => (await call('exec_logs', { session_id })).stdout === 'begun\n');
      assert.equal((await call('exec_kill', { session_id })).exit_code, 143);
      assert.equal((await call('exec_logs', { session_id })).exit_code, 143);
    });

    it('ends the command of a call that is cancelled', async () => {
      const stop = new AbortController();
      const cancelled = assert.rejects(agent.send('exec', { sprite, cmd: 'sleep 9999', wait_seconds: 600 }, stop.signal));
      await eventually(async () => (await running()).length === 1);
      stop.abort();
      await cancelled;
      await eventually(async () => (await running()).length === 0);
    });

    it('writes, copies, moves, lists, reads and deletes files', async () => {
      const content = '€'.repeat(20000);
      await call('file_write', { path: '~/work/a #?.txt', content });
      await call('file_copy', { source: 'work/a #?.txt', dest: 'work/b' });
      await call('file_rename', { source: 'work/b', dest: 'work/c' });
      assert.deepEqual((await call('file_list', { path: 'work' })).entries.map((e: any) => [e.name, e.size]), [['a #?.txt', 60000], ['c', 60000]]);
      const first = await call('file_read', { path: 'work/c' });
      const rest = await call('file_read', { path: 'work/c', offset: first.next_offset });
      assert.deepEqual([first.content + rest.content, rest.next_offset], [content, undefined]);
      assert.equal((await call('file_read', { path: 'work/c', offset: 60000 })).content, '');
      assert.match((await call('file_read', { path: '/proc/version', offset: 6 })).content, /^version /);

      await call('file_write', { path: 'work/c', content: 'AP8B', encoding: 'base64' });
      assert.partialDeepStrictEqual(await call('file_read', { path: 'work/c' }), { content: 'AP8B', encoding: 'base64', size: 3 });
      await fails('file_write', { path: 'work/c', content: '?', encoding: 'base64' }, /nothing was written/);
      await fails('file_read', { path: '/dev/zero' }, /device/);
      await fails('file_delete', { path: 'work' }, /not empty/);
      await call('file_delete', { path: 'work', recursive: true });
      await fails('file_read', { path: 'work/c' }, /file_list/);
    });

    it('runs a service', async () => {
      const service_name = 'web';
      await call('service_create', { service_name, cmd: 'pwd; exec sleep 9999', dir: '~/.local', wait_seconds: 0 });
      await eventually(async () => (await call('service_logs', { service_name })).output.includes('/home/sprite/.local\n'));
      for (const _ of [1, 2]) assert.equal((await call('service_stop', { service_name })).state.status, 'stopped');
      assert.equal((await call('service_get', { service_name })).state.status, 'stopped');
      assert.ok((await call('service_start', { service_name, wait_seconds: 0 })).state.pid);
      assert.deepEqual((await call('service_list')).services.map((s: any) => s.name), ['web']);
    });

    it('replaces the network rules, and leaves the rest of the policy', async () => {
      await api('POST', `/v1/sprites/${sprite}/policy/network`, { rules: [{ include: 'defaults' }], block_all: true });
      const rules = [{ domain: 'example.com', action: 'allow' }];
      await call('policy_network_update', { rules });
      assert.deepEqual(await call('policy_network_get'), { rules, block_all: true, report_only: false });
      await fails('policy_network_update', {}, /rules/);
    });

    it('takes a checkpoint, compares with it, forks and restores', async () => {
      await call('file_write', { path: 'note', content: 'old\n' });
      const { id } = await call('checkpoint_create', { comment: 'before' });
      await call('file_write', { path: 'note', content: 'new\n' });
      assert.deepEqual((await call('checkpoint_list')).checkpoints.map((c: any) => c.id), [id, 'v0']);
      assert.equal((await call('checkpoint_get', { checkpoint_id: id })).comment, 'before');
      const { changes } = await call('diff', { from: id, path: 'note', patch: true });
      assert.match(changes[0].patch, /-old\n\+new\n/);

      const copy = `${prefix}copy`;
      await call('fork', { names: [copy], disk_only: true });
      assert.ok((await call('checkpoint_restore', { checkpoint_id: id })).undo_checkpoint_id);
      assert.equal((await call('file_read', { path: 'note' })).content, 'old\n');
      assert.equal((await agent.call('file_read', { sprite: copy, path: 'note' })).content, 'new\n');
      await agent.call('destroy_sprite', { name: copy });
      await agent.fails('get_sprite_info', { sprite: copy }, /list_sprites/);
    });

    it('has no tool that was not tried', async () => {
      assert.deepEqual(agent.used, new Set((await agent.tools()).map((tool) => tool.name)));
    });
  });
}
