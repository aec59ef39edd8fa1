import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { BuildError, Sandbox, Template, waitForFile, type BuildInfo } from "e2b";

const context = mkdtempSync(join(process.env.HOME ?? tmpdir(), "context"));
mkdirSync(join(context, "root/etc"), { recursive: true });
mkdirSync(join(context, "src/deep"), { recursive: true });
writeFileSync(join(context, "root/etc/app.conf"), "conf");
writeFileSync(join(context, "src/deep/main.txt"), "main");
writeFileSync(join(context, "src/left.out"), "out");
symlinkSync("nowhere", join(context, "link"));

const steps = () =>
  Template({ fileContextPath: context })
    .fromBaseImage()
    .copy("link", "link")
    .copy("root", "/")
    .runCmd("echo $USER $PWD > first")
    .setEnvs({ PATH: "/opt/tools:$PATH", WORD: "it's $(id)" })
    .setWorkdir("/app")
    .copy("src/**/*.txt", "code/", { mode: 0o750 });

let built: BuildInfo;
let box: Sandbox;
const log: string[] = [];
const output = async (on: Sandbox, command: string) => (await on.commands.run(command)).stdout.trim();

before(async () => {
  const template = steps()
    .runCmd("seq 250")
    .setStartCmd('echo "$WORD $PWD" > /tmp/started; exec sleep 7777', waitForFile("/tmp/started"));
  built = await Template.build(template, "JS-App", { tags: ["default", "latest"], cpuCount: 1, memoryMB: 512, onBuildLogs: (e) => log.push(e.message) });
  box = await Sandbox.create("js-app", { envs: { SECRET: "kept" }, timeoutMs: 600_000 });
});
after(async () => {
  await box?.kill();
  await Sandbox.deleteSnapshot("js-app");
});

test("a sandbox has its template's files, folder, variables and running process", async () => {
  assert.equal(await output(box, "echo $USER $PWD $E2B_TEMPLATE_ID; cat ~/first; readlink ~/link"), `user /app ${built.templateId}\nuser /home/user\nnowhere`);
  assert.equal(await output(box, "find code -type f -printf '%p %u %m'; stat -c ' %U' /etc /etc/app.conf"), "code/deep/main.txt user 750 root\n user");
  assert.match(await output(box, "echo $PATH"), /(^|:)\/opt\/tools:/);
  assert.equal(await output(box, "cat /tmp/started; pgrep -u user -cfx 'sleep 7777'"), "it's $(id) /app\n1");
  const info = await box.getInfo();
  assert.deepEqual([info.templateId, info.name, info.cpuCount, info.memoryMB], [built.templateId, "js-app", 1, 512]);
});

test("the log has each line once, over several pages", () => {
  assert.deepEqual(log.filter((line) => /^\d+$/.test(line)), Array.from({ length: 250 }, (_, i) => String(i + 1)));
});

test("a failed step has its number, the steps before skipCache are cached, and the template stays as it was", async () => {
  const lines: string[] = [];
  const failing = steps().skipCache().runCmd("seq 250").runCmd("echo last words; exit 3");
  await assert.rejects(Template.build(failing, "js-app", { onBuildLogs: (e) => lines.push(e.message) }), (error) => {
    assert.ok(error instanceof BuildError);
    assert.equal(error.message, "failed to run command 'echo last words; exit 3': exit status 3");
    return true;
  });
  assert.equal(lines.filter((line) => line.endsWith("(cached)")).length, 5);
  const buildId = /Build ID: (\S+)/.exec(lines.join("\n"))![1]!;
  const { status, reason } = await Template.getBuildStatus({ templateId: built.templateId, buildId });
  assert.deepEqual([status, reason?.step, reason?.logEntries.some((e) => e.message === "last words")], ["error", "8", true]);
  assert.deepEqual((await Template.getTags("js-app")).map((t) => t.buildId), [built.buildId, built.buildId]);
});

test("tags come and go", async () => {
  assert.equal((await Template.assignTags(`js-app:${built.buildId}`, ["v1"])).buildId, built.buildId);
  await Template.removeTags("js-app", ["latest"]);
  assert.deepEqual((await Template.getTags(built.templateId)).map((t) => t.tag), ["default", "v1"]);
  assert.deepEqual([await Template.exists("js-app:v1"), await Template.exists("js-app:latest")], [true, false]);
});

test("an unknown template is not pulled, and hob's own images are no templates to change", async () => {
  await assert.rejects(Sandbox.create("ubuntu:22.04"), /404.*not found/);
  await assert.rejects(Sandbox.deleteSnapshot("base"), /no template/);
  await assert.rejects(Template.build(Template().fromBaseImage(), "base"), /the server's/);
});

test("a snapshot has the memory and variables of a sandbox, and outlives it", async () => {
  const { pid } = await box.commands.run("exec sleep 8888", { background: true, timeoutMs: 0 });
  const { snapshotId } = await box.createSnapshot();
  assert.equal(await output(box, "echo later | tee /tmp/later"), "later");
  assert.deepEqual((await box.listSnapshots().nextItems()).map((s) => s.snapshotId), [snapshotId]);
  await box.kill();
  box = await Sandbox.create(snapshotId);
  assert.deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)], [true, false]);
  assert.equal(await output(box, `echo $SECRET $E2B_SANDBOX_ID $PWD $(ps -o args= ${pid}); ! [ -e /tmp/later ]`), `kept ${box.sandboxId} /app sleep 8888`);
});
