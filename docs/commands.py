"""Print the command reference, from the commands' own help."""

from collections.abc import Iterator

import click

from deftly.cli import SECTIONS, deftly

INTRODUCTION = """\
# Commands

Generated from `deftly COMMAND --help`.

- The status is 0 when all is well, 1 for a refusal or for findings from `lint`, `scan` or `eval`, and 2 when the
  command could not run. Diagnostics alone fail no other command.
- Results go to standard output; progress and diagnostics go to standard error.
- With no terminal, nothing waits for an answer.
- Colour is used only on a terminal, and never with `NO_COLOR` set.
- For completion, add `eval "$(_DEFTLY_COMPLETE=bash_source deftly)"` to your shell's start-up file; zsh takes
  `zsh_source`. In fish, use `_DEFTLY_COMPLETE=fish_source deftly | source`.
"""


def describe(parent: click.Context, name: str) -> Iterator[str]:
    command = parent.command.get_command(parent, name)
    context = click.Context(command, parent, name)
    if isinstance(command, click.Group):
        for inner in command.list_commands(context):
            yield from describe(context, inner)
    else:
        yield f"### {context.command_path.removeprefix('deftly ')}\n\n```text\n{command.get_help(context)}\n```\n"


if __name__ == "__main__":
    top = click.Context(deftly, info_name="deftly", terminal_width=100)
    parts = [INTRODUCTION]
    for title, names in SECTIONS.items():
        parts += [f"## {title}\n", *(text for name in names for text in describe(top, name))]
    print("\n".join(parts), end="")
