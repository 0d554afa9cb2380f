"""The hook against the floor, the server's start against fastmcp's, and the server under load.

python benchmarks/hosts.py POOL --fastmcp VENV/bin/python

POOL holds `skills/` and `queries.jsonl`. Its skills are copied, since the load test edits them.
"""

import argparse
import asyncio
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import count
from pathlib import Path
from statistics import median, quantiles

import psutil
from mcp import Client
from mcp.extensions.skills.client import SkillsClientExtension
from measure import DEFTLY, FLOOR, clean_env, compare, print_table, run

# One irregular skill stops fastmcp, so it serves only those that it accepts, and logs nothing.
FASTMCP_FILTER = """
import pathlib, shutil, sys
from fastmcp import Skill
for folder in pathlib.Path(sys.argv[1]).iterdir():
    try:
        if Skill.from_directory(folder).name == folder.name:
            shutil.copytree(folder, pathlib.Path(sys.argv[2], folder.name))
    except ValueError:
        pass
"""
FASTMCP_SERVER = """
import sys
from fastmcp import FastMCP
from fastmcp.skills.provider import SkillsDirectoryProvider
FastMCP("skills", providers=[SkillsDirectoryProvider(sys.argv[1])]).run(show_banner=False)
"""
FASTMCP_QUIET = {"FASTMCP_LOG_LEVEL": "ERROR", "FASTMCP_CHECK_FOR_UPDATES": "off"}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}


def hook(skills, queries, env):
    sessions = count()

    def prompt():
        number = next(sessions)
        event = {"hook_event_name": "UserPromptSubmit", "session_id": str(number), "prompt": queries[number]}
        sample = run([DEFTLY, "hook"], env, stdin=json.dumps(event))
        outputs.append(sample.stdout)
        return sample

    outputs = []
    first = prompt()
    handed_over = "systemMessage" in outputs.pop()
    run([DEFTLY, "search", "skill"], env)  # Returns once the index is whole.
    floor, warm = compare(
        {"floor": lambda: run([sys.executable, "-c", FLOOR, skills], env), "hook": prompt}, 15
    ).values()
    matched = sum("additionalContext" in output for output in outputs)
    rows = [
        ("scandir and stat", floor),
        (f"hook ({matched} of {len(outputs)} prompts got matches)", warm),
        (f"hook, nothing cached ({'left the index to the background' if handed_over else 'answered'})", first),
    ]
    print_table(
        ["whole process", "wall ms", "CPU ms", "wall / floor", "CPU / floor"],
        [
            (
                name,
                f"{s.wall * 1e3:.0f}",
                f"{s.cpu * 1e3:.0f}",
                f"{s.wall / floor.wall:.1f}",
                f"{s.cpu / floor.cpu:.1f}",
            )
            for name, s in rows
        ],
    )


def start(command, env, search=None):
    """Seconds and CPU seconds until the tools are listed, then seconds until a first search, and what is resident."""
    began = time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, cwd=env["HOME"], encoding="utf-8", **pipes) as server:

        def ask(method, params):
            print(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}), file=server.stdin)
            server.stdin.flush()
            return json.loads(server.stdout.readline())["result"]

        hello = ask("initialize", HELLO)
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=server.stdin)
        tools = ask("tools/list", {})["tools"]
        ready, cpu = time.perf_counter() - began, cpu_of(server.pid)
        if search:
            assert not ask("tools/call", {"name": "search_skills", "arguments": {"query": search}})["isError"]
        searched = time.perf_counter() - began
    return ready, cpu, searched, len(json.dumps(tools)), len(hello.get("instructions", ""))


def readiness(skills, query, env, scratch, fastmcp):
    serve = [DEFTLY, "serve", "--skills", skills]
    cold = start(serve, clean_env(scratch / "cold"), query)
    warm = [median(each) for each in zip(*(start(serve, env, query) for _ in range(3)), strict=True)]
    rows = [("deftly, cached", *warm[:3]), ("deftly, nothing cached", *cold[:3])]
    peer = None
    if fastmcp:
        accepted, quiet = scratch / "accepted", clean_env(scratch / "peer") | FASTMCP_QUIET
        run([fastmcp, "-c", FASTMCP_FILTER, skills, accepted], quiet)
        peer = start([fastmcp, "-c", FASTMCP_SERVER, accepted], quiet)
        rows.append((f"fastmcp, on the {len(list(accepted.iterdir())):,} that it accepts", *peer[:2], None))
    print_table(
        ["server, over stdio", "ready s", "CPU s", "sooner than fastmcp (wall, CPU)", "first search s"],
        [
            (
                name,
                f"{wall:.2f}",
                f"{cpu:.2f}",
                f"{peer[0] / wall:.1f}x, {peer[1] / cpu:.1f}x" if peer else "",
                f"{searched:.2f}" if searched else "no search",
            )
            for name, wall, cpu, searched in rows
        ],
    )
    print(f"Resident: {warm[3]:,} characters of tool definitions as JSON, and {warm[4]:,} of instructions.\n")


def cpu_of(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


async def listing_cost(url, pid):
    async with Client(url, extensions=[SkillsClientExtension()]) as session:
        before = cpu_of(pid)
        await session.extension(SkillsClientExtension).list_skills()
        return cpu_of(pid) - before


async def load(skills, queries, env, clients, seconds):
    """Each client searches, loads, reads and lists, while skills are rewritten in place, added and removed."""
    names = sorted(folder.name for folder in skills.iterdir())
    edited = random.Random(0).sample(names, 50)
    latencies, errors, memory, edits = {"searches": [], "all others": []}, Counter(), [], count()
    command = [DEFTLY, "serve", "--port", "0", "--skills", skills]
    server = await asyncio.create_subprocess_exec(*command, env=env, cwd=env["HOME"], stderr=subprocess.PIPE)
    while not (line := await server.stderr.readline()).startswith(b"Serving"):
        assert line, "The server did not start."
    draining, url = asyncio.create_task(server.stderr.read()), line.split()[-1].decode()
    async with Client(url) as first:
        await first.call_tool("search_skills", {"query": "skill"})
        offered = {resource.name for resource in (await first.list_resources()).resources}
    edited += sorted(offered.intersection(names))[:50]
    targets, end = edited[50:], time.monotonic() + seconds

    async def client(number):
        choose = random.Random(number).choice
        async with Client(url, mode=("auto", "legacy")[number % 2], extensions=[SkillsClientExtension()]) as session:
            requests = [
                lambda: session.call_tool("search_skills", {"query": choose(queries)}),
                lambda: session.call_tool("load_skill", {"skill": choose(targets)}),
                lambda: session.call_tool("read_skill_file", {"skill": choose(targets), "path": "SKILL.md"}),
                lambda: session.extension(SkillsClientExtension).get_skill(f"skill://{choose(targets)}/SKILL.md"),
                lambda: session.read_resource(f"skill://{choose(targets)}/SKILL.md"),
            ]
            while (began := time.monotonic()) < end:
                request = choose(requests)
                try:
                    if getattr(result := await request(), "is_error", False):
                        errors[result.content[0].text] += 1
                except Exception as error:
                    errors[repr(error)] += 1
                latencies["searches" if request is requests[0] else "all others"].append(time.monotonic() - began)

    async def editor():
        while time.monotonic() < end:
            number = next(edits)
            file = skills / edited[number * 7 % len(edited)] / "SKILL.md"
            file.write_bytes(file.read_bytes() + f"\nEdit {number}.\n".encode())
            (skills / f"added-{number}").mkdir()
            (skills / f"added-{number}/SKILL.md").write_text(f"---\ndescription: Added skill {number}.\n---\nBody.\n")
            shutil.rmtree(skills / f"added-{number - 5}", ignore_errors=True)
            memory.append((time.monotonic(), psutil.Process(server.pid).memory_info().rss / 2**20))
            await asyncio.sleep(0.1)

    try:
        before = cpu_of(server.pid)
        await asyncio.gather(editor(), *map(client, range(clients)))
        cpu = cpu_of(server.pid) - before
        listings = [await listing_cost(url, server.pid) for _ in range(2)]
    finally:
        server.terminate()
        await server.wait()
        await draining
    spans = [[size for when, size in memory if int((end - when) / seconds * 6) == span] for span in range(5, -1, -1)]
    levels = ", ".join(f"{median(span):.0f}" for span in spans if span)
    print_table(
        ["clients", "edits", "errors", "CPU s", f"server MB, each {seconds / 6:g} s"],
        [[clients, next(edits), errors.total(), f"{cpu:.1f}", levels]],
    )
    print_table(
        ["requests, sent with no pause", "count", "median ms", "99th ms"],
        [
            (kind, f"{len(times):,}", f"{median(times) * 1e3:.0f}", f"{quantiles(times, n=100)[98] * 1e3:.0f}")
            for kind, times in latencies.items()
        ],
    )
    print(f"The whole of skills/list: {listings[0]:.1f} s of the server's CPU, and then {listings[1]:.1f} s.")
    for error, times in errors.most_common(5):
        print(f"{times} x {error}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pool", type=Path)
    parser.add_argument("--fastmcp", help="A Python that has fastmcp.")
    parser.add_argument("--only", choices=["hook", "start", "load"])
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    cases = map(json.loads, (options.pool / "queries.jsonl").read_text(encoding="utf-8").splitlines())
    queries = [case["query"] for case in cases if case["should_trigger"]]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        env = clean_env(scratch / "home")
        skills = shutil.copytree(options.pool / "skills", scratch / "home/.claude/skills")
        print(f"{len(list(skills.iterdir())):,} skills\n")
        if options.only in (None, "hook"):
            hook(skills, queries, env)
        run([DEFTLY, "search", "skill", "--skills", skills], env)
        if options.only in (None, "start"):
            readiness(skills, queries[0], env, scratch, options.fastmcp)
        if options.only in (None, "load"):
            asyncio.run(load(skills, queries, env, options.clients, options.seconds))


if __name__ == "__main__":
    main()
