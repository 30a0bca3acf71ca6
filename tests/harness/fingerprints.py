"""A fingerprint of the code that makes a case: its own statement, and the helpers, constants and imports that it uses.

It is taken from the syntax tree, so layout, comments and docstrings do not count. The file is never run, since Paddle 3
cannot import Fluid's cases.
"""

import ast
import functools
import hashlib
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED_CODE = "tests.cases."  # what is imported from here counts as part of a case
DIGITS = 12

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
_INNER_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_OLD_LITERALS = (ast.Num, ast.Str, ast.Bytes, ast.NameConstant, ast.Ellipsis) if sys.version_info < (3, 8) else ()


@dataclass(frozen=True)
class Declaration:
    """A statement at the top level of a file that declares one case, or several in a loop."""

    label: str  # the function's name, or else its line
    line: int  # its first
    fingerprint: str


def declarations(source, ignored_options=()):
    """Return the `Declaration`s of a family's source. Arguments of `case` with the ignored names do not count."""
    statements = _statements(source)
    cases = [statement for statement in statements if _calls_of_case(statement)]
    used = _with_what_they_use(cases, statements)
    # A statement that no case names still runs, and may change them all. A function that none calls does not.
    common = [each for each in statements if each not in used and not isinstance(each, ast.FunctionDef)]
    for statement in cases:
        for call in _calls_of_case(statement):
            call.keywords = [keyword for keyword in call.keywords if keyword.arg not in ignored_options]
    return [_declaration(statement, _with_what_they_use([statement, *common], statements)) for statement in cases]


def digest(content):
    return hashlib.sha256(content).hexdigest()[:DIGITS]


def _declaration(statement, code):
    line = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    label = getattr(statement, "name", f"line_{line}")
    # In the order of their names, so that a helper can be moved.
    forms = [_form(each) for each in (statement, *sorted(code, key=lambda each: sorted(_defined_names(each))))]
    return Declaration(label, line, digest(ascii(forms).encode()))


def _statements(source):
    """With one import for each name, and the shared code that is imported."""
    statements, shared_modules = [], set()
    for statement in filter(_is_code, ast.parse(source).body):
        if isinstance(statement, ast.Import):
            statements += [ast.Import([alias]) for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            statements += [ast.ImportFrom(statement.module, [alias], statement.level) for alias in statement.names]
            if (statement.module or "").startswith(SHARED_CODE):
                shared_modules.add(statement.module)
        else:
            statements.append(statement)
    for module in sorted(shared_modules):
        statements += _statements(ROOT.joinpath(*module.split(".")).with_suffix(".py").read_bytes())
    return statements


def _calls_of_case(statement):
    calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call)]
    return [call for call in calls if getattr(call.func, "id", None) == "case"]


def _with_what_they_use(chosen, statements):
    """A local variable that has a helper's name counts as a use of it, which errs on the safe side."""
    found, waiting = set(chosen), list(chosen)
    definitions = [(statement, _defined_names(statement)) for statement in statements]
    while waiting:
        names = {node.id for node in ast.walk(waiting.pop()) if isinstance(node, ast.Name)}
        new = [statement for statement, defined in definitions if statement not in found and defined & names]
        found.update(new)
        waiting += new
    return [statement for statement in statements if statement in found]


@functools.lru_cache(maxsize=None)
def _defined_names(node):
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.alias):
        return {node.asname or node.name.partition(".")[0]}
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return {node.id}
    if isinstance(node, _INNER_SCOPES):
        return set()
    return {name for child in ast.iter_child_nodes(node) for name in _defined_names(child)}


def _is_code(node):
    """False for a docstring."""
    return not (isinstance(node, ast.Expr) and _is_literal(node.value))


def _is_literal(node):
    return isinstance(node, (ast.Constant, *_OLD_LITERALS))


def _form(node):
    """The tree as nested lists, the same in every Python. `ast.dump` changes from one to the next."""
    if isinstance(node, list):
        return [_form(each) for each in node if _is_code(each)]
    if not isinstance(node, ast.AST):
        return node
    kind = type(node).__name__
    if _is_literal(node):
        return ["Constant", ... if kind == "Ellipsis" else ast.literal_eval(node)]
    if kind == "Index":  # until Python 3.9
        return _form(node.value)
    if kind == "ExtSlice":  # likewise
        return _form(ast.Tuple(node.dims, ast.Load()))
    if kind == "JoinedStr":  # Python 3.12 puts empty texts in f-strings
        return [kind, [part for part in _form(node.values) if part != ["Constant", ""]]]
    # The fields that later Pythons add are empty in code that 3.7 can read.
    fields = [(name, value) for name, value in ast.iter_fields(node) if name != "ctx" and value not in (None, [])]
    return [kind, *([name, _form(value)] for name, value in fields)]
