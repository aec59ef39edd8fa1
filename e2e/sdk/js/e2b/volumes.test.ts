import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { Sandbox, Volume, VolumeNotFoundError, VolumePathNotFoundError } from "e2b";

const name = `Shared_Data-${process.pid}`;
let volume: Volume, box: Sandbox;
before(async () => {
  volume = await Volume.create(name);
});
after(async () => {
  await box?.kill();
  await Volume.destroy(volume.volumeId);
});

const sh = async (command: string) => (await box.commands.run(command)).stdout.trim();

test("a volume keeps the name that it was given", async () => {
  assert.deepEqual((await Volume.list()).filter((v) => v.volumeId === volume.volumeId), [{ volumeId: volume.volumeId, name }]);
  assert.equal((await Volume.connect(volume.volumeId)).name, name);
  await assert.rejects(Volume.create(name), /already exists/);
  await assert.rejects(Volume.create("a/b"), /not valid/);
  await assert.rejects(Volume.connect("volume-none"), VolumeNotFoundError);
});

test("its files are served while no sandbox has it", async () => {
  assert.deepEqual(await volume.list("/"), []);
  await assert.rejects(volume.writeFile("/in/a", "one"), VolumePathNotFoundError);
  await volume.writeFile("/in/a", "one", { force: true });
  await assert.rejects(volume.writeFile("/in/a", "two"), /exists/);
  await assert.rejects(volume.makeDir("/in"), /exists/);
  const made = await volume.makeDir("/private", { uid: 7, gid: 8, mode: 0o700 });
  assert.deepEqual([made.type, made.uid, made.gid, made.mode], ["directory", 7, 8, 0o700]);
  const changed = await volume.updateMetadata("/private", { uid: 0, mode: 0o750 });
  assert.deepEqual([changed.uid, changed.gid, changed.mode], [0, 8, 0o750]);
  assert.deepEqual((await volume.list("/", { depth: 2 })).map((e) => e.path), ["/in", "/in/a", "/private"]);
  await volume.remove("/private");
  assert.deepEqual([await volume.exists("/private"), await volume.readFile("in/../../in/a")], [false, "one"]);
});

test("a sandbox takes it over, and its user can write to it", async () => {
  box = await Sandbox.create({ volumeMounts: { "/mnt/data": volume }, timeoutMs: 600_000 });
  assert.deepEqual((await box.getInfo()).volumeMounts, [{ name, path: "/mnt/data" }]);
  assert.equal(await sh("cd /mnt/data; echo -n ' more' >> in/a; echo b > in/b; echo -n top > top; cat in/a"), "one more");
  assert.equal(await volume.readFile("/top"), "top");
  await volume.writeFile("/from-outside", "hello");
  assert.equal(await sh("cat /mnt/data/from-outside; stat -c ' %U' /mnt/data/from-outside"), "hello user");
  await assert.rejects(Sandbox.create({ volumeMounts: { "/data": name } }), /volumeMounts.*one writer/);
  await assert.rejects(Volume.destroy(volume.volumeId), /is attached/);
  await assert.rejects(box.createSnapshot(), /volume/);
});

test("no link or mount leads out of it", async () => {
  await sh("cd /mnt/data; ln -s /etc/passwd absolute; ln -s ../../etc relative; ln -s /top inside; mkdir over; sudo mount --bind /etc over");
  for (const path of ["/absolute", "/relative/passwd", "/over/passwd", "/../../etc/passwd"]) await assert.rejects(volume.readFile(path), VolumePathNotFoundError);
  await assert.rejects(volume.writeFile("/relative/planted", "x"), VolumePathNotFoundError);
  assert.equal(await volume.readFile("/inside"), "top");
  assert.equal((await volume.getInfo("/absolute")).target, "/etc/passwd");
});

test("a paused sandbox stays paused, and its volume can only be read", async () => {
  await sh("echo -n last > /mnt/data/unsynced");
  await box.pause();
  assert.equal(await volume.readFile("/unsynced"), "last");
  await assert.rejects(volume.writeFile("/refused", "x"), /not paused/);
  assert.equal((await box.getInfo()).state, "paused");
  await box.connect();
  await sh("echo -n ' word' >> /mnt/data/unsynced");
});

test("it outlives the sandbox", async () => {
  await box.kill();
  assert.equal(await volume.readFile("/unsynced"), "last word");
  assert.deepEqual([await Volume.destroy(volume.volumeId), await Volume.destroy(volume.volumeId)], [true, false]);
  await assert.rejects(volume.readFile("/top"), VolumePathNotFoundError);
});
