import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { Sandbox, type RunCodeLanguage } from "@e2b/code-interpreter";

const patient = { timeoutMs: 170_000, requestTimeoutMs: 170_000 };
const long = "v".repeat(100_000);
let box: Sandbox, twin: Sandbox;
before(async () => {
  box = await Sandbox.create({ envs: { WHOSE: "box", LONG: long }, ...patient, timeoutMs: 1_800_000 });
  twin = await Sandbox.create("code-interpreter", { ...patient, timeoutMs: 1_800_000 });
});
after(() => Promise.all([box.kill(), twin.kill()]));

/** Returns the last value, or else what was printed. */
async function say(language: RunCodeLanguage, code: string, envs?: Record<string, string>, on = box) {
  const execution = await on.runCode(code, { language, envs, ...patient });
  assert.equal(execution.error, undefined);
  return execution.text ?? execution.logs.stdout.join("").trim();
}

test("two sandboxes of the template share no random state", async () => {
  const draws: [RunCodeLanguage, string][] = [
    ["python", "import random; random.random()"],
    ["python", "import ssl; ssl.RAND_bytes(8).hex()"],
    ["python", "import tempfile; tempfile.mktemp()"],
    ["python", "import numpy; numpy.random.rand()"],
    ["javascript", "Math.random()"],
    ["javascript", "crypto.randomUUID()"],
    ["bash", "echo $RANDOM $RANDOM $RANDOM"],
  ];
  for (const [language, code] of draws) {
    const [ours, theirs] = await Promise.all([box, twin].map((on) => say(language, code, undefined, on)));
    assert.notEqual(ours, theirs, code);
  }
});

test("each kernel has its sandbox's variables, and an execution's for that alone", async () => {
  const reads: [RunCodeLanguage, string][] = [
    ["python", "import os; f'{os.getenv(\"WHOSE\")} {os.getenv(\"E2B_SANDBOX_ID\")} {os.getcwd()}'"],
    ["javascript", "`${process.env.WHOSE ?? 'None'} ${process.env.E2B_SANDBOX_ID} ${process.cwd()}`"],
    ["bash", 'echo "${WHOSE-None} $E2B_SANDBOX_ID $PWD"'],
  ];
  for (const [language, code] of reads) {
    assert.equal(await say(language, code, { WHOSE: "$(id) `x`" }), `$(id) \`x\` ${box.sandboxId} /home/user`);
    assert.equal(await say(language, code), `box ${box.sandboxId} /home/user`);
    assert.equal(await say(language, code, undefined, twin), `None ${twin.sandboxId} /home/user`);
  }
  assert.equal(await say("python", "len(os.environ['LONG'])"), String(long.length));
});

test("output streams, and a timeout interrupts the code and keeps the state", async () => {
  const loops: [RunCodeLanguage, string, string][] = [
    ["python", "kept = 7; print('begun', flush=True)\nwhile True: pass", "kept"],
    ["python", "import asyncio; print('begun', flush=True); await asyncio.sleep(9999)", "kept"],
    ["javascript", "let kept = 7; console.log('begun'); for (;;);", "kept"],
    ["bash", "kept=7; echo begun; sleep 9999", "echo $kept"],
  ];
  for (const [language, loop, read] of loops) {
    let heard = false;
    while (!heard) await assert.rejects(box.runCode(loop, { language, timeoutMs: 2000, onStdout: () => void (heard = true) }), /timed out/);
    assert.equal(await say(language, read), "7");
  }
});

test("JavaScript and TypeScript take imports, await, and a name declared again", async () => {
  await say("javascript", "import { basename } from 'node:path'; const n = 1");
  assert.equal(await say("javascript", "const n = await Promise.resolve(2); basename('/a/b') + n"), "b2");
  const { error } = await box.runCode("function f() {\n  throw new TypeError('nö')\n}\nf()", { language: "js", ...patient });
  assert.deepEqual([error?.name, error?.value], ["TypeError", "nö"]);
  assert.match(error!.traceback, /at f \(cell:2:9\)/);
  assert.equal(await say("typescript", "enum E { A = 4 }; const e: E = E.A; e"), "4");
});

test("a kernel that dies is reported, and replaced", async () => {
  const { error } = await twin.runCode("process.exit(3)", { language: "js", ...patient });
  assert.match(`${error?.name}: ${error?.value}`, /^KernelDied: .*status 3/);
  assert.equal(await say("javascript", "1 + 1", undefined, twin), "2");
});
