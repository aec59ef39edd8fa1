import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { AuthenticationError, FileNotFoundError, InvalidArgumentError, NotEnoughSpaceError, Sandbox } from "e2b";

let box: Sandbox, other: Sandbox;
before(async () => {
  [box, other] = await Promise.all([Sandbox.create({ timeoutMs: 600_000 }), Sandbox.create({ timeoutMs: 600_000 })]);
});
after(() => Promise.all([box.kill(), other.kill()]));

const sh = async (command: string) => (await box.commands.run(command)).stdout.trim();
const post = (url: string | URL, body: string | Uint8Array<ArrayBuffer>, headers: Record<string, string> = {}) =>
  fetch(url, { method: "POST", body, headers: { "Content-Type": "application/octet-stream", ...headers } });

test("a large file goes both ways as a form, a stream and gzip", async () => {
  const data = new Uint8Array(randomBytes(3 << 20));
  await box.files.write("big/form", data.buffer);
  await box.files.write("big/stream", new Blob([data]).stream());
  await box.files.write("big/gzip", data.buffer, { gzip: true });
  assert.equal(await sh("sha256sum big/* | cut -c1-64 | uniq -c | xargs"), "3 " + createHash("sha256").update(data).digest("hex"));
  for (const gzip of [false, true]) assert.ok(Buffer.from(await box.files.read("~/big/form", { format: "bytes", gzip })).equals(data));
});

test("several files keep their folders and odd names", async () => {
  const paths = ['odd/a "b".txt', "odd/é 日本;=.txt", "odd/deep/100%.txt"];
  const written = await box.files.writeFiles(paths.map((path) => ({ path, data: path })));
  assert.deepEqual(written.map((file) => file.path), paths.map((path) => "/home/user/" + path));
  for (const path of paths) assert.equal(await box.files.read(path), path);
});

test("the user of a call gives its home and the owner", async () => {
  assert.equal((await box.files.write("d/mine", "x", { user: "root" })).path, "/root/d/mine");
  assert.equal((await box.files.getInfo("/root/d")).owner, "root");
  await sh("sudo chmod 4755 /root/d/mine");
  await box.files.write("/root/d/mine", "y");
  assert.equal(await sh("sudo stat -c '%U:%G %a' /root/d/mine"), "user:user 755");
  await assert.rejects(box.files.read("x", { user: "nobody-here" }), AuthenticationError);
  await assert.rejects(box.files.list(".", { user: "nobody-here" }), AuthenticationError);
});

test("folders are made, listed, moved and removed", async () => {
  assert.deepEqual([await box.files.makeDir("tree/a/b/c"), await box.files.makeDir("tree/a")], [true, false]);
  await box.files.write("tree/f", "1234", { metadata: { Kind: "test" } });
  await sh(String.raw`cd tree; ln -s a to-a; ln -s nowhere broken; touch $'\xff'`);
  const listed = await box.files.list("tree", { depth: 2 });
  assert.deepEqual(listed.map((e) => [e.path.slice("/home/user/tree/".length), e.type, e.symlinkTarget]), [
    ["a", "dir", undefined], ["a/b", "dir", undefined], ["broken", "symlink", "nowhere"], ["f", "file", undefined],
    ["to-a", "symlink", "/home/user/tree/a"], ["\ufffd", "file", undefined],
  ]);
  const moved = await box.files.rename("tree/f", "tree/new/g");
  assert.deepEqual([moved.size, moved.permissions, moved.metadata], [4, "-rw-r--r--", { kind: "test" }]);
  for (const refused of [() => box.files.makeDir("tree/new/g"), () => box.files.list("tree/new/g"), () => box.files.read("tree"),
    () => box.files.remove(""), () => box.files.write("tree/new/g/h", ""), () => box.files.write("m", "", { metadata: { k: "v".repeat(5000) } })]) {
    await assert.rejects(refused, InvalidArgumentError);
  }
  await box.files.remove("tree");
  await box.files.remove("tree");
  await assert.rejects(box.files.getInfo("tree"), FileNotFoundError);
});

test("a full disk says so, and keeps the old file", async () => {
  await sh("mkdir small && sudo mount -t tmpfs -o size=64k none small");
  await box.files.write("small/f", "old");
  await assert.rejects(box.files.write("small/f", new ArrayBuffer(4 << 20)), NotEnoughSpaceError);
  assert.equal(await box.files.read("small/f"), "old");
});

test("a watch sees each kind of change", async () => {
  await box.files.makeDir("watched/sub");
  const seen = new Set<string>();
  const watch = await box.files.watchDir("watched", (e) => void seen.add(`${e.type} ${e.name}`), { recursive: true, timeoutMs: 0 });
  await box.files.write("watched/sub/f", "x");
  await sh("cd watched; mv sub/f g; rm g");
  while (!seen.has("remove g")) await sleep(50);
  await watch.stop();
  assert.deepEqual([...seen], ["create sub/f", "chmod sub/f", "write sub/f", "rename sub/f", "create g", "remove g"]);
});

test("a download has ranges, and is never a page", async () => {
  await box.files.write("page.html", "<script>alert(1)</script>");
  const url = await box.downloadUrl("page.html");
  const part = await fetch(url, { headers: { Range: "bytes=1-6" } });
  assert.deepEqual([part.status, await part.text(), part.headers.get("Content-Range")], [206, "script", "bytes 1-6/25"]);
  assert.equal(part.headers.get("Content-Type"), "application/octet-stream");
  assert.match(part.headers.get("Content-Disposition") ?? "", /^attachment/);
  assert.match(part.headers.get("Content-Security-Policy") ?? "", /^sandbox/);
  assert.equal((await fetch(url, { headers: { Range: "bytes=25-" } })).status, 416);
});

test("a signed URL opens one file of one sandbox, one way, for a time", async () => {
  await Promise.all([box.files.write("secret", "mine"), other.files.write("secret", "theirs")]);
  const read = await box.downloadUrl("secret", { useSignatureExpiration: 600 });
  assert.equal(await (await fetch(read)).text(), "mine");
  assert.equal(await (await fetch(await other.downloadUrl("secret"))).text(), "theirs");

  const changed = (name: string, value?: string) => {
    const url = new URL(read);
    value === undefined ? url.searchParams.delete(name) : url.searchParams.set(name, value);
    return fetch(url);
  };
  const refused = [
    fetch(read, { headers: { "E2b-Sandbox-Id": other.sandboxId, "E2b-Sandbox-Port": "49983" } }),
    post(read, "overwritten"), fetch(await box.uploadUrl("secret")),
    changed("path", "page.html"), changed("username", "root"), changed("signature_expiration"), changed("signature_expiration", "99999999999"),
    fetch(await box.downloadUrl("secret", { useSignatureExpiration: -5 })), post(await box.uploadUrl("secret", { useSignatureExpiration: -5 }), "late"),
  ];
  assert.deepEqual((await Promise.all(refused)).map((answer) => answer.status), refused.map(() => 401));
  assert.equal(await box.files.read("secret"), "mine");

  const form = new FormData();
  form.append("file", new Blob(["new"]), "/tmp/elsewhere");
  assert.equal((await fetch(await box.uploadUrl("secret"), { method: "POST", body: form })).status, 200);
  assert.deepEqual([await box.files.read("secret"), await other.files.read("secret"), await box.files.exists("/tmp/elsewhere")], ["new", "theirs", false]);
});

test("a malformed upload is refused, and changes nothing", async () => {
  await box.files.write("kept", "old");
  const url = await box.uploadUrl("kept");
  const cutForm = '--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nhalf';
  const answers = [
    await post(url, new Uint8Array(gzipSync("new contents").subarray(0, -4)), { "Content-Encoding": "gzip" }),
    await post(url, "plain", { "Content-Encoding": "gzip" }), await post(url, "x", { "Content-Encoding": "br" }),
    await post(url, cutForm, { "Content-Type": "multipart/form-data; boundary=b" }), await post(url, "x", { "Content-Type": "text/plain" }),
  ];
  assert.deepEqual(answers.map((answer) => answer.status), answers.map(() => 400));
  assert.equal(await box.files.read("kept"), "old");
});
