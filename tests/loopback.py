"""A scripted model on loopback: Anthropic's Messages, and OpenAI's Chat Completions and Responses, streamed or not.

with Loopback([call("Skill", skill="pdf"), "Done."]) as server:
    deftly("run", "merge these", "--model", "openai:scripted", env=server.env)
server.requests[-1].last
"""

import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import NamedTuple

KEY = "dummy-key-for-loopback"
_ids = count(1)
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass(frozen=True)
class Reply:
    """One answer. In a script, a plain string stands for `Reply(text)`."""

    text: str = ""
    calls: tuple[tuple[str, dict | str], ...] = ()
    """Tool names with their inputs. An input given as a string is sent as it is, valid JSON or not."""
    delay: float = 0
    status: int = 200
    """Any other makes `text` the message of an error."""
    headers: Mapping[str, str] = field(default_factory=dict)
    fault: str = ""
    """Before a stream's last events: "cut" drops the connection, "early" ends it cleanly, "error" sends an error."""
    out_of_tokens: bool = False
    input_tokens: int | None = None
    """Cached ones included. By default, a quarter of the request's bytes."""
    cached_tokens: int = 0
    thinking: str = ""
    """Signed reasoning on Anthropic's API, and encrypted reasoning on Responses."""


def call(tool: str, /, **tool_input) -> Reply:
    return Reply(calls=((tool, tool_input),))


def failure(status: int, message: str = "Scripted failure.", retry_after: float | None = 0.01) -> Reply:
    headers = {} if retry_after is None else {"retry-after-ms": str(round(retry_after * 1000))}
    return Reply(message, status=status, headers=headers)


class Part(NamedTuple):
    """A piece of a request's messages, in the same shape on both APIs."""

    kind: str
    """One of "user", "assistant", "call" and "result"."""
    text: str
    """For a call: the tool's name, a space, and its input as JSON."""


@dataclass(frozen=True)
class Request:
    api: str
    raw: bytes
    headers: Mapping[str, str]

    @cached_property
    def body(self) -> dict:
        return json.loads(self.raw)

    @property
    def system(self) -> str:
        inline = [message["content"] for message in self.body["messages"] if message["role"] in ("system", "developer")]
        return "\n".join(filter(None, map(_text, [self.body.get("system"), *inline])))

    @property
    def tools(self) -> list[str]:
        return [tool.get("function", tool).get("name") for tool in self.body.get("tools", [])]

    @cached_property
    def parts(self) -> list[Part]:
        spoken = [message for message in self.body["messages"] if message["role"] not in ("system", "developer")]
        return [part for message in spoken for part in _parts(message)]

    @property
    def text(self) -> str:
        """Everything in the messages."""
        return "\n".join(part.text for part in self.parts)

    @property
    def last(self) -> str:
        return self.parts[-1].text

    @property
    def results(self) -> list[str]:
        return [part.text for part in self.parts if part.kind == "result"]

    @property
    def step(self) -> int:
        """How many times the model has answered in this conversation."""
        return sum(message["role"] == "assistant" for message in self.body["messages"])


Script = Iterable[Reply | str] | Callable[[Request], Reply | str]


class Loopback(ThreadingHTTPServer):
    """`script` is the replies in order, or a function of the request, which runs in many threads at once.

    `delay` is added to every reply. Running out of replies is a 400 error.
    """

    request_queue_size = 1024

    def __init__(self, script: Script = (), *, delay: float = 0, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.script = script if callable(script) else list(script)
        self.delay = delay
        self.requests: list[Request] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
        }

    def __enter__(self) -> "Loopback":
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_) -> None:
        self.shutdown()
        self.server_close()

    def reply_to(self, request: Request) -> Reply:
        self.requests.append(request)
        if callable(self.script):
            reply = self.script(request)
        else:
            reply = self.script.pop(0) if self.script else failure(400, "The script has no more replies.")
        return Reply(reply) if isinstance(reply, str) else reply


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # A client may leave in the middle of a stream.
            super().handle()

    def log_message(self, *_) -> None:
        pass

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers["content-length"]))
        path = self.path.partition("?")[0]
        if path.endswith("/count_tokens"):
            return self._send(200, json.dumps({"input_tokens": len(raw) // 4}))
        api = {"messages": "anthropic", "completions": "openai", "responses": "responses"}.get(path.split("/")[-1])
        if not api:
            return self._send(404, json.dumps(_error(404, f"No such path: {path}")))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(api, raw, headers)
        reply = self.server.reply_to(request)
        time.sleep(self.server.delay + reply.delay)
        if reply.status != 200:
            return self._send(reply.status, json.dumps(_error(reply.status, reply.text)), reply.headers)
        whole, events, ending = {"anthropic": _anthropic, "openai": _openai, "responses": _responses}[api](
            request, reply
        )
        if not request.body.get("stream"):
            return self._send(200, json.dumps(whole), reply.headers, cut=bool(reply.fault))
        if reply.fault:
            ending = [_error(529, "Overloaded")] if reply.fault == "error" else []
        stream = "".join(map(_event, [*events, *ending]))
        return self._send(200, stream, {"content-type": "text/event-stream"}, cut=reply.fault == "cut")

    def _send(self, status: int, text: str, headers: Mapping[str, str] | None = None, cut: bool = False) -> None:
        data = text.encode()
        self.send_response(status)
        usual = {"content-type": "application/json", "content-length": len(data) + cut}
        for name, value in {**usual, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)
        self.close_connection |= cut


def _anthropic(request: Request, reply: Reply) -> tuple[dict, list, list]:
    read, written = _tokens(request, reply)
    usage = {
        "input_tokens": read - reply.cached_tokens,
        "cache_read_input_tokens": reply.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": written,
    }
    reason = "max_tokens" if reply.out_of_tokens else "tool_use" if reply.calls else "end_turn"
    stop = {"stop_reason": reason, "stop_sequence": None}
    message = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": request.body["model"]}
    blocks = [{"type": "thinking", "thinking": reply.thinking, "signature": "signed"}] if reply.thinking else []
    blocks += [{"type": "text", "text": reply.text}] if reply.text else []
    blocks += [{"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": n, "input": i} for n, i in reply.calls]
    events = [{"type": "message_start", "message": {**message, "content": [], "usage": usage, "stop_reason": None}}]
    for index, block in enumerate(blocks):
        if block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in empty]
        elif block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": half} for half in _halves(block["text"])]
        else:
            halves = _halves(_json(block["input"]))
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": half} for half in halves]
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = [{"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]
    return {**message, **stop, "content": blocks, "usage": usage}, events, ending


def _openai(request: Request, reply: Reply) -> tuple[dict, list, list]:
    read, written = _tokens(request, reply)
    usage = {
        "prompt_tokens": read,
        "completion_tokens": written,
        "total_tokens": read + written,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
    reason = "length" if reply.out_of_tokens else "tool_calls" if reply.calls else "stop"
    head = {"id": f"chatcmpl-{next(_ids)}", "created": 1, "model": request.body["model"]}
    calls = [
        {"id": f"call_{next(_ids)}", "type": "function", "function": {"name": name, "arguments": _json(tool_input)}}
        for name, tool_input in reply.calls
    ]

    def chunk(delta: dict, finish: str | None = None) -> dict:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {**head, "object": "chat.completion.chunk", "choices": [choice]}

    events = [chunk({"role": "assistant"}), *(chunk({"content": half}) for half in _halves(reply.text))]
    events += [chunk({"tool_calls": [{"index": index, **each}]}) for index, each in enumerate(calls)]
    ending = [chunk({}, reason), {**chunk({}), "choices": [], "usage": usage}, "[DONE]"]
    message = {"role": "assistant", "content": reply.text or None} | ({"tool_calls": calls} if calls else {})
    choice = {"index": 0, "message": message, "finish_reason": reason}
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, events, ending


def _responses(request: Request, reply: Reply) -> tuple[dict, list, list]:
    """Of a `Request` to this API, only `body` and `tools` can be read."""
    read, written = _tokens(request, reply)
    usage = {
        "input_tokens": read,
        "input_tokens_details": {"cached_tokens": reply.cached_tokens},
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": read + written,
    }
    items = [{"type": "reasoning", "summary": [], "encrypted_content": reply.thinking}] if reply.thinking else []
    content = [{"type": "output_text", "text": reply.text, "annotations": []}]
    items += [{"type": "message", "role": "assistant", "content": content}] if reply.text else []
    for name, tool_input in reply.calls:
        call_id = f"call_{next(_ids)}"
        items.append({"type": "function_call", "call_id": call_id, "name": name, "arguments": _json(tool_input)})
    head = {"id": f"resp_{next(_ids)}", "object": "response", "created_at": 1, "model": request.body["model"]}
    events = [{"type": "response.created", "response": {**head, "status": "in_progress", "output": []}}]
    for index, item in enumerate(items):
        prefix = {"reasoning": "rs", "message": "msg", "function_call": "fc"}[item["type"]]
        item |= {"id": f"{prefix}_{next(_ids)}", "status": "completed"}
        empty = {"rs": {}, "msg": {"content": []}, "fc": {"arguments": ""}}[prefix]
        kind, text = ("function_call_arguments", item["arguments"]) if prefix == "fc" else ("output_text", reply.text)
        place = {"output_index": index, "item_id": item["id"], "content_index": 0, "logprobs": []}
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
        events += [{"type": f"response.{kind}.delta", **place, "delta": half} for half in _halves(text) if empty]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    status = "incomplete" if reply.out_of_tokens else "completed"
    details = {"reason": "max_output_tokens"} if reply.out_of_tokens else None
    whole = {**head, "status": status, "incomplete_details": details, "output": items, "usage": usage}
    events.append({"type": f"response.{status}", "response": whole})
    *events, ending = (event | {"sequence_number": number} for number, event in enumerate(events))
    return whole, events, [ending]


def _tokens(request: Request, reply: Reply) -> tuple[int, int]:
    read = len(request.raw) // 4 if reply.input_tokens is None else reply.input_tokens
    return read, len(reply.text) // 4 + 10 * len(reply.calls) + 1


def _error(status: int, message: str) -> dict:
    return {"type": "error", "error": {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}}


def _event(event: dict | str) -> str:
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {_json(event)}\n\n"


def _json(value: dict | str) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _halves(text: str) -> list[str]:
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def _text(content: str | list | None) -> str:
    return content if isinstance(content, str) else "\n".join(block.get("text", "") for block in content or [])


def _parts(message: dict) -> Iterator[Part]:
    role, content = message["role"], message.get("content") or []
    if role == "tool":
        yield Part("result", _text(content))
        return
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        if block["type"] == "text":
            yield Part(role, block["text"])
        elif block["type"] == "tool_use":
            yield Part("call", f"{block['name']} {json.dumps(block['input'])}")
        elif block["type"] == "tool_result":
            yield Part("result", _text(block.get("content")))
    for each in message.get("tool_calls") or []:
        name, arguments = each["function"]["name"], each["function"]["arguments"]
        with suppress(ValueError):
            arguments = json.dumps(json.loads(arguments))
        yield Part("call", f"{name} {arguments}")
