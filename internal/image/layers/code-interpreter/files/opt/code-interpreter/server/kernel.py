"""One Jupyter kernel's process, and the channels to it."""

import asyncio
import contextlib
import logging
import os
import shutil
import signal
import tempfile
from asyncio.subprocess import DEVNULL
from typing import Any

import events
import zmq
import zmq.asyncio
from jupyter_client.asynchronous.client import AsyncKernelClient

START_SECONDS = 300
INTERRUPT_SECONDS = 5

HOME = "/opt/code-interpreter"
COMMANDS = {
    "python": ["/usr/bin/python3", f"{HOME}/kernels/python.py"],
    "bash": ["/usr/bin/python3", f"{HOME}/kernels/bash.py"],
    "javascript": ["/usr/bin/node", f"{HOME}/javascript/kernel.js", "javascript"],
    "typescript": ["/usr/bin/node", f"{HOME}/javascript/kernel.js", "typescript"],
}

sockets = zmq.asyncio.Context()
sockets.setsockopt(zmq.RCVHWM, 0)  # or else a burst of output would lose messages


class KernelDied(Exception):
    pass


class Execution:
    def __init__(self, answer: events.Answer) -> None:
        self.answer = answer
        self.begun = asyncio.Event()
        self.over = asyncio.Event()


class Kernel:
    def __init__(self, client: AsyncKernelClient, process: asyncio.subprocess.Process, folder: str) -> None:
        self._client = client
        self._process = process
        self._executions: dict[str, Execution] = {}
        self._replied = asyncio.Event()
        self._heard = asyncio.Event()
        self._ended = asyncio.create_task(self._attend(folder))

    @classmethod
    async def start(cls, language: str, cwd: str, variables: dict[str, str]) -> "Kernel":
        folder = tempfile.mkdtemp(prefix="kernel-", dir="/run" if os.access("/run", os.W_OK) else None)
        client = AsyncKernelClient(context=sockets, transport="ipc", ip=f"{folder}/channel", connection_file=f"{folder}/connection.json")
        client.session.key = os.urandom(16).hex().encode()
        try:
            client.write_connection_file()
            process = await asyncio.create_subprocess_exec(
                *COMMANDS[language], "-f", client.connection_file,
                cwd=cwd, env=os.environ | variables, stdin=DEVNULL, stdout=DEVNULL, start_new_session=True,
            )
        except OSError as problem:
            shutil.rmtree(folder)
            raise KernelDied(f"the kernel cannot start: {problem}") from problem
        kernel = cls(client, process, folder)
        try:
            async with asyncio.timeout(START_SECONDS):
                await kernel._unless_dead(asyncio.create_task(kernel._greet()))
        except TimeoutError:
            await kernel.kill()
            raise KernelDied(f"the kernel did not start in {START_SECONDS} s") from None
        return kernel

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    async def execute(self, code: str, setting: dict[str, Any], answer: events.Answer, counted: bool = True) -> None:
        """Runs code to its end. Our kernels apply the setting first."""
        content = {"code": code, "silent": not counted, "store_history": counted, "allow_stdin": False, "stop_on_error": False}
        request = self._client.session.msg("execute_request", content, metadata={"hob": setting})
        execution = self._executions[request["msg_id"]] = Execution(answer)
        interrupter = asyncio.create_task(self._interrupt_if_abandoned(execution))
        try:
            self._client.shell_channel.send(request)
            await self._unless_dead(asyncio.create_task(execution.over.wait()))
        finally:
            interrupter.cancel()
            del self._executions[request["msg_id"]]

    async def kill(self) -> None:
        self._signal(signal.SIGKILL)
        await asyncio.wait([self._ended])

    def _signal(self, number: int) -> None:
        if not self._ended.done():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    async def _interrupt_if_abandoned(self, execution: Execution) -> None:
        await execution.answer.abandoned.wait()
        await execution.begun.wait()  # an idle kernel ignores the signal
        while True:
            self._signal(signal.SIGINT)
            await asyncio.sleep(INTERRUPT_SECONDS)

    async def _unless_dead(self, work: asyncio.Task[Any]) -> None:
        done, _ = await asyncio.wait([work, self._ended], return_when=asyncio.FIRST_COMPLETED)
        work.cancel()
        if work not in done:
            status = self._ended.result()
            if status == -signal.SIGKILL:
                raise KernelDied("the kernel was killed: it ran out of memory, or its context was restarted or removed")
            raise KernelDied(f"the kernel ended by signal {-status}" if status < 0 else f"the kernel exited with status {status}")

    async def _greet(self) -> None:
        """Asks until the broadcasts arrive too, since those from before our subscription are lost."""
        while not self._heard.is_set():
            self._replied.clear()
            self._client.kernel_info()
            await self._replied.wait()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._heard.wait(), 0.2)

    async def _attend(self, folder: str) -> int:
        readers = [asyncio.create_task(self._read_broadcasts()), asyncio.create_task(self._read_replies())]
        status = await self._process.wait()
        self._signal(signal.SIGKILL)  # what it started
        for reader in readers:
            reader.cancel()
        await asyncio.wait(readers)
        self._client.iopub_channel.close()
        self._client.shell_channel.close()
        shutil.rmtree(folder, ignore_errors=True)
        return status

    async def _read_replies(self) -> None:
        """They say nothing that the broadcasts do not."""
        while True:
            await self._client.shell_channel.socket.recv_multipart()
            self._replied.set()

    async def _read_broadcasts(self) -> None:
        while True:
            try:
                self._take(await self._client.get_iopub_msg())
            except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
                logging.exception("a kernel sent a malformed message")
            await asyncio.sleep(0)  # a flood must not starve the other contexts

    def _take(self, message: dict[str, Any]) -> None:
        self._heard.set()
        execution = self._executions.get(message["parent_header"].get("msg_id"))
        if execution is None:
            return
        kind, content = message["msg_type"], message["content"]
        if kind == "execute_input":
            execution.begun.set()
        if kind == "status" and content["execution_state"] == "idle":
            execution.over.set()
        elif event := events.from_message(kind, content):
            execution.answer.add(event)
