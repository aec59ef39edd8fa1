import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { AuthenticationError, CommandExitError, InvalidArgumentError, NotFoundError, Sandbox, TimeoutError } from "e2b";

let box: Sandbox;
before(async () => {
  box = await Sandbox.create({ envs: { SHARED: "sandbox", BOTH: "sandbox" }, timeoutMs: 600_000 });
});
after(() => box.kill());

const output = async (command: string, opts: { user?: string; cwd?: string; envs?: Record<string, string> } = {}) =>
  (await box.commands.run(command, opts)).stdout;

async function until(holds: () => boolean | Promise<boolean>) {
  while (!(await holds())) await sleep(50);
}

const isListed = async (pid: number) => (await box.commands.list()).some((p) => p.pid === pid);

test("a command gives its two streams and its exit code", async () => {
  await assert.rejects(box.commands.run("echo out; echo 'érr' >&2; exit 3"), (error) => {
    assert.ok(error instanceof CommandExitError);
    assert.deepEqual([error.stdout, error.stderr, error.exitCode, error.error], ["out\n", "érr\n", 3, "exit status 3"]);
    return true;
  });
});

test("the default user has a home and sudo, and nothing of the sprite's user", async () => {
  assert.equal(await output("echo $USER $HOME $PWD ${PATH%%:*}; sudo -n id -u"), "user /home/user /home/user /home/user/.local/bin\n0\n");
  assert.doesNotMatch(await output("env"), /home\/sprite/);
  assert.equal(await output("echo $USER $HOME $PWD $UID", { user: "root" }), "root /root /root 0\n");
  await assert.rejects(output("true", { user: "nobody-here" }), AuthenticationError);
});

test("a command's variables go over the sandbox's", async () => {
  assert.equal(await output("echo $SHARED $BOTH $E2B_SANDBOX_ID", { envs: { BOTH: "own" } }), `sandbox own ${box.sandboxId}\n`);
});

test("cwd is taken from the home, and must exist", async () => {
  assert.equal(await output("pwd", { cwd: "~/.local" }), "/home/user/.local\n");
  await assert.rejects(output("pwd", { cwd: "missing" }), (error) => error instanceof InvalidArgumentError && /home\/user\/missing/.test(error.message));
});

test("a command lasts until its background children close its output", async () => {
  assert.equal(await output("(sleep 0.3; echo late) & echo early"), "early\nlate\n");
});

test("readers join a process with no replay, and all get the rest", async () => {
  const first = await box.commands.run("echo $$; cat", { background: true, stdin: true, cwd: "/tmp", envs: { A: "b" } });
  await until(() => first.stdout === `${first.pid}\n`);
  const listed = (await box.commands.list()).find((p) => p.pid === first.pid);
  assert.deepEqual([listed?.cmd, listed?.args, listed?.envs, listed?.cwd], ["/bin/bash", ["-l", "-c", "echo $$; cat"], { A: "b" }, "/tmp"]);

  const [second, leaver] = [await box.commands.connect(first.pid), await box.commands.connect(first.pid)];
  await leaver.disconnect();
  const input = Array.from({ length: 100_000 }, (_, i) => `${i}\n`).join("");
  await box.commands.sendStdin(first.pid, input);
  await box.commands.closeStdin(first.pid);
  assert.ok((await first.wait()).stdout === `${first.pid}\n${input}`);
  assert.ok((await second.wait()).stdout === input);

  assert.equal(await isListed(first.pid), false);
  await assert.rejects(box.commands.sendStdin(first.pid, "x"), NotFoundError);
});

test("a kill ends the process alone, though a child holds its output", async () => {
  const parent = await box.commands.run("sleep 600 & echo $!; wait", { background: true });
  await until(() => parent.stdout.endsWith("\n"));
  await assert.rejects(box.commands.sendStdin(parent.pid, "x"), /without stdin/);
  assert.equal(await parent.kill(), true);
  await assert.rejects(parent.wait(), { exitCode: -1, error: "signal: killed" });
  assert.equal(await parent.kill(), false);
  await output(`! kill -0 ${parent.pid} && kill ${parent.stdout}`);
});

test("the deadline of a start kills with nobody attached, and that of a connect does not", async () => {
  const lasting = await box.commands.run("sleep 600", { background: true, timeoutMs: 0 });
  const doomed = await box.commands.run("sleep 600", { background: true, timeoutMs: 3000 });
  await doomed.disconnect();
  await assert.rejects(async () => (await box.commands.connect(lasting.pid, { timeoutMs: 500 })).wait(), TimeoutError);
  await until(async () => !(await isListed(doomed.pid)));
  assert.equal(await lasting.kill(), true);
});

test("a terminal has a size, takes keys, and can be joined again", async () => {
  let screen = "";
  const onData = (data: Uint8Array) => void (screen += Buffer.from(data).toString());
  const type = (keys: string) => box.pty.sendInput(terminal.pid, Buffer.from(keys));
  const terminal = await box.pty.create({ cols: 90, rows: 30, onData });
  await type("stty size\n");
  await until(() => screen.includes("30 90"));
  await assert.rejects(box.commands.closeStdin(terminal.pid), /Ctrl\+D/);
  await terminal.disconnect();

  const again = await box.pty.connect(terminal.pid, { onData });
  await box.pty.resize(terminal.pid, { cols: 120, rows: 40 });
  await type("stty size; exit 7\n");
  await assert.rejects(again.wait(), { exitCode: 7 });
  assert.match(screen, /40 120/);
});
