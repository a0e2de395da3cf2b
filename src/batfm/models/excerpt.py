"""Copy functions out of batfm's source, with all that they call, so that they run without it."""

import ast
import inspect
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from importlib import import_module


def excerpt(wanted: Iterable[object], given: Iterable[str]) -> tuple[str, str]:
    """The imports of other libraries, and the definitions, each after those that it uses.

    The caller defines the `given` names.
    """
    imports: set[str] = set()
    definitions: dict[tuple[str, str], None] = {}  # an ordered set of module and source
    names: dict[str, dict[str, str]] = defaultdict(dict)  # what each module's are called here
    given, taken = set(given), set[str]()

    def add(module: str, name: str) -> str:
        source, nodes = _top_level(module)
        own = names[module]
        if name in own or name in given or not (node := nodes.get(name)):
            return own.get(name, name)
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith("batfm."):
            own[name] = add(str(node.module), name)
        elif isinstance(node, ast.ImportFrom):
            imports.add(f"from {node.module} import {name}")
        elif isinstance(node, ast.Import):
            imports.add(ast.unparse(node))
        else:
            own[name] = f"{name}_of_{module.rpartition('.')[2]}" if name in taken else name
            taken.add(name)
            for used in _names_in(node):
                add(module, used)
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            definitions[module, "".join(source[first - 1 : node.end_lineno])] = None
        return own.get(name, name)

    for item in wanted:
        add(item.__module__, item.__name__)  # type: ignore[attr-defined]
    texts = (_renamed(text, names[module]) for module, text in definitions)
    spaced = (f"\n\n{x}\n\n" if re.match("def |class |@", x) else x for x in texts)
    return "\n".join(sorted(imports)), re.sub(r"\n{4,}", "\n\n\n", "".join(spaced)).strip()


def _renamed(source: str, names: dict[str, str]) -> str:
    return re.sub(r"(?<![\w.])\w+", lambda word: names.get(word[0], word[0]), source)


@cache
def _top_level(module: str) -> tuple[list[str], dict[str, ast.stmt]]:
    """Its lines, and the statement that binds each of its names."""
    source = inspect.getsource(import_module(module))
    nodes: dict[str, ast.stmt] = {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            nodes[node.name] = node
        elif isinstance(node, ast.Import | ast.ImportFrom):
            nodes |= {alias.asname or alias.name.split(".")[0]: node for alias in node.names}
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                nodes |= dict.fromkeys(_names_in(target), node)
    return source.splitlines(keepends=True), nodes


def _names_in(node: ast.AST) -> list[str]:
    """Locals among them match nothing at the top level."""
    return [part.id for part in ast.walk(node) if isinstance(part, ast.Name)]
