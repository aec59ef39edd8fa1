import asyncio
import io
import os
import urllib.request

import pytest
from e2b import AsyncSandbox, AsyncVolume, FileNotFoundException, NotFoundException, RateLimitException, Sandbox, Volume


@pytest.fixture(scope="module")
def box():
    sandbox = Sandbox.create(timeout=600)
    yield sandbox
    sandbox.kill()


def changes(watch):
    return [f"{event.type.value} {event.name}" for event in watch.get_new_events()]


def test_files_go_both_ways(box):
    data = os.urandom(1 << 20)
    box.files.write("stream", io.BytesIO(data), gzip=True, metadata={"kind": "noise"})
    assert b"".join(box.files.read("stream", format="stream")) == data
    assert box.files.get_info("stream").metadata == {"kind": "noise"}
    names = ['many/a "b"', "many/back\\slash", "many/é"]
    box.files.write_files([{"path": name, "data": name} for name in names])
    assert [entry.path for entry in box.files.list("many")] == ["/home/user/" + name for name in names]
    assert urllib.request.urlopen(box.download_url("many/é", use_signature_expiration=600)).read().decode() == "many/é"


def test_a_poll_has_every_earlier_change_even_after_a_pause(box):
    box.files.make_dir("polled")
    watch = box.files.watch_dir("polled")
    box.files.write("polled/f", "x")
    assert changes(watch) == ["create f", "chmod f", "write f"]
    box.files.rename("polled/f", "polled/g")
    box.pause()
    box.connect()
    box.files.remove("polled/g")
    assert changes(watch) == ["rename f", "create g", "remove g"]
    assert changes(watch) == []
    watch.stop()
    with pytest.raises(NotFoundException):
        watch.stop()


def test_watchers_are_limited(box):
    watches = [box.files.watch_dir("/srv") for _ in range(64)]
    with pytest.raises(RateLimitException, match="64 watches"):
        box.files.watch_dir("/srv")
    watches.pop().stop()
    for watch in [*watches, box.files.watch_dir("/srv")]:
        watch.stop()


def test_a_watcher_that_overflows_says_so(box):
    deep = "flood" + ("/" + "d" * 250) * 12
    box.files.make_dir(deep)
    watch = box.files.watch_dir("flood", recursive=True)
    box.commands.run(f"cd {deep}; for i in {{1..400}}; do : > a; : > b; : > c; : > d; done")
    assert changes(watch)[0] == f"create {deep.removeprefix('flood/')}/a"
    with pytest.raises(RateLimitException, match="some are lost"):
        changes(watch)
    watch.stop()


@pytest.mark.anyio
async def test_async_files_and_watch(box):
    same = await AsyncSandbox.connect(box.sandbox_id)
    await same.files.make_dir("streamed")
    events = asyncio.Queue()
    watch = await same.files.watch_dir("streamed", events.put_nowait, include_entry=True)
    await same.files.write("streamed/f", b"four")
    first = await events.get()
    await watch.stop()
    assert (first.type.value, first.name, first.entry.size, first.entry.owner) == ("create", "f", 4, "user")
    with pytest.raises(FileNotFoundException):
        await same.files.read("streamed/none")


@pytest.mark.anyio
async def test_a_volume_from_both_clients():
    volume = Volume.create(f"py_{os.getpid()}")
    assert volume.write_file("/a/b", io.BytesIO(b"bytes"), mode=0o600, force=True).mode == 0o600
    same = await AsyncVolume.connect(volume.volume_id)
    assert await same.read_file("/a/b") == "bytes"
    assert [(entry.name, entry.size) for entry in await same.list("/a")] == [("b", 5)]
    await same.remove("/a")
    assert not volume.exists("/a/b")
    assert volume.name in [listed.name for listed in Volume.list()]
    assert await AsyncVolume.destroy(volume.volume_id)
