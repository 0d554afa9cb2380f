"""A bash script as its simple commands.

tree-sitter finds the structure. It differs from bash in corners, so each word and each gap between words is read a
second time here, and whatever the two readings do not agree on is reported as a doubt.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from deftly.shell.script import Doubt, Heredoc, Redirect, Script, SimpleCommand
from deftly.shell.words import Stretch, Word, read_word

if TYPE_CHECKING:
    from tree_sitter import Language, Node

__all__ = ["Doubt", "Heredoc", "Redirect", "Script", "SimpleCommand", "Word", "parse"]

MAX_DEPTH = 150
# tree-sitter needs memory quadratic in the length of a pipeline, which cannot be told without parsing.
MAX_PIPES = 2_000


@lru_cache(maxsize=64)
def parse(source: str) -> Script:
    """Never raises: what cannot be understood becomes a doubt."""
    from tree_sitter import Parser

    unread = Script(source, (), (), (Doubt(0, len(source)),))
    if source.count("|") > MAX_PIPES:
        return unread._replace(unread=f"has over {MAX_PIPES:,} `|` characters")
    root = Parser(_language()).parse(_MISREAD.sub(_mask, source).encode()).root_node
    if _too_deep(root):
        return unread._replace(unread=f"is nested over {MAX_DEPTH} levels deep")
    return _Reader(source).read(root)


@cache
def _language() -> Language:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


# Plain word characters to bash that tree-sitter takes for white space or syntax. Masking keeps every offset.
_MISREAD = re.compile(
    r"(?P<keep>\\\\|\$\$|<<-?[ \t]*\\\w)|\\[ \t\w./-]|[^\t\n -~]|(?<![^\s;&|(!])\[(?=[ \t])"
    r"""|\$(?![\w{}(\['"@*#?!-])|(?<=[^\s<&][ \t])-(?=[ \t])""",
    re.ASCII,
)


def _mask(found: re.Match[str]) -> str:
    return found["keep"] or "%" * len(found[0])


_COMPOUNDS = {"program", "list", "subshell", "compound_statement", "negated_command", "do_group", "if_statement"}
_COMPOUNDS |= {"elif_clause", "else_clause", "while_statement", "case_statement", "case_item", "for_statement"}
_COMPOUNDS |= {"function_definition", "pipeline", "redirected_statement", "c_style_for_statement", "ERROR"}
_SIMPLE = {"command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments"}
_SIMPLE |= {"test_command"}
_REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}
_EXPANSIONS = _SUBSTITUTIONS | {"expansion", "arithmetic_expansion", "array"}
_STATEMENTS = _COMPOUNDS | _SIMPLE

_BLANK = re.compile(r"(?:[ \t]|\\\n)*+")
_BLANK_LINES = re.compile(r"(?:[ \t\n]|\\\n)*+")
_SPLIT_TOKEN = re.compile(r"(?<=[^ \t\n])\\\n(?=[^ \t\n])|\0")
_CONSTANT_ARITHMETIC = re.compile(r"\$?[\d\s()+*/%<>=!&|^~?:,\[\]-]*")
_PLAIN_EXPANSION = re.compile(
    r"\$\{#?(?:\w+|[@*#?$!-])(?:\[(?:\d+|[@*])\])?(?:\}|[:\d ]+\}|(?::?[-+?]|[#%/^,])(?P<operand>.*)\})", re.S | re.A
)
_DELIMITER = re.compile(r"""(?P<quote>['"]?)\\?(?P<name>[\w.-]+)(?P=quote)""", re.ASCII)
_DESCRIPTOR = re.compile(r"(?:\d+|(?P<name>\{.*\}))[<>]", re.DOTALL)
_RESERVED = {"coproc", "do", "done", "then", "else", "elif", "fi", "esac", "if", "for", "while", "until", "case"}
_RESERVED |= {"select", "function", "{", "}", "!"}


class _Reader:
    def __init__(self, source: str) -> None:
        self._source = source
        self._commands: list[SimpleCommand] = []
        self._pipes: list[list[tuple[int, int]]] = []
        self._doubts = [Doubt(*found.span()) for found in _SPLIT_TOKEN.finditer(source)]
        self._stretches: list[Stretch] = []
        self._heredocs: list[Heredoc] = []
        self._functions: list[str] = []
        self._substitution: tuple[int, int] | None = None

    def read(self, root: Node) -> Script:
        self._gap(0, root.start_byte, _BLANK_LINES)
        self._statement(root)
        self._gap(root.end_byte, len(self._source), _BLANK_LINES)
        if root.has_error:
            self._doubt(_first_error(root))
        commands = sorted(self._commands, key=lambda command: command.start)
        return Script(
            self._source,
            tuple(commands),
            tuple(tuple(_between(commands, *stage) for stage in stages) for stages in self._pipes),
            tuple(sorted(set(self._doubts))),
            tuple(self._stretches),
            tuple(self._heredocs),
            tuple(self._functions),
        )

    def _statement(self, node: Node, redirects: tuple[Node, ...] = ()) -> None:
        """tree-sitter hangs the redirects of a list's last command on the whole list, so they are passed down."""
        if node.type in _SIMPLE:
            self._simple(node, redirects)
        elif node.type == "redirected_statement":
            self._gaps(node.children, _BLANK)
            own = (*(child for child in node.children if child.type in _REDIRECTS), *redirects)
            if body := node.child_by_field_name("body"):
                self._statement(body, own)
            else:
                self._simple(None, own)
        else:
            self._compound(node, redirects)

    def _compound(self, node: Node, redirects: tuple[Node, ...]) -> None:
        children = node.children
        self._gaps(children, _BLANK_LINES)
        if node.type == "c_style_for_statement" or (children and children[0].type == "(("):
            self._arithmetic(node, children[-2].end_byte if node.type != "compound_statement" else node.end_byte)
            children = [child for child in children if child.type in ("do_group", "compound_statement")]
        elif node.type == "pipeline" and children[0].is_named:
            self._pipe([child.byte_range for child in node.named_children if child.type != "comment"], redirects)
        elif node.type == "function_definition":
            self._functions.append(self._text(node.named_children[0]))
        last = children[-1] if node.type in ("list", "pipeline", "negated_command") else None
        for child in children:
            if child.type in _STATEMENTS:
                self._statement(child, redirects if child == last else ())
            elif child.type in _REDIRECTS:
                self._simple(None, (child,))
            elif child.type == "comment":
                self._comment(child)
            elif child.type == "variable_name":
                self._add((), (Word(self._text(child) + "=", False, *child.byte_range),), (), *child.byte_range)
            elif child.is_named:
                self._word([child])
        if redirects and not last:
            self._simple(None, redirects)

    def _pipe(self, stages: list[tuple[int, int]], redirects: tuple[Node, ...]) -> None:
        if redirects:
            stages[-1] = (stages[-1][0], redirects[-1].start_byte)
        # tree-sitter nests `a | b >f | c` to the left; the inner pipeline is met after the outer.
        outer = self._pipes[-1] if self._pipes else None
        if outer and outer[0][0] == stages[0][0]:
            outer[:1] = stages
        else:
            self._pipes.append(stages)

    def _simple(self, node: Node | None, redirect_nodes: tuple[Node, ...]) -> None:
        parts = [] if node is None else [node] if node.type == "variable_assignment" else node.children
        if node and node.type == "test_command":
            parts = list(_operands(node))
        self._gaps(parts, _BLANK_LINES if node and node.type == "test_command" else _BLANK)
        words: list[Word] = []
        assignments, redirects = [], []
        pieces = [part for part in parts if part.type not in _REDIRECTS]
        start = (node or redirect_nodes[0]).start_byte
        for child in (*(part for part in parts if part.type in _REDIRECTS), *redirect_nodes):
            redirect, more = self._redirect(child, start)
            redirects.append(redirect)
            pieces += more
        for group in _adjacent(sorted(pieces, key=lambda piece: piece.start_byte)):
            if group[0].type == "comment":
                self._comment(group[0])
            elif descriptor := _DESCRIPTOR.fullmatch(self._source, group[0].start_byte, group[-1].end_byte + 1):
                # `{name}>file` assigns to a variable.
                self._doubts += [Doubt(*descriptor.span())] if descriptor["name"] else []
            elif group[0].type == "variable_assignment" and not words:
                assignments.append(self._word(group))
            elif node and node.type == "test_command" and len(group) == 1 and not group[0].is_named:
                words.append(Word(self._text(group[0]), True, *group[0].byte_range))
            else:
                words.append(self._word(group))
        end = max(part.end for part in (*words, *assignments, *(redirect.target for redirect in redirects)))
        if words and (node is None or self._source[words[0].start : words[0].end] in _RESERVED):
            self._doubts.append(Doubt(start, end))
        self._add(tuple(words), tuple(assignments), tuple(redirects), start, end)

    def _add(
        self, words: tuple[Word, ...], assigned: tuple[Word, ...], redirects: tuple[Redirect, ...], start: int, end: int
    ) -> None:
        self._commands.append(SimpleCommand(words, assigned, redirects, start, end, self._substitution))

    def _redirect(self, node: Node, command_start: int) -> tuple[Redirect, list[Node]]:
        """Also returns the command's arguments that follow the redirect, which tree-sitter puts inside it."""
        operator = next((child for child in node.children if not child.is_named), node)
        rest = [child for child in node.children if child.start_byte >= operator.end_byte]
        if node.type == "heredoc_redirect":
            return self._heredoc(node, operator, rest, command_start)
        self._gaps(node.children, _BLANK)
        if not rest or operator.type.endswith("-"):
            return Redirect(operator.type, Word("", True, node.end_byte, node.end_byte)), rest
        target = next(_adjacent(rest))
        word = self._word(target)
        # Bash expands the file name after `>&` twice.
        if operator.type == ">&" and not (word.literal and re.fullmatch(r"[\w./:-]*", word.text)):
            self._doubts.append(Doubt(word.start, word.end, evaluates=True))
        return Redirect(operator.type, word), rest[len(target) :]

    def _heredoc(self, node: Node, operator: Node, rest: list[Node], command_start: int) -> tuple[Redirect, list[Node]]:
        line = [child for child in rest if child.type not in ("heredoc_body", "heredoc_end")]
        self._gaps([operator, *line], _BLANK)
        arguments = []
        for child in line[1:]:
            if child.type == "pipeline":
                self._pipes.append([(command_start, child.start_byte), *(c.byte_range for c in child.named_children)])
            if child.type in _STATEMENTS:
                self._statement(child)
            elif child.type in _REDIRECTS:
                self._simple(None, (child,))
            elif child.is_named:
                arguments.append(child)
        return Redirect(operator.type, self._heredoc_body(node, operator.type, line)), arguments

    def _heredoc_body(self, node: Node, operator: str, line: list[Node]) -> Word:
        delimiter = _DELIMITER.fullmatch(self._text(line[0])) if line else None
        start = self._source.find("\n", line[0].end_byte) + 1 if line else 0
        indent = r"\t*" if operator == "<<-" else ""
        closer = delimiter and re.compile(rf"^{indent}{re.escape(delimiter['name'])}$", re.M).search(
            self._source, start
        )
        if not (delimiter and closer and start) or closer.end() != node.end_byte or line[-1].end_byte >= start:
            self._doubt(node)
            return Word("", False, node.end_byte, node.end_byte)
        self._gap(line[-1].end_byte, start - 1, _BLANK)
        end, quoted = closer.start(), delimiter[0] != delimiter["name"]
        self._heredocs.append(Heredoc(line[0].byte_range, (start, end), closer.end(), quoted))
        if quoted:
            self._stretches.append(Stretch(start, end, "quoted-heredoc"))
            return Word(self._source[start:end], True, start, end)
        return self._read([child for child in node.children if child.type == "heredoc_body"], start, end, heredoc=True)

    def _word(self, nodes: list[Node]) -> Word:
        return self._read(nodes, nodes[0].start_byte, nodes[-1].end_byte)

    def _read(self, nodes: list[Node], start: int, end: int, *, heredoc: bool = False) -> Word:
        reading = read_word(self._source, start, end, self._expansions(nodes), heredoc=heredoc)
        self._stretches += reading.stretches
        if not reading.sound:
            self._doubts.append(Doubt(start, end))
        return reading.word

    def _expansions(self, nodes: list[Node]) -> dict[int, int]:
        spans = {}
        for node in _outermost_expansions(nodes):
            # Inside double quotes, tree-sitter counts the blanks before an expansion as part of it.
            text = self._text(node).lstrip()
            start = node.end_byte - len(text)
            spans[start] = node.end_byte
            if node.type in _SUBSTITUTIONS:
                self._substitute(node, start, text)
            elif node.type == "arithmetic_expansion":
                self._arithmetic(node, node.end_byte)
            elif node.type == "array":
                self._doubts += [Doubt(start, node.end_byte, evaluates=True)] if "[" in text else []
                self._compound(node, ())
            else:
                self._parameter(node, start, text)
        return spans

    def _substitute(self, node: Node, start: int, text: str) -> None:
        # Bash takes one level of escapes out of backticks before it parses them, and may take `$((` for arithmetic.
        if text.startswith("$((") or (text.startswith(("`", "$`")) and re.search(r'`|\\[$\\"]', text[1:-1])):
            self._doubt(node)
        outer, self._substitution = self._substitution, (start, node.end_byte)
        self._compound(node, ())
        self._substitution = outer

    def _parameter(self, node: Node, start: int, text: str) -> None:
        inner = self._expansions(node.children)
        self._stretches.append(Stretch(start, node.end_byte, "expansion"))
        if not (plain := _PLAIN_EXPANSION.fullmatch(text)):
            self._doubts.append(Doubt(start, node.end_byte, evaluates=True))
        elif plain["operand"]:
            operand = read_word(self._source, start + plain.start("operand"), node.end_byte - 1, inner, heredoc=True)
            own = "".join(self._source[stretch.start : stretch.end] for stretch in operand.stretches)
            if not operand.sound or re.search(r"[<>]\(|\}", own) or own.count("'") % 2 or own.count('"') % 2:
                self._doubt(node)

    def _arithmetic(self, node: Node, end: int) -> None:
        self._expansions([child for child in node.children if child.end_byte <= end])
        if not _CONSTANT_ARITHMETIC.fullmatch(self._source[node.start_byte : end].strip()):
            self._doubts.append(Doubt(node.start_byte, end, evaluates=True))

    def _comment(self, node: Node) -> None:
        if node.start_byte and self._source[node.start_byte - 1] not in " \t\n;&|(":
            self._doubt(node)
        self._stretches.append(Stretch(*node.byte_range, "comment"))

    def _gaps(self, nodes: list[Node], blank: re.Pattern[str]) -> None:
        for before, after in pairwise(nodes):
            self._gap(before.end_byte, after.start_byte, blank)

    def _gap(self, start: int, end: int, blank: re.Pattern[str]) -> None:
        if start < end and not blank.fullmatch(self._source, start, end):
            self._doubts.append(Doubt(start, end))

    def _doubt(self, node: Node) -> None:
        self._doubts.append(Doubt(*node.byte_range))

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte]


def _adjacent(nodes: list[Node]) -> Iterator[list[Node]]:
    """Nodes with nothing between them are one word."""
    group: list[Node] = []
    for node in nodes:
        if group and group[-1].end_byte != node.start_byte:
            yield group
            group = []
        group.append(node)
    if group:
        yield group


def _between(commands: list[SimpleCommand], start: int, end: int) -> tuple[SimpleCommand, ...]:
    first, last = (bisect_left(commands, offset, key=lambda command: command.start) for offset in (start, end))
    return tuple(commands[first:last])


def _operands(node: Node) -> Iterator[Node]:
    for child in node.children:
        yield from _operands(child) if child.type.endswith("_expression") else (child,)


def _outermost_expansions(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        yield from (node,) if node.type in _EXPANSIONS else _outermost_expansions(node.children)


def _first_error(node: Node) -> Node:
    while inner := next((child for child in node.children if child.has_error and child.byte_range), None):
        if inner.start_byte == inner.end_byte:
            break
        node = inner
    return node


def _too_deep(root: Node) -> bool:
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in node.children if child.child_count]
    return bool(level)
