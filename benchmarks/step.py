"""One step of the agent, late in a long conversation, against sending the same request with the model library alone.

uv run python benchmarks/step.py [--messages 1000] [--skills DIR]
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from measure import print_table
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import InstructionPart
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.tools import ToolDefinition

from deftly import Library
from deftly.agent import Agent, Model, prompts
from deftly.agent.events import Returned
from deftly.agent.toolbox import BUILT_IN

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from loopback import Loopback, Reply

READ = (("Read", {"file_path": "notes.txt"}),)
CACHING = {
    "anthropic": {f"anthropic_cache_{part}": True for part in ("tool_definitions", "instructions", "messages")},
    "openai": {"cache": True},
}


def serve(pipe) -> None:
    """In a process of its own, so that its work is not counted. Asked, it says whether the last two requests agree."""

    def script(_):
        del server.requests[:-2]
        return Reply("Reading it again.", READ, input_tokens=1)

    with Loopback(script) as server:
        pipe.send(server.env)
        while pipe.recv():
            pipe.send(json.loads(server.requests[0].raw) == json.loads(server.requests[1].raw))


class Clock:
    def __init__(self) -> None:
        self.samples: list[tuple[float, float]] = []

    def start(self) -> None:
        self._start = time.perf_counter(), time.process_time()

    def stop(self) -> None:
        self.samples.append((time.perf_counter() - self._start[0], time.process_time() - self._start[1]))

    def milliseconds(self) -> list[float]:
        return [1000 * median(column) for column in zip(*self.samples, strict=True)]


async def measure(api: str, library: Library, length: int, rounds: int, pipe) -> list[list[str]]:
    plain = infer_model("anthropic:scripted" if api == "anthropic" else "openai-chat:scripted")
    tools = [
        ToolDefinition(
            name=name, description=it["description"], parameters_json_schema=it["input_schema"], strict=False
        )
        for name, it in BUILT_IN.items()
    ]
    system = [InstructionPart(prompts.SYSTEM.format(project=library.project))]
    options = {
        "model_settings": CACHING[api],
        "model_request_parameters": ModelRequestParameters(function_tools=tools, instruction_parts=system),
    }
    first, later, theirs = Clock(), Clock(), Clock()
    marks = []

    def on_event(event) -> None:
        """A step ends with its tool's result: it takes in the request, the ruling, the tool and the trace."""
        if isinstance(event, Returned) and marks:
            marks.pop(0).stop()
            later.start()

    async with Model(f"{api}:scripted") as model, plain:
        with Agent(library, model, max_steps=2, trace=True, on_event=on_event) as agent:
            await agent.run("Read the notes.")
            *_, reply, result = agent.history.entries
            while len(agent.history.messages()) < length - 1:
                name = f"call_{len(agent.history.entries)}"
                native = json.loads(json.dumps(reply.native).replace(result.call_id, name))
                agent.history.append(replace(reply, native=native))
                agent.history.append(replace(result, call_id=name))
            for _ in range(rounds):
                marks += [first, later]
                first.start()
                finished = await agent.run("Once more.")
                messages = agent.history.messages()[:-2]
                theirs.start()
                async with model_request_stream(plain, messages, **options) as stream:
                    async for _ in stream:
                        pass
                theirs.stop()
                pipe.send(True)
                if not pipe.recv() or finished.stop != "steps" or agent.history.entries[-1].is_error:
                    sys.exit("The two requests differ, or the step failed.")
    base_wall, base_cpu = theirs.milliseconds()
    steps = {"a step": later.milliseconds(), "a turn's first, which rescans the skills": first.milliseconds()}
    return [
        [api, name, f"{wall:.1f}", f"{base_wall:.1f}", f"{wall / base_wall:.2f}x", f"{cpu / base_cpu:.2f}x"]
        for name, (wall, cpu) in steps.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--skills", type=Path, default=Path(__file__).parents[1] / "examples/skills")
    given = parser.parse_args()
    pipe, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= pipe.recv() | {"HOME": folder, "XDG_STATE_HOME": folder, "XDG_CACHE_HOME": folder}
        (project := Path(folder, "project")).mkdir()
        (project / "notes.txt").write_text("A line of the notes, about as long as a line of code.\n" * 10)
        library = Library([given.skills.resolve()], project=project)
        rows = [
            row for api in CACHING for row in asyncio.run(measure(api, library, given.messages, given.rounds, pipe))
        ]
    print(f"{given.messages:,} messages, {len(library.skills):,} skills, median of {given.rounds}\n")
    print_table(["API", "", "deftly, ms", "model library alone, ms", "ratio", "CPU ratio"], rows)


if __name__ == "__main__":
    main()
