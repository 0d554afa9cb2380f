import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from click.testing import CliRunner
from loopback import Loopback

from deftly.cli import deftly as command

MODEL = "openai:scripted"


@pytest.fixture
def serve(monkeypatch):
    """Starts a scripted model, and makes it the one that commands use."""
    with ExitStack() as stack:

        def start(script, **options):
            server = stack.enter_context(Loopback(script, **options))
            for name, value in {**server.env, "DEFTLY_MODEL": MODEL}.items():
                monkeypatch.setenv(name, value)
            return server

        yield start


@pytest.fixture
def cli():
    """Runs the command in this process, which saves importing the model library each time."""

    def run(*arguments):
        with ThreadPoolExecutor(1) as pool:  # Playwright keeps an event loop running in the main thread.
            done = pool.submit(CliRunner().invoke, command, list(map(str, arguments)), catch_exceptions=False).result()
        done.json = json.loads(done.stdout) if "--json" in arguments and done.stdout else None
        return done

    return run


@pytest.fixture
def pdf(write_skill):
    """Writes the skill `pdf`, with queries that should and should not fire it, or with tasks."""

    def write(fire=(), stay_out=(), tasks=(), description="Merges PDF files.", files=None, **options):
        queries = [{"query": query, "should_trigger": query in fire} for query in (*fire, *stay_out)]
        evals = {"evals/triggers.json": json.dumps(queries)} if queries else {}
        evals |= {"evals/evals.json": json.dumps({"evals": list(tasks)})} if tasks else {}
        return write_skill("pdf", description, files=evals | (files or {}), **options)

    return write
