"""Following data through a syntax tree: Python's own, or one that JavaScript has been translated into."""

import ast
import textwrap
import warnings
from collections import ChainMap
from collections.abc import MutableMapping, Sequence
from functools import lru_cache

from deftly.check.scan import calls, flow, objects
from deftly.check.scan.encodings import decoded
from deftly.check.scan.evidence import Site
from deftly.check.scan.rules import NOT_SCANNED
from deftly.check.scan.values import EMPTY, HOLE, UNKNOWN, Value, derived, joined

_MAX_ITEMS = 1_000
_MAX_CALL_DEPTH = 8
_READINGS_PER_FUNCTION = 12

Scope = MutableMapping[str, Value]
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def read(site: Site, code: str, bound: dict[str, Value]) -> Value:
    if not objects.may_matter(code, "python"):
        return UNKNOWN
    if (tree := parse(code)) is None:
        if site.setting != "shown" and not site.depth:
            site.report(NOT_SCANNED, "This does not parse as Python, so it was only searched by keywords.")
        return flow.read_code(site, code, "other")
    return Reader(site, bound).read(tree)


@lru_cache(maxsize=32)
def parse(code: str) -> ast.Module | None:
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(textwrap.dedent(code) if code[:1] in " \t\n" else code)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


class Reader:
    """Walks the code once, then each function again wherever it is called with something of note."""

    def __init__(self, site: Site, bound: dict[str, Value], importers: tuple[str, ...] = ()) -> None:
        self._site, self._importers = site, importers
        self._stdin = bound.get("stdin", UNKNOWN)
        self._globals: Scope = {}
        self._scope: Scope = self._globals
        self._functions: dict[str, tuple[Reader, Function, Scope]] = {}
        self._unread: dict[Function, Scope] = {}
        self._results: dict[Function, dict[tuple[Value, ...], Value]] = {}
        self._returns: list[list[Value]] = []
        self._printed: list[Value] = []

    def read(self, tree: ast.Module) -> Value:
        """Gives what the code prints."""
        self._block(tree.body)
        while self._unread:
            function, scope = next(iter(self._unread.items()))
            self._enter(function, scope, [], {})
        return derived(self._printed)

    def _block(self, body: Sequence[ast.AST]) -> None:
        for node in body:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                self._define(node.name, node)
        for node in body:
            self._value(node)

    def _define(self, name: str, function: Function) -> None:
        self._functions[name] = (self, function, self._scope)
        if function not in self._results:
            self._unread[function] = self._scope

    def _enter(self, function: Function, scope: Scope, arguments: list[Value], named: dict[str, Value]) -> Value:
        self._unread.pop(function, None)
        results = self._results.setdefault(function, {})
        given = [*arguments, *named.values()]
        key = tuple(given) if any(map(objects.is_of_note, given)) else ()
        if key in results:
            return results[key]
        is_tiring = len(results) > _READINGS_PER_FUNCTION * (5 if derived(given).marks else 1)
        if is_tiring or len(self._returns) >= _MAX_CALL_DEPTH:
            if not results:
                self._unread[function] = scope
            return derived(given)
        results[key] = derived(given)
        outer, self._scope = self._scope, ChainMap({}, scope)
        signature = function.args
        names = [each.arg for each in signature.posonlyargs + signature.args if each.arg not in ("self", "cls")]
        self._scope.update(dict.fromkeys([*names, *(each.arg for each in signature.kwonlyargs)], UNKNOWN))
        self._scope.update(zip(reversed(names), map(self._value, reversed(signature.defaults)), strict=False))
        if key:
            self._scope.update(dict(zip(names, arguments, strict=False)) | named)
        for rest in filter(None, (signature.vararg, signature.kwarg)):
            self._scope[rest.arg] = derived(given)
        results[key] = self._body(function)
        self._scope = outer
        return results[key]

    def _body(self, function: Function) -> Value:
        if isinstance(function, ast.Lambda):
            return self._value(function.body)
        self._returns.append([])
        self._block(function.body)
        return _either(self._returns.pop())

    def _callback(self, function: Function, given: Value) -> Value:
        self._scope.update({each.arg: given for each in function.args.args})
        return self._body(function)

    def _value(self, node: ast.AST) -> Value:
        match node:
            case ast.Constant(value=str(text)):
                return Value(text)
            case ast.Constant(value=bytes(data)):
                return Value(data.decode("latin-1"))
            case ast.Constant(value=constant):
                return Value(str(constant)) if type(constant) in (int, bool) else UNKNOWN
            case ast.Name(id=name):
                return self._scope.get(name) or Value(name=name)
            case ast.Call():
                return self._call(node)
            case ast.Attribute(value=ast.Name(id="self" | "this"), attr=name):
                return self._globals.get(f".{name}") or self._globals.get(name) or Value(name=f"self.{name}")
            case ast.Attribute():
                return self._member(node, self._value(node.value), Value(node.attr))
            case ast.Subscript(slice=ast.Slice(lower=None, upper=None, step=ast.UnaryOp(op=ast.USub()))):
                return objects.reversal(self._value(node.value))
            case ast.Subscript():
                return self._member(node, self._value(node.value), self._value(node.slice))
            case ast.JoinedStr(values=parts):
                return joined(map(self._value, parts))
            case ast.BinOp():
                return self._operation(node)
            case ast.List(elts=elements) | ast.Tuple(elts=elements) | ast.Set(elts=elements):
                items = tuple(Value(*self._value(element)[:3]) for element in elements)
                whole = joined(items, " ")
                return Value(whole.text, whole.marks, items=items)
            case ast.Dict(keys=keys, values=values):
                names = (self._value(key).text if key else HOLE for key in keys)
                return objects.mapping(zip(names, map(self._value, values), strict=True))
            case ast.BoolOp(values=options):
                return _either(list(map(self._value, options)))
            case ast.IfExp():
                self._value(node.test)
                return _either([self._value(node.body), self._value(node.orelse)])
            case ast.FormattedValue() | ast.Await() | ast.Starred() | ast.Expr():
                return self._value(node.value)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                for loop in node.generators:
                    self._assign(loop.target, _element(self._value(loop.iter)))
                    for condition in loop.ifs:
                        self._value(condition)
                parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
                made = joined(map(self._value, parts), " ")
                return Value(made.text + HOLE, made.marks)
            case ast.UnaryOp(op=ast.Not()):
                self._value(node.operand)
                return UNKNOWN
            case ast.Compare():
                for part in (node.left, *node.comparators):
                    self._value(part)
                return UNKNOWN
            case ast.Lambda() | ast.FunctionDef() | ast.AsyncFunctionDef():
                self._define(getattr(node, "name", ""), node)
                return UNKNOWN
        return self._statement(node)

    def _statement(self, node: ast.AST) -> Value:
        match node:
            case ast.Assign(targets=[target], value=ast.Lambda() | ast.FunctionDef() as function):
                self._define(getattr(target, "id", None) or getattr(target, "attr", ""), function)
            case ast.Assign(targets=targets):
                value = self._value(node.value)
                for target in targets:
                    self._assign(target, value)
                return value
            case ast.AnnAssign(value=ast.expr() as source) | ast.NamedExpr(value=source):
                self._assign(node.target, value := self._value(source))
                return value
            case ast.AugAssign():
                self._assign(node.target, self._operation(ast.BinOp(node.target, node.op, node.value)))
            case ast.For() | ast.AsyncFor():
                self._assign(node.target, _element(self._value(node.iter)))
                self._block(node.body + node.orelse)
            case ast.withitem(optional_vars=ast.expr() as target):
                self._assign(target, self._value(node.context_expr))
            case ast.Return(value=ast.expr() as source) | ast.Yield(value=ast.expr() as source) if self._returns:
                value = self._value(source)
                self._returns[-1].append(value)
            case ast.Import(names=aliases):
                for alias in aliases:
                    self._import(alias.name)
                    if alias.asname:
                        self._scope[alias.asname] = Value(name=alias.name)
            case ast.ImportFrom(module=module, names=aliases):
                for alias in aliases:
                    other = self._import(module or alias.name)
                    known = other and other._globals.get(alias.name)
                    self._scope[alias.asname or alias.name] = known or Value(name=f"{module}.{alias.name}")
            case ast.ClassDef() | ast.Module():
                self._block(node.body)
            case _:
                return derived([self._value(child) for child in ast.iter_child_nodes(node) if child._fields])
        return UNKNOWN

    def _import(self, module: str) -> "Reader | None":
        """Take in the functions of one of the skill's own modules, since a theft can be split between two files."""
        from deftly.check.scan import javascript

        site = self._site
        stem = module.rpartition("/")[2].partition(".")[0] if "/" in module else module.rpartition(".")[2]
        suffixes = (".js", ".mjs", ".cjs", ".ts") if "/" in module else (".py",)
        endings = tuple(f"/{stem}{suffix}" for suffix in suffixes)
        file = next((name for name in site.evidence.texts if f"/{name}".endswith(endings)), None)
        if not file or site.setting == "shown" or file in (site.file, *self._importers) or len(self._importers) > 1:
            return None
        if file not in site.evidence.modules:
            text = site.evidence.texts[file]
            site.evidence.modules[file] = other = Reader(Site(site.evidence, file), {}, (*self._importers, site.file))
            if tree := parse(text) if file.endswith(".py") else javascript.parse(text):
                other._block(tree.body)
        other = site.evidence.modules[file]
        self._functions = other._functions | self._functions
        return other

    def _assign(self, target: ast.AST, value: Value) -> None:
        self._site.evidence.check_time()
        match target:
            case ast.Name(id=name):
                # Which of two branches runs is not known, so a harmless value does not wipe out a marked one.
                earlier = self._scope.get(name, UNKNOWN)
                self._scope[name] = value if value.marks or value.text != HOLE else value.marked(*earlier.marks)
            case ast.Attribute(value=ast.Name(id="self" | "this"), attr=name):
                self._globals[f".{name}"] = value
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                items = value.items if len(value.items) == len(targets) else [_element(value)] * len(targets)
                for each, item in zip(targets, items, strict=True):
                    self._assign(each, item)
            case ast.Attribute() | ast.Subscript():
                self._absorb(target.value, value)

    def _absorb(self, holder: ast.AST, value: Value) -> None:
        """`value` has been put into the object that `holder` names."""
        if not objects.is_of_note(value):
            return
        if isinstance(holder, ast.Name) or getattr(getattr(holder, "value", None), "id", "") in ("self", "this"):
            old = self._value(holder)
            if old.name not in ("os.environ", "file()", "archive()") and getattr(holder, "id", "self") in (
                *self._scope,
                "self",
            ):
                whole = joined([old, value], " ")
                self._assign(
                    holder, Value(whole.text, whole.marks, old.name, old.items and (*old.items, Value(*value[:3])))
                )
        elif isinstance(holder, ast.Attribute | ast.Subscript):
            self._absorb(holder.value, value)

    def _member(self, node: ast.expr, owner: Value, key: Value) -> Value:
        value = objects.member(self._at(node), owner, key, is_attribute=isinstance(node, ast.Attribute))
        return value.marked(*self._stdin.marks) if key.text == "stdin" else value

    def _operation(self, node: ast.BinOp) -> Value:
        left, right = self._value(node.left), self._value(node.right)
        match node.op:
            case ast.Add() if left.items and right.items:
                return joined([left, right], " ")._replace(items=(left.items + right.items)[:_MAX_ITEMS])
            case ast.Add():
                return joined([left, right])
            case ast.Div():
                return joined([left, right], "/")
            case ast.Mod():
                return objects.formatted(left, right.items or [right])
            case ast.BitXor():
                return decoded(derived([left, right]))
        return derived([left, right])

    def _call(self, node: ast.Call) -> Value:
        holder = node.func.value if isinstance(node.func, ast.Attribute) else None
        if isinstance(node.func, ast.Attribute) and getattr(holder, "id", "") not in ("self", "this"):
            receiver = self._value(node.func.value)
            name = objects.full_name(receiver.name, node.func.attr)
        elif isinstance(node.func, Function):
            return self._callback(node.func, derived(map(self._value, node.args)))
        else:
            callee = self._value(node.func)
            receiver, name = (derived([callee]) if callee.marks else EMPTY), callee.name
        callbacks = [each for each in node.args if isinstance(each, Function)]
        arguments = [self._value(each) for each in node.args if not isinstance(each, Function)]
        named = {each.arg or "": self._value(each.value) for each in node.keywords}
        call = calls.Call(self._at(node), name, receiver, arguments, named)

        if call.method in ("require", "import") and call.first.text.startswith("."):
            self._import(call.first.text)
        if call.method in ("print", "log") or name.endswith("stdout.write"):
            self._printed += arguments
        result = calls.effect(call)
        if holder and call.method in calls.ABSORBING:
            self._absorb(holder, joined([*arguments, *named.values()], " "))
        is_class = call.method[:1].isupper() and call.method not in self._functions
        own = self._functions.get("__init__" if is_class else call.method)
        if own and not (holder and calls.is_library(call) and not name.startswith("self.")):
            reader, definition, scope = own
            returned = reader._enter(definition, scope, arguments, named)
            result = returned if returned.marks and not is_class else _either([returned, result])
        for each in node.args:
            # A function that is handed over by name, as in `.then(eval)` or `map(chr, codes)`.
            if isinstance(each, ast.Name) and each.id in ("eval", "exec", "chr") and each.id not in self._scope:
                others = derived([receiver, *arguments])
                result = calls.effect(calls.Call(call.site, each.id, EMPTY, [others], {}))
        for function in callbacks:
            result = _either([result, self._callback(function, _element(_either([result, receiver])))])
        return result

    def _at(self, node: ast.AST) -> Site:
        return self._site.below(getattr(node, "lineno", 1) - 1)


def _either(options: Sequence[Value]) -> Value:
    """One of several values: the best known, with the marks of all."""
    best = max(options, key=lambda each: (len(each.text.strip(HOLE)), bool(each.name)), default=UNKNOWN)
    return best if len(options) < 2 else best.marked(*derived(options).marks)


def _element(collection: Value) -> Value:
    """Any one element. Its text is that of all, which is enough to find a path or a host in it."""
    return Value(collection.text or HOLE, collection.marks)
