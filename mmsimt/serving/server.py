"""The routes of `mmsimt serve`."""

import asyncio
import gc
import logging
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, WebSocket, WebSocketDisconnect, status
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect

from mmsimt.serving.guard import Guard
from mmsimt.serving.limits import Full, Limits
from mmsimt.serving.messages import Detection, Health, Push, Sentences, StreamChoices, Translations
from mmsimt.serving.offers import Offer
from mmsimt.serving.service import Service
from mmsimt_common.errors import UserError

log = logging.getLogger(__name__)

PAGE = Path(__file__).parent / "page"
LOCAL_NAMES = ("localhost", "127.0.0.1", "[::1]")
DESCRIPTION = """The query of the WebSocket at /stream may set model, policy, image, tokenized and segment.
Send {"text": "A dog runs", "final": false}. Each message gets one answer, in order, with the new "words", their \
"delays", and the count of source words "read". "ends" lists the sentences that it finished, and "holding" says that \
the last word waits for the next.
With audio=true, send binary messages of 16-bit little-endian samples, one channel at 16 kHz, and at last \
{"final": true}. The answers also have the words "heard", and count milliseconds. translate=false only transcribes.
After {"error": "..."}, the stream closes."""
IMAGE_BODY = {
    "requestBody": {"required": True, "content": {"image/*": {"schema": {"type": "string", "format": "binary"}}}}
}


def create_app(service: Service, hosts: Sequence[str] = ()) -> FastAPI:
    limits = service.limits
    # FastAPI's own documentation pages load their scripts from a CDN.
    app = FastAPI(
        title="mmsimt", version=metadata.version("mmsimt"), description=DESCRIPTION, docs_url=None, redoc_url=None
    )
    app.add_middleware(Guard, limits=limits)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[*LOCAL_NAMES, *hosts], www_redirect=False)

    @app.exception_handler(UserError)
    @app.exception_handler(RequestValidationError)
    @app.exception_handler(ClientDisconnect)
    async def refuse(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": _explain(error)}, 422)

    @app.get("/health")
    async def health() -> Health:
        """Says that the server is up, what its models can do, and its limits."""
        return service.health()

    @app.post("/translate")
    async def translate(request: Sentences) -> Translations:
        """Translates whole sentences, with the words and delays that a stream would give."""
        return await service.translate(request)

    @app.post("/images", openapi_extra=IMAGE_BODY)
    async def images(request: Request, model: str | None = None) -> Detection:
        """Finds the regions of the image file in the body, and keeps their features under an id."""
        return await service.detect(await request.body(), model)

    @app.websocket("/stream")
    async def stream(client: WebSocket) -> None:
        with suppress(WebSocketDisconnect):
            await client.accept()
            try:
                choices = StreamChoices.model_validate(dict(client.query_params))
                await (_listen if choices.audio else _converse)(client, service, choices)
            except Full as error:
                await _close(client, error, status.WS_1013_TRY_AGAIN_LATER, limits)
            except _TooBig as error:
                await _close(client, error, status.WS_1009_MESSAGE_TOO_BIG, limits)
            except (UserError, ValidationError) as error:
                await _close(client, error, status.WS_1008_POLICY_VIOLATION, limits)
            except TimeoutError:
                idle = UserError(f"Idle for {limits.idle_seconds:g} seconds")
                await _close(client, idle, status.WS_1001_GOING_AWAY, limits)

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(PAGE / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return FileResponse(PAGE / "docs.html")

    app.mount("/page", StaticFiles(directory=PAGE))
    return app


class _TooBig(UserError):
    pass


async def _converse(client: WebSocket, service: Service, choices: StreamChoices) -> None:
    if not choices.translate:
        raise UserError("translate=false needs audio=true")
    stream = service.open_stream(choices)
    try:
        async for message in _messages(client, service.limits):
            if isinstance(message, bytes):
                raise UserError("message: Send JSON as text, or open the stream with audio=true")
            await _answer(client, await service.push(stream, message), service.limits)
    finally:
        service.close_stream(stream)


async def _listen(client: WebSocket, service: Service, choices: StreamChoices) -> None:
    listening, limits = service.listening, service.limits
    if choices.tokenized or choices.segment:
        raise UserError("audio=true takes neither tokenized nor segment")
    if listening.open >= limits.audio_streams:
        raise Full(f"The server is at its limit of {limits.audio_streams} streams of audio. Try again soon.")
    if choices.translate:
        translator, policy, regions = service.choose(choices)
    else:  # a transcript needs no image, even where the model does
        translator, policy, regions = service.translator(choices.model), None, None
    listening.open += 1
    try:
        cascade = await listening.start(translator, choices.translate, policy, regions)
        async for message in _messages(client, limits):
            if isinstance(message, Push) and message.text:
                raise UserError("A stream of audio takes no text")
            content, final = (message, False) if isinstance(message, bytes) else (b"", message.final)
            await _answer(client, await listening.hear(cascade, content, final), limits)
    finally:
        listening.open -= 1


async def _messages(client: WebSocket, limits: Limits) -> AsyncIterator[Push | bytes]:
    """The next is read only once the last is answered, so a fast sender queues in its own socket."""
    while True:
        async with asyncio.timeout(limits.idle_seconds):
            message = await client.receive()
        if message["type"] == "websocket.disconnect":
            return
        if (text := message.get("text")) is None:
            yield message["bytes"]
        elif len(text.encode()) > limits.message_bytes:
            raise _TooBig(f"The message is past the limit of {limits.message_bytes:,} bytes")
        else:
            yield Push.model_validate_json(text)


async def _answer(client: WebSocket, answer: dict[str, object], limits: Limits) -> None:
    async with asyncio.timeout(limits.idle_seconds):
        await client.send_json(answer)


async def _close(client: WebSocket, error: Exception, code: int, limits: Limits) -> None:
    kind = {"kind": error.kind} if hasattr(error, "kind") else {}
    with suppress(TimeoutError):  # it may have stopped reading
        async with asyncio.timeout(limits.upload_seconds):
            await client.send_json({"error": _explain(error)} | kind)
            await client.close(code)


def _explain(error: Exception) -> str:
    if isinstance(error, ValidationError | RequestValidationError):
        problem = error.errors()[0]
        message = f"{'.'.join(map(str, problem['loc'])) or 'message'}: {problem['msg']}"
    else:
        message = str(error)
    return message.encode(errors="replace").decode()  # JSON can carry half a surrogate pair, and UTF-8 cannot


def create_server(service: Service, hosts: Sequence[str] = ()) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(service, hosts),
        lifespan="off",
        log_level="warning",
        ws="websockets-sansio",
        ws_max_size=service.limits.audio_bytes,
        ws_per_message_deflate=False,  # messages are tiny, and each compressor takes much memory
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)


def serve(offers: Sequence[Offer], recognizer: str | None, host: str, port: int, hosts: Sequence[str] = ()) -> None:
    name, family = (f"[{host}]", socket.AF_INET6) if ":" in host else (host, socket.AF_INET)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UserError(f"Cannot listen on {name}:{port}: {error.strerror}. Try another --port or --host.") from None
    server = create_server(Service(offers, Limits(), recognizer), [name, *hosts])
    gc.freeze()  # or each full collection walks all of torch's objects while the streams wait
    log.info("Serving on http://%s:%d. Ctrl-C stops it.", name, listener.getsockname()[1])
    server.run([listener])
