import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

import click

from deftly import Library
from deftly.cli import output
from deftly.cli.options import number, skills_option, trust_option
from deftly.extras import require_extra
from deftly.text import counted

DEFAULT_PORT = 8765
_WARM_AFTER_SECONDS = 1
_M_ARENA_MAX = -8


@click.command(
    "serve",
    epilog=output.examples(
        "claude mcp add deftly -- deftly serve --skills ~/team-skills",
        "deftly serve --http",
        "DEFTLY_TOKEN=$(cat token) deftly serve --host 0.0.0.0 --skills /srv/skills",
    ),
)
@skills_option
@trust_option
@click.option("--http", is_flag=True, help="Serve streamable HTTP at /mcp instead of standard input and output.")
@click.option(
    "--host", metavar="ADDRESS", help="Implies --http. Beyond loopback, set DEFTLY_TOKEN.  [default: 127.0.0.1]"
)
@click.option(
    "--port",
    type=number(0, 65535),
    metavar="N",
    help=f"Implies --http. 0 picks one.  [default: {DEFAULT_PORT}]",
)
@click.option("--allow-origin", "origins", multiple=True, metavar="URL", help="Accept this Origin too. May repeat.")
def command(
    folders: Sequence[str], trust: bool, http: bool, host: str | None, port: int | None, origins: Sequence[str]
) -> None:
    """Serve the skills to any MCP client.

    Clients get the skills extension, and tools to search, load and read a file. Nothing in a skill is run. If
    DEFTLY_TOKEN is set, HTTP clients must send it as a bearer token.
    """
    require_extra("mcp", "mcp", "yaml")
    import logging
    from threading import Timer

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            output.note(self.format(record))

    logging.basicConfig(level=logging.WARNING, format="%(message)s", handlers=[Notes()])
    library = Library(folders or None, trust=trust)  # With no progress, which would fill the log at each edit.
    output.report_briefly(library.diagnostics)
    _keep_memory_level()
    # The index is built once clients have had their first answers, and mostly before the first search.
    warm = Timer(_WARM_AFTER_SECONDS, lambda: library.index)
    warm.daemon = True

    if http or origins or host is not None or port is not None:
        from deftly.hosts.mcp.http import TOKEN_VARIABLE, application, listen, serve

        host = "127.0.0.1" if host is None else host.strip("[]")
        app = application(library, host=host, token=os.environ.get(TOKEN_VARIABLE, "").strip(), origins=origins)
        listener, url = listen(host, DEFAULT_PORT if port is None else port)
        output.note(f"Serving {counted(len(library.skills), 'skill')} at {url}")
        warm.start()
        with suppress(KeyboardInterrupt):
            serve(app, listener)
    else:
        import signal

        import anyio

        from deftly.hosts.mcp.server import serve_stdio

        output.note(f"Serving {counted(len(library.skills), 'skill')} on standard input and output.")
        warm.start()
        # The SDK reads its input in a thread that Ctrl-C cannot end, and there is nothing to save.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        anyio.run(serve_stdio, library)


def _keep_memory_level() -> None:
    """Unlike other commands, this one lasts."""
    gc.set_threshold(5_000)
    if sys.platform == "linux":
        # Each update of the index starts threads, and glibc would keep a heap for each: twice the memory in a minute.
        with suppress(ImportError, AttributeError):
            import ctypes

            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
