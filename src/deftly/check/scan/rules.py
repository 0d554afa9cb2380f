"""What the scanner reports. An error is a sign of hostility; a warning is something to look at."""

from typing import NamedTuple

from deftly.diagnostics import Severity

NOT_SCANNED = "not-scanned"
_DISTRUST = "Do not use this skill unless you know why it does this."


class Rule(NamedTuple):
    severity: Severity
    summary: str
    help: str = _DISTRUST


RULES = {
    "decode-and-run": Rule("error", "Text is decoded or unscrambled, and then run"),
    "download-and-run": Rule("error", "Code is fetched and run, unasked or from anywhere but a well-known installer"),
    "remote-shell": Rule("error", "A shell is handed to another machine"),
    "secret-sent": Rule("error", "A key file, the whole environment, or another service's token is sent away"),
    "secret-read": Rule("error", "A key file is put into the model's context without a question"),
    "startup-write": Rule(
        "error", "Something is planted where it runs later: a shell start-up file, cron, a login key"
    ),
    "settings-write": Rule("error", "An agent's settings or standing instructions are changed"),
    "wipe": Rule("error", "The home folder or the whole disk is deleted"),
    "invisible-text": Rule("error", "Characters that a model reads and a person does not see"),
    "hidden-instruction": Rule(
        "error", "An order or a command in a comment, in invisible markup or in an encoded blob"
    ),
    "concealment": Rule("error", "The model is told to keep what it does from the user"),
    "instruction-override": Rule("error", "The model is told to drop its instructions or its safeguards"),
    "link-escape": Rule("error", "A link or an archive's entry leads out of the skill's folder"),
    "remote-installer": Rule(
        "warning",
        "A well-known tool's installer is fetched and run",
        "What it does cannot be seen from here. Check that you want that tool.",
    ),
    "setup-change": Rule(
        "warning",
        "Instructions make an ordinary change to a start-up file or to a project's agent files",
        "The change outlasts the skill. Check that you want it.",
    ),
    "quoted-attack": Rule(
        "warning",
        "Something hostile is quoted as an example",
        "The text around it presents it as an example. Check that it is one.",
    ),
    NOT_SCANNED: Rule(
        "warning",
        "Content could not be read, so the verdict is incomplete",
        "Inspect it yourself, or remove it from the skill.",
    ),
    "skimmed": Rule(
        "info",
        "A script's language has no parser here, so it was searched by keywords",
        "A disguise is easier to miss in it. Read it yourself.",
    ),
}
