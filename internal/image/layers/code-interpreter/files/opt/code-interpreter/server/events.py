"""Turns a kernel's messages into the lines of an execution's answer, and holds those until they are sent."""

import asyncio
import json
from datetime import UTC, datetime
from typing import Any

type Event = dict[str, Any]

MAX_LINE = 32 << 20
MAX_UNSENT = 64 << 20

FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/javascript": "javascript",
    "application/json": "json",
    "e2b/data": "data",
    "e2b/chart": "chart",
}


def output(stream: str, text: str) -> Event:
    return {"type": stream, "text": text, "timestamp": datetime.now(UTC).isoformat()}


def error(name: str, value: str, traceback: str = "") -> Event:
    return {"type": "error", "name": name, "value": value, "traceback": traceback}


def result(bundle: dict[str, Any], is_main: bool) -> Event:
    event: Event = {"type": "result", "is_main_result": is_main}
    for mime, value in bundle.items():
        if mime in FORMATS:
            event[FORMATS[mime]] = value
        else:
            event.setdefault("extra", {})[mime] = value
    text = event.get("text")
    if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        event["text"] = text[1:-1]
    return event


def from_message(kind: str, content: dict[str, Any]) -> Event | None:
    match kind:
        case "execute_input":
            return {"type": "number_of_executions", "execution_count": content["execution_count"]}
        case "stream" if content["text"]:
            return output("stderr" if content["name"] == "stderr" else "stdout", content["text"])
        case "execute_result" | "display_data":
            return result(content["data"], kind == "execute_result")
        case "error":  # bash_kernel's have no name
            return error(content["ename"] or "ExitStatus", content["evalue"], "\n".join(content["traceback"]))
    return None


def encode(event: Event) -> bytes:
    """Gives only ASCII, since the JavaScript SDK spoils a character that arrives in two pieces."""
    try:
        line = json.dumps(event, allow_nan=False, separators=(",", ":"))
    except ValueError:  # NaN and Infinity are not JSON
        return encode(json.loads(json.dumps(event), parse_constant=lambda _: None))
    if len(line) > MAX_LINE:
        return encode(output("stderr", f"[a {event['type']} of more than {MAX_LINE >> 20} MiB was left out; write it to a file]\n"))
    return line.encode() + b"\n"


class Answer:
    """A kernel cannot be slowed, so the execution is abandoned if its reader falls too far behind."""

    def __init__(self) -> None:
        self.abandoned = asyncio.Event()
        self.finished = False
        self._unsent = bytearray()
        self._news = asyncio.Event()

    def add(self, event: Event) -> None:
        if self.abandoned.is_set():
            return
        if len(self._unsent) > MAX_UNSENT:
            self.abandoned.set()
            event = error("OutputLimit", f"more than {MAX_UNSENT >> 20} MiB of output was unread, so the code was interrupted")
        self._unsent += encode(event)
        self._news.set()

    def finish(self) -> None:
        self._unsent += encode({"type": "end_of_execution"})
        self.finished = True
        self._news.set()

    async def take(self, patience: float) -> bytearray:
        """Returns the next lines, or nothing after the last."""
        try:
            async with asyncio.timeout(patience):
                if not self.finished:
                    await self._news.wait()
        except TimeoutError:
            self._unsent += encode({"type": "keepalive"})
        self._news.clear()
        lines, self._unsent = self._unsent, bytearray()
        return lines
