import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { ALL_TRAFFIC, Sandbox, Secret } from "e2b";

// The server reaches api.example.com and elsewhere.example.com, which answer 401 without this.
const key = process.env.SERVICE_SECRET!;
const rules = { "*.example.com": [{ transform: { headers: { Authorization: `Bearer ${Secret.fill("js-key")}` } } }] };

let box: Sandbox;
before(async () => {
  await Secret.create("JS-key", key, { metadata: { team: "a" } });
  box = await Sandbox.create({ timeoutMs: 600_000, network: { allowOut: ["api.example.com"], denyOut: [ALL_TRAFFIC], rules } });
});
after(() => box.kill());

const fetched = async (url: string) => (await box.commands.run(`curl -s --http1.1 -w ' %{http_code}' -H 'Authorization: own' ${url} || true`)).stdout;

test("a rule adds a secret that the sandbox cannot read, and opens no host", async () => {
  assert.equal(await fetched("https://api.example.com/echo"), `you sent Bearer ${"*".repeat(key.length)} over HTTP/2.0 200`);
  assert.equal(await fetched("https://elsewhere.example.com/"), " 000");
  const { network } = await box.getInfo();
  assert.deepEqual([network?.allowOut, network?.denyOut, network?.rules], [["api.example.com"], [ALL_TRAFFIC], rules]);
});

test("a change of the secret counts at once", async () => {
  const updated = await Secret.update("js-key", "wrong");
  assert.deepEqual([updated.name, updated.version, updated.metadata], ["js-key", 2, { team: "a" }]);
  assert.match(await fetched("https://api.example.com/"), / 401$/);
  assert.deepEqual([await Secret.destroy(updated.secretId), await Secret.destroy("js-key"), await Secret.exists("js-key")], [true, false, false]);
  assert.match(await fetched("https://api.example.com/"), /no such secret.* 502$/s);
});

test("an update clears what it leaves out", async () => {
  await box.updateNetwork({});
  assert.match(await fetched("-k https://elsewhere.example.com/"), / 401$/);
  const { network } = await box.getInfo();
  assert.deepEqual([network?.allowOut, network?.rules], [undefined, undefined]);
});

test("secrets come in pages", async () => {
  for (const name of ["c", "a", "b"]) await Secret.create(name, "value");
  const pages = [];
  for (const list = Secret.list({ limit: 2 }); list.hasNext; ) pages.push((await list.nextItems()).map((secret) => secret.name));
  assert.deepEqual(pages, [["a", "b"], ["c"]]);
});

test("a proxy is refused by name", () => assert.rejects(Sandbox.create({ network: { egressProxy: { address: "proxy.test:1080" } } }), /egressProxy/));
