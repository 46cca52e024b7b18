"""A package's public names, each loaded on first use, so that a job pays only for the libraries that it needs."""

import ast
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def syntax_tree(module: str) -> ast.Module:
    """The source of a module that is loaded, or is being loaded."""
    loader: Any = sys.modules[module].__spec__.loader  # pyright: ignore[reportOptionalMemberAccess]
    return ast.parse(loader.get_source(module))


def public_names(package: str) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """`__all__`, `__getattr__` and `__dir__`, from the imports under the package's `if TYPE_CHECKING`.

    So the names are listed once, and in the form that editors read. `name as name` marks those that the manual offers
    to users, and the rest are for kferry's other packages.
    """
    declared = next(node.body for node in syntax_tree(package).body if isinstance(node, ast.If))
    homes = {name.name: node.module for node in declared if isinstance(node, ast.ImportFrom) for name in node.names}

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f".{homes[name] or name}", package)
        return vars(sys.modules[package]).setdefault(name, getattr(module, name) if homes[name] else module)

    return sorted(homes), load, lambda: sorted(homes)
