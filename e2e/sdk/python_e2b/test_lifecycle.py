import uuid

import anyio
import pytest
from e2b import AsyncSandbox, Sandbox, SandboxNotFoundException, SandboxQuery, SandboxState, TimeoutException

METADATA = {"run": str(uuid.uuid4()), "a b%": "c&d=+é"}
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


@pytest.fixture(scope="module")
def box():
    sandbox = Sandbox.create(timeout=600, metadata=METADATA, lifecycle={"paused_retention": 7200})
    yield sandbox
    sandbox.kill()


def listed(state):
    return [info.sandbox_id for info in Sandbox.list(SandboxQuery(metadata=METADATA, state=[state])).next_items()]


def test_a_pause_keeps_memory_until_a_connect(box):
    boot = box.commands.run(BOOT_ID).stdout
    assert box.pause(strict=True) is True
    assert box.pause() is False
    assert not box.is_running()
    assert (listed(SandboxState.PAUSED), listed(SandboxState.RUNNING)) == ([box.sandbox_id], [])
    with pytest.raises((TimeoutException, SandboxNotFoundException)):
        box.files.list("/")
    box.connect()
    assert box.commands.run(BOOT_ID).stdout == boot


def test_a_pause_without_memory_keeps_files(box):
    boot = box.commands.run(f"echo kept > note; {BOOT_ID}").stdout
    box.pause(mode="filesystem")
    info = box.get_info()
    assert round((info.paused_expires_at - info.end_at).total_seconds() / 60) == 120
    box.set_paused_retention(None)
    assert box.get_info().paused_expires_at is None
    box.connect()
    note, now = box.commands.run(f"cat note; {BOOT_ID}").stdout.split()
    assert note == "kept" and now != boot.strip()


@pytest.mark.anyio
async def test_the_deadline_kills_it(box):
    same = await AsyncSandbox.connect(box.sandbox_id)
    assert (await same.get_info()).metadata == METADATA
    while not await same.get_metrics():
        await anyio.sleep(0.1)
    await same.set_timeout(1)
    while await same.is_running():
        await anyio.sleep(0.1)
    with pytest.raises(SandboxNotFoundException):
        await same.get_info()
    assert await same.kill() is False
