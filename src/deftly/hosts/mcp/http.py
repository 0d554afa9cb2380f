"""Streamable HTTP. Each request stands alone, so any copy of the server can answer it."""

import hmac
import ipaddress
import os
import socket
from collections.abc import Sequence

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from deftly.diagnostics import DeftlyError
from deftly.hosts.mcp.server import create_server
from deftly.library import Catalog

TOKEN_VARIABLE = "DEFTLY_TOKEN"
HEALTH_PATH = "/healthz"
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")


def application(library: Catalog, *, host: str = "127.0.0.1", token: str = "", origins: Sequence[str] = ()) -> ASGIApp:
    """The server at `/mcp`, to be bound to `host`. `origins` are the web pages, beside local ones, that may call it."""
    if not token and not _is_loopback(host):
        raise DeftlyError(
            f"Other machines can reach {host or 'every address'}, so it needs a token. Set {TOKEN_VARIABLE} to a long"
            " random secret, and have clients send it as `Authorization: Bearer`."
        )
    names = [form for name in (*_LOOPBACK_NAMES, _in_url(host)) for form in (name, f"{name}:*")]
    security = TransportSecuritySettings(
        allowed_hosts=names,
        allowed_origins=[*(f"http://{name}" for name in names), *(origin.rstrip("/") for origin in origins)],
        # A load balancer sends its own name, and a page that rebinds a name to this address has no token.
        validate_host=not token,
    )
    mcp = create_server(library).streamable_http_app(
        stateless_http=True, json_response=True, transport_security=security
    )

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp = mcp
        if scope["type"] == "http" and scope["path"] == HEALTH_PATH:
            answer = PlainTextResponse("ok")
        elif scope["type"] != "lifespan" and token and not _carries(scope, token):
            answer = PlainTextResponse("Send the server's token.", 401, {"WWW-Authenticate": "Bearer"})
        await answer(scope, receive, send)

    return guarded


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """The bound socket and the server's URL. Port 0 takes any that is free."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "the name is unknown"
        raise DeftlyError(f"Cannot listen on {host}:{port}: {reason}. Choose another --host or --port.") from error
    # Connections inherit this. Without it, each reply's body waits some 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{_in_url(host)}:{listener.getsockname()[1]}/mcp"


def serve(app: ASGIApp, listener: socket.socket) -> None:
    # Idle connections outlast a load balancer's usual minute, so that it never reuses one as it closes.
    config = uvicorn.Config(app, log_config=None, access_log=False, ws="none", timeout_keep_alive=75)
    uvicorn.Server(config).run([listener])


def _carries(scope: Scope, token: str) -> bool:
    scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode("latin-1"), token.encode())


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host
