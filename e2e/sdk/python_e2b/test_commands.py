import hashlib

import pytest
from e2b import AsyncSandbox, CommandExitException, InvalidArgumentException, PtySize, Sandbox, TimeoutException


@pytest.fixture(scope="module")
def box():
    with Sandbox.create(timeout=600) as made:
        yield made


def test_a_failure_carries_its_code_and_output(box):
    with pytest.raises(CommandExitException) as caught:
        box.commands.run('echo "$A"; whoami >&2; exit 3', envs={"A": "b=c"}, user="root")
    assert (caught.value.exit_code, caught.value.stdout, caught.value.stderr) == (3, "b=c\n", "root\n")


def test_streamed_input_arrives_whole_and_in_order(box):
    chunks = [bytes([i]) * 20_000 for i in range(40)]
    command = box.commands.run("md5sum", background=True, stdin=True)
    box.commands.stream_input(command.pid, chunks)
    command.send_stdin("more")
    command.close_stdin()
    assert command.wait().stdout.split()[0] == hashlib.md5(b"".join(chunks) + b"more").hexdigest()


def test_another_shell(box):
    assert box.commands.run("echo $0", shell=["sh", "-c"]).stdout == "sh\n"
    with pytest.raises(InvalidArgumentException, match="no-such-shell: command not found"):
        box.commands.run("true", shell=["no-such-shell", "-c"])


def test_a_timeout(box):
    with pytest.raises(TimeoutException):
        box.commands.run("sleep 600", timeout=0.5)


def test_git(box):
    box.git.init("/home/user/repo", initial_branch="trunk")
    assert box.git.status("/home/user/repo").current_branch == "trunk"


@pytest.mark.anyio
async def test_async_commands_and_terminals(box):
    same = await AsyncSandbox.connect(box.sandbox_id)
    command = await same.commands.run("sleep 600", background=True)
    assert command.pid in [p.pid for p in await same.commands.list()]
    assert await command.kill()
    with pytest.raises(CommandExitException, match="code -1"):
        await command.wait()

    screen = bytearray()
    terminal = await same.pty.create(PtySize(rows=30, cols=90), on_data=screen.extend)
    await same.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    await terminal.wait()
    assert b"30 90" in screen
