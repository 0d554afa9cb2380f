import logging
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from deftly.cli import deftly as commands


@pytest.fixture
def deftly_here():
    """As `deftly`, but in this process, which has the slow SDKs imported already."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("mcp", "client"))}

    def run(*arguments, **options):
        with ThreadPoolExecutor(1) as pool:  # Playwright keeps an event loop running in the main thread.
            done = pool.submit(CliRunner().invoke, commands, arguments, catch_exceptions=False, **options).result()
        return SimpleNamespace(returncode=done.exit_code, stdout=done.stdout, stderr=done.stderr)

    yield run
    for logger, level in levels.items():
        logger.setLevel(level)
