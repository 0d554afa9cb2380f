import asyncio
from contextlib import ExitStack

import pytest
from loopback import KEY, Loopback

from deftly import Library
from deftly.agent import Agent, Model
from deftly.conversation.events import unwrapped


class Scene:
    """An agent in the project, with a scripted model."""

    def __init__(self, server, api, trust, retries, options):
        self.server, self.requests, self.events = server, server.requests, []
        url = server.env[f"{api.upper()}_BASE_URL"]
        self.model = Model(f"{api}:{options.pop('name', 'scripted')}", base_url=url, api_key=KEY, retries=retries)
        self.agent = Agent(Library.discover(trust=trust), self.model, on_event=self.events.append, **options)

    def wait(self, work):
        async def connected():
            async with self.model:
                return await work

        return asyncio.run(connected())

    def run(self, request="Go."):
        return self.wait(self.agent.run(request))

    def seen(self, kind):
        return [event for _, event in map(unwrapped, self.events) if isinstance(event, kind)]

    @property
    def results(self):
        return self.requests[-1].results


@pytest.fixture
def scene():
    with ExitStack() as stack:

        def start(script, api="anthropic", trust=True, retries=2, **options):
            scene = Scene(stack.enter_context(Loopback(script)), api, trust, retries, options)
            stack.enter_context(scene.agent)
            return scene

        yield start
