import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from deftly import DeftlyError, Library
from deftly.hosts.mcp.http import application

DEFTLY = Path(sys.executable).with_name("deftly")
LOAD = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": "load_skill", "arguments": {"skill": "a"}},
}


@pytest.fixture
def serve(write_skill):
    write_skill("a", body="The body.")
    with ExitStack() as stack:

        def start(*options, token=""):
            command, env = [DEFTLY, "serve", "--port", "0", *options], os.environ | {"DEFTLY_TOKEN": token}
            server = stack.enter_context(subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True))
            stack.callback(server.terminate)
            return server.stderr.readline().split()[-1]

        yield start


def post(url, **headers):
    headers["accept"] = "application/json, text/event-stream"
    return httpx2.post(url, json=LOAD, headers=headers, verify=False)  # No TLS here, and certificates load slowly.


def test_it_is_local_by_default_and_needs_no_session(serve):
    url = serve("--allow-origin", "https://app.example")
    assert url.startswith("http://127.0.0.1:")
    answer = post(url)
    assert "The body." in answer.text
    assert "mcp-session-id" not in answer.headers
    assert post(url, origin="http://localhost:3000").status_code == 200
    assert post(url, origin="https://app.example").status_code == 200
    assert post(url, origin="https://other.example").status_code == 403
    assert post(url, host="other.example").status_code == 421


def test_with_a_token_every_request_needs_it_and_any_host_name_will_do(serve, deftly_here, project):
    url, right = serve(token="sesame"), {"authorization": "Bearer sesame"}
    assert post(url).status_code == 401
    assert post(url, authorization="Bearer wrong").status_code == 401
    assert post(url, host="skills.example", **right).status_code == 200
    assert post(url, origin="https://other.example", **right).status_code == 403
    assert httpx2.get(url.replace("/mcp", "/healthz")).text == "ok"

    servers = {"right": {"url": url, "headers": {"Authorization": "Bearer ${SECRET}"}}, "wrong": {"url": url}}
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": servers}))
    done = deftly_here("cost", "--mcp", "--trust", "--json", env={"SECRET": "sesame"})
    assert [(each["server"], each["tools"]) for each in json.loads(done.stdout)["mcp"]] == [("right", 3)]
    assert "server wrong is left out" in done.stderr


def test_a_client_may_reach_another_copy_with_each_request(serve):
    ports = [httpx2.URL(serve()).port for _ in range(2)]
    turns = cycle(ports)

    class Balancer(httpx2.AsyncHTTPTransport):
        async def handle_async_request(self, request):
            request.url = request.url.copy_with(port=next(turns))
            return await super().handle_async_request(request)

    async def script(mode):
        async with httpx2.AsyncClient(transport=Balancer()) as http:
            transport = streamable_http_client(f"http://127.0.0.1:{ports[0]}/mcp", http_client=http)
            async with Client(transport, mode=mode) as client:
                return [await client.call_tool("load_skill", {"skill": "a"}) for _ in range(3)]

    for mode in ("auto", "legacy"):
        assert all("The body." in result.content[0].text for result in asyncio.run(script(mode)))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "skills.example"])
def test_any_other_address_needs_a_token(host):
    with pytest.raises(DeftlyError, match="DEFTLY_TOKEN"):
        application(Library.discover(), host=host)


def test_a_port_that_is_taken_is_a_clear_error(deftly):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = deftly("serve", "--port", taken.getsockname()[1])
    assert done.returncode == 2
    assert "Choose another" in done.stderr
