import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { AuthenticationError, Sandbox, SandboxNotFoundError, TimeoutError } from "e2b";

const run = randomUUID();
const metadata = { run, "a b%": "c&d=+é" };
const options = { metadata, timeoutMs: 600_000, idempotencyKey: run, lifecycle: { onTimeout: "pause", autoResume: true } } as const;

let box: Sandbox;
before(async () => {
  box = await Sandbox.create(options);
});
after(() => box.kill());

const output = async (from: Sandbox, command: string) => (await from.commands.run(command)).stdout.trim();

async function until(holds: () => Promise<boolean>) {
  while (!(await holds())) await sleep(100);
}

test("a create that is sent again makes no second sandbox", async () => {
  assert.equal((await Sandbox.create(options)).sandboxId, box.sandboxId);
  await assert.rejects(Sandbox.create({ ...options, timeoutMs: 1000 }), /another request/);
});

test("info, and a deadline that only setTimeout shortens", async () => {
  const info = await box.getInfo();
  assert.deepEqual([info.state, info.name, info.metadata, info.lifecycle?.onTimeout], ["running", "base", metadata, "pause"]);
  await Sandbox.connect(box.sandboxId, { timeoutMs: 1000 });
  assert.deepEqual((await box.getInfo()).endAt, info.endAt);
  await box.setTimeout(400_000);
  assert.ok((await box.getInfo()).endAt < info.endAt);
});

test("metrics are the guest's own", async () => {
  await until(async () => (await box.getMetrics()).length > 0);
  const [sample] = await box.getMetrics();
  const expected = await output(box, "awk '/MemTotal/ { print $2 }' /proc/meminfo; stat -f -c '%b %S' /");
  const [kilobytes, blocks, blockSize] = expected.split(/\s/).map(Number);
  assert.deepEqual([sample.memTotal, sample.diskTotal], [kilobytes * 1024, blocks * blockSize]);
  assert.ok(sample.memUsed > 0 && sample.memUsed < sample.memTotal && sample.diskUsed > 0);
  assert.deepEqual(await box.getMetrics({ start: new Date(1000), end: new Date(2000) }), []);
});

test("the deadline pauses it, and traffic finds its processes again", async () => {
  const job = await box.commands.run("sleep 600", { background: true, timeoutMs: 0 });
  const cutOff = assert.rejects(job.wait(), TimeoutError);
  await box.setTimeout(1000);
  await cutOff;
  assert.equal(await box.isRunning(), false);
  assert.equal((await box.getInfo()).state, "paused");
  assert.equal(await box.pause(), false);
  assert.equal(await output(box, `cat /proc/${job.pid}/comm`), "sleep");
  assert.equal((await box.getInfo()).state, "running");
});

test("a fork has its processes, is listed, and ends at its own deadline", async () => {
  const [fork] = await box.fork({ timeoutMs: 600_000 });
  assert.ok(fork instanceof Sandbox);
  try {
    assert.equal(await output(fork, "echo $E2B_SANDBOX_ID $(grep -lx sleep /proc/*/comm | wc -l)"), `${fork.sandboxId} 1`);
    assert.notEqual(fork.trafficAccessToken, box.trafficAccessToken);
    const pages: string[][] = [];
    for (const paginator = Sandbox.list({ query: { metadata }, limit: 1 }); paginator.hasNext; ) {
      pages.push((await paginator.nextItems()).map((listed) => listed.sandboxId));
    }
    assert.deepEqual(pages, [[fork.sandboxId], [box.sandboxId]]);
    await fork.setTimeout(1000);
    await until(async () => !(await fork.isRunning()));
    const paused = await Sandbox.list({ query: { metadata, state: ["paused"] } }).nextItems();
    assert.deepEqual(paused.map((listed) => listed.sandboxId), [fork.sandboxId]);
  } finally {
    assert.equal(await fork.kill(), true);
  }
  assert.equal(await fork.kill(), false);
  await assert.rejects(Sandbox.connect(fork.sandboxId), SandboxNotFoundError);
});

test("what cannot be done is refused by name", async () => {
  await assert.rejects(Sandbox.create({ mcp: {} }), /mcp is not supported/);
  await assert.rejects(Sandbox.create("no-such-template"), /no-such-template/);
  await assert.rejects(Sandbox.create({ apiKey: "e2b_00" }), AuthenticationError);
});
