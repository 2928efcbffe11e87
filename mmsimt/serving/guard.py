"""Checks that every request passes before it reaches a route."""

import asyncio

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mmsimt.serving.limits import Limits

SCHEMES = ("http", "https")
CONTENT_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"


class Guard:
    """Refuses other sites' pages, too many requests at once, and bodies that are too large or too slow."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self.app, self.limits = app, limits
        self._requests = 0  # uvicorn's own limit counts silent sockets too, which could then lock everyone out

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        # A browser lets any page open a WebSocket or send a POST to any address, but says where the page is from.
        if "origin" in headers and headers["origin"] not in (f"{scheme}://{headers['host']}" for scheme in SCHEMES):
            return await PlainTextResponse("Pages from other sites may not use this server", 403)(scope, receive, send)
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if self._requests >= self.limits.requests:
            busy = {"detail": f"The server is at its limit of {self.limits.requests} requests. Try again soon."}
            return await JSONResponse(busy, 503)(scope, receive, send)
        self._requests += 1
        try:
            return await self._serve_request(scope, receive, send)
        finally:
            self._requests -= 1

    async def _serve_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        deadline = asyncio.get_running_loop().time() + self.limits.upload_seconds
        arrived = False

        async def receive_in_time() -> Message:
            nonlocal arrived
            try:
                async with asyncio.timeout_at(None if arrived else deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"The body took over {self.limits.upload_seconds:g} seconds") from None
            arrived = not message.get("more_body")
            return message

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = CONTENT_POLICY
            await send(message)

        size = self.limits.image_bytes if scope["path"] == "/images" else self.limits.request_bytes
        await RequestBodyLimitMiddleware(self.app, size)(scope, receive_in_time, send_with_policy)
