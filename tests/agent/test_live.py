"""Against a real model that has a prompt cache, such as one that llama.cpp serves:

DEFTLY_LIVE_URL=http://127.0.0.1:8080 uv run pytest -m live tests/agent
"""

import asyncio
import os
from pathlib import Path

import pytest

from deftly import Library
from deftly.agent import Agent, Model, Replied
from deftly.agent.events import Sent

EXAMPLES = Path(__file__).parents[2] / "examples/skills"


@pytest.mark.live
@pytest.mark.parametrize(("api", "path"), [("anthropic", ""), ("openai", "/v1")])
def test_a_real_model_loads_an_example_skill_and_the_cache_holds(api, path):
    if not (url := os.environ.get("DEFTLY_LIVE_URL")):
        pytest.skip("DEFTLY_LIVE_URL is not set")

    async def run():
        async with Model(f"{api}:{os.environ.get('DEFTLY_LIVE_MODEL', 'local')}", base_url=url + path) as model:
            agent = Agent(Library([EXAMPLES]), model, tools=["Skill"], max_steps=2)
            await agent.run("Summarise this branch for a pull request.")
            return agent.history.entries

    entries = asyncio.run(run())
    replies = [entry for entry in entries if isinstance(entry, Replied)]
    print(*replies, sep="\n")
    assert any(isinstance(entry, Sent) and entry.text.startswith("Base directory") for entry in entries)
    assert replies[1].usage.cache_read_tokens >= 0.9 * replies[0].usage.input_tokens > 0
