"""Serves the review page on loopback, to the one browser that was given its address."""

import json
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote_to_bytes, urlsplit

from deftly.diagnostics import DeftlyError
from deftly.evals.folders import MAX_BYTES
from deftly.evals.results import BENCHMARK, Results, run_id, save_feedback
from deftly.evals.review import review_page
from deftly.files import is_within, read_bytes, read_json

MAX_POST_BYTES = 1_000_000

Revise = Callable[[Path], dict[str, str]]
"""Takes an iteration, and gives the `diff` that is proposed and `advice` on what to do with it."""

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Viewer(ThreadingHTTPServer):
    """Other users of the machine can reach loopback too, so the address holds a secret."""

    def __init__(
        self,
        results: Results,
        port: int = 0,
        iteration: int | None = None,
        reviser: str = "",
        revise: Revise | None = None,
    ) -> None:
        self.results, self.iteration, self.reviser, self.revise = results, iteration, reviser, revise
        review_page(results, iteration, reviser)  # So that a fault shows now, and not in the browser.
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise DeftlyError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from error
        self.secret = secrets.token_urlsafe(18)
        self.url = f"http://127.0.0.1:{self.server_port}/{self.secret}/"


class _Handler(BaseHTTPRequestHandler):
    server: Viewer
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        self._answer(self._get)

    def do_POST(self) -> None:
        if (
            self.headers["Origin"] != f"http://{self.headers['Host']}"
            or self.headers.get_content_type() != "application/json"
        ):
            return self._send(403, "Only the review page itself may post here.")
        return self._answer(self._post)

    def _answer(self, route: Callable[[str], None]) -> None:
        secret, _, path = self.path.partition("?")[0].removeprefix("/").partition("/")
        # Any other name is a site that has pointed its own at this machine.
        is_local = (self.headers["Host"] or "").rsplit(":", 1)[0] in ("127.0.0.1", "localhost")
        if not is_local or not secrets.compare_digest(secret.encode(), self.server.secret.encode()):
            return self._send(403, "Open the whole address that `deftly view` printed.")
        try:
            return route(path)
        except ConnectionError:
            raise
        except (DeftlyError, OSError) as error:
            return self._send(409, str(error))
        except (ValueError, KeyError, TypeError, RecursionError):
            return self._send(400, "The request is malformed. Reload the page.")

    def _get(self, path: str) -> None:
        server = self.server
        if not path:
            asked = parse_qs(urlsplit(self.path).query).get("iteration")
            html = review_page(server.results, int(asked[0]) if asked else server.iteration, server.reviser)
            return self._send(200, html, "text/html; charset=utf-8")
        wanted = Path(os.fsdecode(unquote_to_bytes(path.removeprefix("files/"))))
        outputs = server.results.folder / Path(*wanted.parts[:4], "outputs")
        file = server.results.folder / wanted
        if not (is_within(outputs, server.results.folder) and is_within(file, outputs) and file.is_file()):
            return self._send(404, "There is no such output.")
        # Only ever a download, so that a page that the model wrote does not run at this address.
        name = f"attachment; filename*=UTF-8''{quote(os.fsencode(file.name))}"
        return self._send(200, read_bytes(file, MAX_BYTES), "application/octet-stream", {"Content-Disposition": name})

    def _post(self, path: str) -> None:
        if not 0 < (length := int(self.headers["Content-Length"] or 0)) <= MAX_POST_BYTES:
            return self._send(413, f"The limit is {MAX_POST_BYTES:,} bytes. Shorten it.")
        content = json.loads(self.rfile.read(length))
        iteration = {folder.name: folder for folder in self.server.results.iterations.values()}[content["iteration"]]
        if path == "revision" and self.server.revise:
            return self._send(200, json.dumps(self.server.revise(iteration)), "application/json")
        benchmark = read_json(iteration / BENCHMARK)
        if path != "feedback" or content["run"] not in map(run_id, benchmark["runs"] + benchmark["unscored_runs"]):
            return self._send(404, "There is no such run. Reload the page.")
        save_feedback(iteration, content["run"], str(content["feedback"]))
        return self._send(200, "{}", "application/json")

    def _send(
        self,
        status: int,
        body: str | bytes,
        kind: str = "text/plain; charset=utf-8",
        more: dict[str, str] | None = None,
    ) -> None:
        data = body.encode(errors="replace") if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {**_HEADERS, "Content-Type": kind, "Content-Length": str(len(data)), **(more or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)
