"""Contexts: each keeps a kernel, and runs one execution at a time."""

import asyncio
import os
import uuid
from dataclasses import dataclass, field

import events
from kernel import COMMANDS, Kernel, KernelDied
from refusal import Refusal

MAX_CONTEXTS = 32
MAX_WAITING = 64
DEFAULT_CWD = "/home/user"
SHORT_NAMES = {"js": "javascript", "ts": "typescript"}

# Code that takes a kernel through what it loads at a first execution, and leaves nothing behind.
REHEARSALS = {"python": "print(end=''); display([1])", "javascript": "", "bash": "true"}


def language_named(name: str) -> str:
    language = SHORT_NAMES.get(name.lower(), name.lower())
    if language not in COMMANDS:
        raise Refusal(400, f"there is no kernel for the language {name[:40]!a}; choose one of {', '.join(COMMANDS)}")
    return language


@dataclass
class Job:
    code: str
    variables: dict[str, str]  # the sandbox's
    temporary: dict[str, str]  # for this execution alone
    answer: events.Answer = field(default_factory=events.Answer)


class Context:
    def __init__(self, language: str, cwd: str) -> None:
        self.id = str(uuid.uuid4())
        self.language = language
        self.cwd = cwd
        self.used = False  # whether its kernel has run anyone's code
        self._kernel: Kernel | None = None
        self._variables: dict[str, str] = {}  # those of the sandbox that the kernel has
        self._removed = False
        self._jobs: set[asyncio.Task[None]] = set()
        self._turn = asyncio.Lock()
        self._changing = asyncio.Lock()  # held to start or kill the kernel, which must not wait for a turn

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    async def start(self, variables: dict[str, str]) -> Kernel:
        async with self._changing:
            if self._removed:
                raise KernelDied("the context was removed")
            if self._kernel is None or not self._kernel.alive:
                self._kernel, self._variables, self.used = None, variables, False
                self._kernel = await Kernel.start(self.language, self.cwd if os.path.isdir(self.cwd) else "/", variables)
            return self._kernel

    async def stop(self, for_good: bool = False) -> None:
        self._removed |= for_good
        async with self._changing:
            kernel, self._kernel = self._kernel, None
            if kernel is not None:
                await kernel.kill()

    async def rehearse(self) -> None:
        async with self._turn:
            kernel = await self.start({})
            await kernel.execute(REHEARSALS[self.language], {}, events.Answer(), counted=False)

    def submit(self, job: Job) -> None:
        """The job outlives its request, so that the next waits until an interrupted one has really ended."""
        if len(self._jobs) >= MAX_WAITING:
            raise Refusal(429, f"{MAX_WAITING} executions already wait in this context; let them end, or restart it")
        task = asyncio.create_task(self._run_in_turn(job))
        self._jobs.add(task)
        task.add_done_callback(self._jobs.discard)

    async def _run_in_turn(self, job: Job) -> None:
        try:
            async with self._turn:
                await self._run(job)
        except KernelDied as death:
            self.used &= job.answer.abandoned.is_set()  # if nobody hears of it now, the next execution tells
            job.answer.add(events.error("KernelDied", f"{death}. Its state is lost, and the next execution starts a new one"))
        finally:
            job.answer.finish()

    async def _run(self, job: Job) -> None:
        if self.used and self._kernel is not None and not self._kernel.alive:
            job.answer.add(events.output("stderr", "[the kernel had ended, so this runs in a new one, without the earlier state]\n"))
        kernel = await self.start(job.variables)
        if job.answer.abandoned.is_set():
            return
        # Only the changes, so that what code has set for itself stays.
        names = self._variables.keys() | job.variables.keys()
        changed = (name for name in names if job.variables.get(name) != self._variables.get(name))
        changes = {name: job.variables.get(name, os.environ.get(name)) for name in changed}
        setting = {"first": not self.used, "cwd": self.cwd, "variables": changes, "temporary": job.temporary}
        self._variables, self.used = job.variables, True
        await kernel.execute(job.code, setting, job.answer)


class Contexts:
    def __init__(self) -> None:
        self._defaults: dict[str, Context] = {}
        self.listed: dict[str, Context] = {}
        self.default("python")
        self.default("javascript")

    def find(self, context_id: str) -> Context:
        if context_id not in self.listed:
            raise Refusal(404, f"there is no context {context_id[:40]!a}; contexts end with a reboot, so make a new one")
        return self.listed[context_id]

    def default(self, language: str) -> Context:
        context = self._unlisted_default(language)
        return self.listed.setdefault(context.id, context)

    def _unlisted_default(self, language: str) -> Context:
        if language not in self._defaults:
            self._defaults[language] = Context(language, DEFAULT_CWD)
        return self._defaults[language]

    async def create(self, language: str, cwd: str, variables: dict[str, str]) -> Context:
        if len(self.listed.keys() - {context.id for context in self._defaults.values()}) >= MAX_CONTEXTS:
            raise Refusal(429, f"a sandbox may have {MAX_CONTEXTS} contexts besides the default ones; remove one")
        cwd = os.path.join(DEFAULT_CWD, cwd) if cwd else DEFAULT_CWD
        if not os.path.isdir(cwd):
            raise Refusal(400, f"the cwd {cwd[:200]!a} is not a folder; make it first")
        context = Context(language, cwd)
        self.listed[context.id] = context
        try:
            await asyncio.shield(context.start(variables))
        except BaseException:  # its maker may have left, and nobody else knows of it
            await self.remove(context)
            raise
        return context

    async def remove(self, context: Context) -> None:
        self.listed.pop(context.id, None)
        if self._defaults.get(context.language) is context:
            del self._defaults[context.language]
        await asyncio.shield(context.stop(for_good=True))

    async def warm(self) -> None:
        await asyncio.shield(asyncio.gather(*(self._unlisted_default(language).rehearse() for language in REHEARSALS)))
