import sys

import click

from deftly import Library
from deftly.cli import output
from deftly.cli.options import json_option, library_options, window_option
from deftly.conversation import Message
from deftly.text import counted, estimate_tokens


@click.command(
    "prompt",
    epilog=output.examples(
        'deftly prompt "merge two PDFs" | llm',
        'deftly prompt "/pr-summary develop" --skills examples/skills --trust',
    ),
)
@click.argument("request")
@library_options
@window_option
@json_option
def command(library: Library, request: str, context_window: int, as_json: bool) -> None:
    """Print the skills context for a request, to pipe into any model.

    The context is the listing, the descriptions that fit the request, and a body: that of /name, or that of a skill
    which fits far better than the rest and has no commands. The request comes last.
    """
    shell = None
    if request.lstrip().startswith("/"):
        from deftly.shell import Shell

        shell = Shell(library)
    conversation = library.conversation(context_window=context_window, shell=shell)
    messages = conversation.user_turn(request)
    conversation.diagnostics += shell.diagnostics if shell else []
    asked_by_name = bool(conversation.active)
    misnamed = any(found.code == "unknown-skill" for found in conversation.diagnostics)
    if not misnamed and (body := conversation.guess(request)):
        messages.append(body)

    if as_json:
        found = output.diagnostics_json(library.diagnostics + conversation.diagnostics)
        output.as_json({"messages": [message._asdict() for message in messages], "diagnostics": found})
    else:
        # After /name the body already holds the rest of the request, as its arguments.
        texts = [message.text.rstrip("\n") for message in messages] + ([] if asked_by_name else [request])
        output.verbatim("\n\n".join(texts))
    sys.stdout.flush()
    output.report_briefly(conversation.diagnostics + library.diagnostics)
    if not library.skills:
        output.note("No skills were found. Name a folder of them with --skills.")
    for message in messages:
        cost = f"{len(message.text):>7,} characters, about {estimate_tokens(message.text):,} tokens"
        output.note(f"{message.kind:8}{cost}: {_chosen(library, message)}", dim=True)
    output.note(f"{'files':8}{0:>7} characters: a skill's other files are read only when the model asks", dim=True)


def _chosen(library: Library, message: Message) -> str:
    if message.kind == "listing":
        return f"{len(message.skills):,} of {counted(len(library.skills), 'skill')} described"
    return ", ".join(message.skills) or "none"
