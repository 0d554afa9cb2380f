import click

from deftly import Library
from deftly.cli import output
from deftly.cli.options import complete_skill, json_option, library_options
from deftly.conversation import Invoker
from deftly.shell import Shell


@click.command("load", epilog=output.examples("deftly load pr-summary --args=develop", "deftly load deploy --by model"))
@click.argument("name", shell_complete=complete_skill)
@click.option("--args", "arguments", default="", metavar="TEXT", help="What follows the skill's name.")
@click.option("--by", type=click.Choice(["user", "model"]), default="user", show_default=True, help="Who invokes it.")
@library_options
@json_option
def command(library: Library, name: str, arguments: str, by: Invoker, as_json: bool) -> None:
    """Print the message that invoking a skill appends."""
    shell = Shell(library)
    conversation = library.conversation(shell=shell)
    message = conversation.invoke(name, arguments, by=by)
    file = conversation.active[-1].skill.file
    own = [found for found in library.diagnostics if found.path == file]
    diagnostics = [*library.settings.diagnostics, *own, *conversation.diagnostics, *shell.diagnostics]
    output.report(diagnostics)
    if as_json:
        output.as_json({"message": message.text, "diagnostics": output.diagnostics_json(diagnostics)})
    else:
        output.verbatim(message.text)
