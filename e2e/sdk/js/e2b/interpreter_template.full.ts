import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox, Template } from "@e2b/code-interpreter";

test("a template that is built from the code interpreter's runs code", async (t) => {
  await Template.build(Template().fromTemplate("code-interpreter-v1").runCmd("echo built > /home/user/note"), "derived-interpreter");
  const box = await Sandbox.create("derived-interpreter", { envs: { WHOSE: "mine" } });
  t.after(() => box.kill());
  const execution = await box.runCode("import os; open('note').read().strip() + os.environ['WHOSE']", { timeoutMs: 170_000, requestTimeoutMs: 170_000 });
  assert.equal(execution.text, "builtmine");
});
