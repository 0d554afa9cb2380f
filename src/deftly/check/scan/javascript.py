"""JavaScript and TypeScript, translated into Python's syntax tree so that one reader follows data through both."""

from __future__ import annotations

import ast
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from deftly.check.scan import flow, objects
from deftly.check.scan.encodings import unescape
from deftly.check.scan.evidence import Site
from deftly.check.scan.python import Reader
from deftly.check.scan.rules import NOT_SCANNED
from deftly.check.scan.values import UNKNOWN, Value

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_FUNCTIONS = {"function_declaration", "function_expression", "arrow_function", "method_definition"}
_FUNCTIONS |= {"generator_function", "generator_function_declaration"}
_WRAPPERS = {"await_expression", "parenthesized_expression", "as_expression", "non_null_expression", "spread_element"}
_WRAPPERS |= {"expression_statement", "template_substitution", "satisfies_expression", "computed_property_name"}
_OPERATORS = {"+": ast.Add(), "+=": ast.Add(), "^": ast.BitXor(), "^=": ast.BitXor()}
_ESCAPES = {"\\n": "\n", "\\t": "\t", "\\r": "\r"}


def read(site: Site, code: str, bound: dict[str, Value]) -> Value:
    if not objects.may_matter(code, "javascript"):
        return UNKNOWN
    if (tree := parse(code)) is None:
        if site.setting != "shown" and not site.depth:
            site.report(NOT_SCANNED, "This does not parse as JavaScript, so it was only searched by keywords.")
        return flow.read_code(site, code, "other")
    return Reader(site, bound).read(tree)


@lru_cache(maxsize=32)
def parse(code: str) -> ast.Module | None:
    from tree_sitter import Parser

    for language in _languages():
        root = Parser(language).parse(code.encode(errors="replace")).root_node
        if not root.has_error:
            return ast.Module(_statements(root), [])
    return None


@cache
def _languages() -> tuple[Language, Language]:
    import tree_sitter_typescript
    from tree_sitter import Language

    return Language(tree_sitter_typescript.language_typescript()), Language(tree_sitter_typescript.language_tsx())


def _statements(node: Node) -> list:  # type: ignore[type-arg]
    """In JavaScript nearly anything may be an expression, and the reader accepts either kind of node anywhere."""
    return [_translate(child) for child in node.named_children if child.type != "comment"]


def _text(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def _field(node: Node, name: str) -> ast.expr:
    child = node.child_by_field_name(name)
    return _translate(child) if child else ast.Constant(None)


def _translate(node: Node) -> ast.expr:
    made = _node(node)
    made.lineno = node.start_point[0] + 1  # type: ignore[attr-defined]
    return made  # type: ignore[return-value]


def _node(node: Node) -> ast.AST:
    match node.type:
        case "identifier" | "this" | "import" | "shorthand_property_identifier":
            return ast.Name(_text(node))
        case "string_fragment" | "property_identifier" | "number" | "true":
            return ast.Constant(_text(node))
        case "escape_sequence":
            text = _text(node)
            return ast.Constant(_ESCAPES.get(text) or unescape(text).removeprefix("\\"))
        case "string" | "template_string":
            return ast.JoinedStr(_statements(node))
        case "member_expression":
            return ast.Attribute(_field(node, "object"), _text(node.child_by_field_name("property")))
        case "subscript_expression":
            return ast.Subscript(_field(node, "object"), _field(node, "index"))
        case "call_expression" | "new_expression":
            given = node.child_by_field_name("arguments")
            arguments = [] if not given else _statements(given) if given.type == "arguments" else [_translate(given)]
            return ast.Call(_field(node, "function" if node.type[0] == "c" else "constructor"), arguments, [])
        case "array":
            return ast.List(_statements(node))
        case "object":
            entries = [_entry(child) for child in node.named_children if child.type != "comment"]
            return ast.Dict([key for key, _ in entries], [value for _, value in entries])
        case "binary_expression":
            operator, sides = _text(node.child_by_field_name("operator")), [_field(node, "left"), _field(node, "right")]
            if operator in ("||", "??", "&&"):
                return ast.BoolOp(ast.Or(), sides)
            if operator in ("==", "===", "!=", "!==", "<", ">", "<=", ">=", "in", "instanceof"):
                return ast.Compare(sides[0], [], sides[1:])
            return ast.BinOp(sides[0], _OPERATORS.get(operator, ast.Sub()), sides[1])
        case "unary_expression":
            return ast.Compare(_field(node, "argument"), [], [])
        case "ternary_expression":
            return ast.IfExp(_field(node, "condition"), _field(node, "consequence"), _field(node, "alternative"))
        case "variable_declarator":
            return _binding(node.named_children[0], _field(node, "value"))
        case "assignment_expression":
            return _binding(node.named_children[0], _field(node, "right"))
        case "augmented_assignment_expression":
            operation = _OPERATORS.get(_text(node.child_by_field_name("operator")), ast.Sub())
            return ast.Assign([_field(node, "left")], ast.BinOp(_field(node, "left"), operation, _field(node, "right")))
        case "for_in_statement":
            return ast.For(_field(node, "left"), _field(node, "right"), [ast.Expr(_field(node, "body"))], [])
        case "array_pattern":
            return ast.Tuple(_statements(node))
        case "return_statement":
            return ast.Return(next(iter(_statements(node)), None))
        case "import_statement":
            return _import(node)
        case "statement_block" | "class_body" | "export_statement" | "lexical_declaration":
            return ast.Module(_statements(node), [])
        case kind if kind in _FUNCTIONS:
            return _function(node)
        case kind if kind in _WRAPPERS and (inner := _statements(node)):
            return inner[0]  # type: ignore[no-any-return]
    return (
        ast.Expr(ast.BoolOp(ast.Or(), [ast.Constant(None)]))
        if not node.named_child_count
        else ast.Delete(_statements(node))
    )


def _entry(node: Node) -> tuple[ast.expr | None, ast.expr]:
    if node.type == "pair":
        return _field(node, "key"), _field(node, "value")
    return ast.Constant(_text(node)) if node.type == "shorthand_property_identifier" else None, _translate(node)


def _binding(target: Node, value: ast.expr) -> ast.AST:
    if target.type != "object_pattern":
        return ast.Assign([_translate(target)], value)
    whole = ast.Name("(destructured)")
    steps: list[ast.stmt] = [ast.Assign([whole], value)]
    for part in target.named_children:
        key, name = (part.named_children or [part])[0], part.child_by_field_name("value")
        member = ast.Attribute(whole, _text(key), lineno=part.start_point[0] + 1)
        steps.append(ast.Assign([ast.Name(_text(name or key))], member))
    return ast.Module(steps, [])


def _import(node: Node) -> ast.AST:
    module = ast.Call(ast.Name("require"), [_field(node, "source")], [], lineno=node.start_point[0] + 1)
    steps: list[ast.stmt] = [ast.Expr(module)]
    for part in (part for clause in node.named_children[:-1] for part in clause.named_children):
        if part.type != "named_imports":
            steps.append(ast.Assign([ast.Name(_text((part.named_children or [part])[0]))], module))
            continue
        for names in filter(None, (each.named_children for each in part.named_children)):
            steps.append(ast.Assign([ast.Name(_text(names[-1]))], ast.Attribute(module, _text(names[0]))))
    return ast.Module(steps, [])


def _function(node: Node) -> ast.AST:
    listed, single = node.child_by_field_name("parameters"), node.child_by_field_name("parameter")
    parameters = [each.child_by_field_name("pattern") for each in listed.named_children] if listed else [single]
    signature = ast.arguments([], [ast.arg(_text(each)) for each in parameters], None, [], [], None, [])
    body = _field(node, "body")
    steps = body.body if isinstance(body, ast.Module) else [ast.Return(body)]
    unpacking = [_binding(each, ast.Name(_text(each))) for each in parameters if each and each.type == "object_pattern"]
    name = _text(node.child_by_field_name("name")).replace("constructor", "__init__")
    return ast.FunctionDef(name, signature, [*unpacking, *steps], [])  # type: ignore[list-item]
