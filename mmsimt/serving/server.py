"""The routes of `mmsimt serve`."""

import asyncio
import gc
import logging
import socket
from collections.abc import Sequence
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

from mmsimt.decoding.translator import Translator
from mmsimt.serving.guard import Guard
from mmsimt.serving.limits import Limits
from mmsimt.serving.messages import Detection, Health, Push, Sentences, StreamChoices, Translations
from mmsimt.serving.service import Service
from mmsimt_common.errors import UserError

log = logging.getLogger(__name__)

PAGE = Path(__file__).parent / "page"
LOCAL_NAMES = ("localhost", "127.0.0.1", "[::1]")
DESCRIPTION = """Live streams use the WebSocket at /stream?policy=&image=&tokenized=&segment=, all optional.
Send {"text": "a dog", "final": false}. Each message gets one answer, in order:
{"words": ["Ein"], "delays": [2], "read": 2, "final": false}, or {"error": "..."}, after which the stream closes."""
IMAGE_BODY = {
    "requestBody": {"required": True, "content": {"image/*": {"schema": {"type": "string", "format": "binary"}}}}
}


def create_app(translator: Translator, limits: Limits, hosts: Sequence[str] = ()) -> FastAPI:
    service = Service(translator, limits)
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
        """Says that the server is up, what its model can do, and its limits."""
        return service.health()

    @app.post("/translate")
    async def translate(request: Sentences) -> Translations:
        """Translates whole sentences, with the words and delays that a stream would give."""
        return await service.translate(request)

    @app.post("/images", openapi_extra=IMAGE_BODY)
    async def images(request: Request) -> Detection:
        """Finds the regions of the image file in the body, and keeps their features under an id."""
        return await service.detect(await request.body())

    @app.websocket("/stream")
    async def stream(client: WebSocket) -> None:
        with suppress(WebSocketDisconnect):
            await client.accept()
            if len(service.streams) >= limits.streams:
                problem = f"The server is at its limit of {limits.streams} streams. Try again soon."
                return await _close(client, problem, status.WS_1013_TRY_AGAIN_LATER, limits)
            try:
                await _converse(client, service)
            except (UserError, ValidationError) as error:
                await _close(client, _explain(error), status.WS_1008_POLICY_VIOLATION, limits)
            except TimeoutError:
                await _close(client, f"Idle for {limits.idle_seconds:g} seconds", status.WS_1001_GOING_AWAY, limits)
        return None

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(PAGE / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return FileResponse(PAGE / "docs.html")

    app.mount("/page", StaticFiles(directory=PAGE))
    return app


async def _converse(client: WebSocket, service: Service) -> None:
    """The next message is read only once the last is answered, so a fast sender queues in its own socket."""
    stream = service.open_stream(StreamChoices.model_validate(dict(client.query_params)))
    try:
        while True:
            async with asyncio.timeout(service.limits.idle_seconds):
                message = await client.receive()
            if message["type"] == "websocket.disconnect":
                return
            answer = await service.push(stream, Push.model_validate_json(message.get("text") or b""))
            async with asyncio.timeout(service.limits.idle_seconds):
                await client.send_json(answer)
    finally:
        service.close_stream(stream)


async def _close(client: WebSocket, problem: str, code: int, limits: Limits) -> None:
    with suppress(TimeoutError):  # it may have stopped reading
        async with asyncio.timeout(limits.upload_seconds):
            await client.send_json({"error": problem})
            await client.close(code)


def _explain(error: Exception) -> str:
    if isinstance(error, ValidationError | RequestValidationError):
        problem = error.errors()[0]
        message = f"{'.'.join(map(str, problem['loc'])) or 'message'}: {problem['msg']}"
    else:
        message = str(error)
    return message.encode(errors="replace").decode()  # JSON can carry half a surrogate pair, and UTF-8 cannot


def create_server(translator: Translator, limits: Limits, hosts: Sequence[str] = ()) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(translator, limits, hosts),
        lifespan="off",
        log_level="warning",
        ws="websockets-sansio",
        ws_max_size=limits.message_bytes,
        ws_per_message_deflate=False,  # messages are tiny, and each compressor takes much memory
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)


def serve(translator: Translator, host: str, port: int, hosts: Sequence[str] = ()) -> None:
    name, family = (f"[{host}]", socket.AF_INET6) if ":" in host else (host, socket.AF_INET)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UserError(f"Cannot listen on {name}:{port}: {error.strerror}. Try another --port or --host.") from None
    server = create_server(translator, Limits(), [name, *hosts])
    gc.freeze()  # or each full collection walks all of torch's objects while the streams wait
    log.info("Serving on http://%s:%d. Ctrl-C stops it.", name, listener.getsockname()[1])
    server.run([listener])
