"""The HTTP routes, and the checks of what they are sent."""

import asyncio
import base64
import json
import os
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from contexts import Context, Contexts, Job, language_named
from kernel import KernelDied
from refusal import Refusal

PORT = 49999
MAX_BODY = 16 << 20
MAX_HEADER = 2 << 20
KEEPALIVE_SECONDS = 5

# A saved server cannot know the variables of the sandbox that it wakes in, so hob sends them with each request:
# NAME=VALUE, with a zero byte between them, in base64.
VARIABLES_HEADER = "Hob-Variables"

routes = web.RouteTableDef()
contexts = Contexts()


async def body_of(request: web.Request) -> dict[str, Any]:
    try:
        body = json.loads(await request.read() or b"{}")
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(413, f"a request may have {MAX_BODY >> 20} MiB; upload data as a file") from None
    except (ValueError, RecursionError) as problem:
        raise Refusal(400, f"the body is not JSON: {problem}") from None
    if not isinstance(body, dict):
        raise Refusal(400, "the body must be a JSON object")
    return body


def text_of(body: dict[str, Any], name: str) -> str:
    value = body.get(name)
    if not isinstance(value, str | None):
        raise Refusal(400, f"{name} must be a string")
    return valid_unicode(value or "", name)


def valid_unicode(text: str, name: str) -> str:
    try:
        text.encode()
    except UnicodeError:
        raise Refusal(400, f"{name} holds half of a surrogate pair") from None
    return text


def env_vars_of(body: dict[str, Any]) -> dict[str, str]:
    variables = body.get("env_vars") or {}
    if not isinstance(variables, dict):
        raise Refusal(400, "env_vars must be an object")
    for name, value in variables.items():
        if not name or "=" in name or not isinstance(value, str) or "\0" in valid_unicode(name + value, "env_vars"):
            raise Refusal(400, f"the variable {name[:80]!a} needs a name without '=' and a string for its value, with no zero byte")
    return variables


def sandbox_variables(request: web.Request) -> dict[str, str]:
    try:
        entries = base64.b64decode(request.headers.get(VARIABLES_HEADER, ""), validate=True).decode(errors="replace")
    except ValueError:
        raise Refusal(400, f"{VARIABLES_HEADER} is not base64") from None
    return {name: value for name, _, value in (entry.partition("=") for entry in entries.split("\0")) if name}


def context_of(body: dict[str, Any]) -> Context:
    context_id, language = text_of(body, "context_id"), text_of(body, "language")
    if context_id and language:
        raise Refusal(400, "give context_id or language, not both")
    if context_id:
        return contexts.find(context_id)
    context = contexts.default(language_named(language or "python"))
    # hob's own addition, by which its MCP tool starts where its other tools work.
    if not context.used and os.path.isdir(cwd := text_of(body, "first_cwd")):
        context.cwd = cwd
    return context


@routes.post("/execute")
async def execute(request: web.Request) -> web.StreamResponse:
    body = await body_of(request)
    if body.get("code") is None:
        raise Refusal(400, "code is missing")
    job = Job(text_of(body, "code"), sandbox_variables(request), env_vars_of(body))
    context_of(body).submit(job)
    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
    try:
        await response.prepare(request)
        while lines := await job.answer.take(KEEPALIVE_SECONDS):
            await response.write(lines)
    except ConnectionError:
        pass
    finally:
        job.answer.abandoned.set()
    return response


@routes.post("/contexts")
async def create_context(request: web.Request) -> web.Response:
    body = await body_of(request)
    language = language_named(text_of(body, "language") or "python")
    context = await contexts.create(language, text_of(body, "cwd"), sandbox_variables(request))
    return web.json_response(context.describe())


@routes.get("/contexts")
async def list_contexts(_: web.Request) -> web.Response:
    return web.json_response([context.describe() for context in contexts.listed.values()])


@routes.post("/contexts/{id}/restart")
async def restart_context(request: web.Request) -> web.Response:
    context, variables = contexts.find(request.match_info["id"]), sandbox_variables(request)
    await asyncio.shield(context.stop())
    await asyncio.shield(context.start(variables))
    return web.json_response(context.describe())


@routes.delete("/contexts/{id}")
async def remove_context(request: web.Request) -> web.Response:
    await contexts.remove(contexts.find(request.match_info["id"]))
    return web.Response()


@routes.get("/health")
async def health(_: web.Request) -> web.Response:
    return web.Response(text="OK")


@routes.post("/warm")
async def warm(_: web.Request) -> web.Response:
    """Answers once the default kernels are fit to be saved in a template."""
    await contexts.warm()
    return web.Response(text="OK")


@web.middleware
async def refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        return web.Response(status=refusal.status, text=str(refusal))
    except KernelDied as death:
        return web.Response(status=500, text=f"{death}; see `sprite-env services logs code-interpreter`")


async def run() -> None:
    app = web.Application(client_max_size=MAX_BODY, middlewares=[refusals])
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, max_field_size=MAX_HEADER)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", PORT).start()
    await asyncio.gather(contexts.default("python").start({}), asyncio.Future(), return_exceptions=True)


def serve() -> None:
    asyncio.run(run())
