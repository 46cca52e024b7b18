"""Options, each declared once: as a field of a dataclass, with a type, a default and a docstring.

The checks, a function's signature and help, and the command line are all made from that. The type may be annotated
with a `Form`. A docstring's first paragraph suits every interface, and any others are about Python alone.
"""

import ast
import csv
import inspect
import io
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from functools import cache, wraps
from itertools import pairwise
from numbers import Integral, Real
from textwrap import indent
from typing import Annotated, Any, ClassVar, Literal, ParamSpec, Self, TypeVar, get_args, get_origin

from .errors import UsageError, option
from .exports import syntax_tree

Arguments = ParamSpec("Arguments")
Given = TypeVar("Given", bound="Options")
Returned = TypeVar("Returned")


@dataclass(frozen=True)
class Form:
    """How an option is written."""

    placeholder: str | None
    """What stands for the value in `--help`. None keeps the option off the command line."""
    parse: Callable[[str, Any], Any] = lambda _, given: given
    """From the option's mark and what was given, the value in its one normal form. It raises `UsageError`."""
    shell_type: type = str
    gather: Callable[[list[str]], Any] | None = None
    """For a flag that may be repeated, what to make of its values."""
    needed_in_shell: bool = False
    """For an option that a function can do without, since it returns its result."""


def parse_list(mark: str, given: Any) -> tuple[str, ...]:
    """A list, or one string with commas, in which an item that holds a comma goes in double quotes."""
    if isinstance(given, str):
        return tuple(item for row in csv.reader(io.StringIO(given, newline=""), skipinitialspace=True) for item in row)
    if not isinstance(given, Iterable):
        raise UsageError(f"{mark} takes a list of names, or one string with commas, not {given!r}")
    return tuple(map(str, given))


def parse_pairs(mark: str, given: Any, example: str) -> dict[str, Any]:
    """A mapping, or a list of items such as `example`. The last `=` of an item ends its name."""
    if isinstance(given, Mapping):
        return {str(name): value for name, value in given.items()}
    pairs = {}
    for item in parse_list(mark, given):
        name, _, value = item.rpartition("=")
        if not name or name in pairs:
            raise UsageError(f"{mark} names {name!r} twice" if name else f"{mark} takes {example}, not {item!r}")
        pairs[name] = value
    return pairs


def with_commas(values: list[str]) -> str:
    return ",".join(filter(None, values))


def whole_number(least: int, most: float = math.inf) -> Form:
    def parse(mark: str, given: Any) -> int:
        if isinstance(given, bool) or not isinstance(given, Integral) or not least <= int(given) <= most:
            limits = f", {least} or more" if most == math.inf else f" from {least} to {most}"
            raise UsageError(f"{mark} must be a whole number{limits}, not {given!r}")
        return int(given)

    return Form("N", parse, int)


def _amount(mark: str, given: Any) -> float:
    if not isinstance(given, Real) or not float(given) >= 0:
        raise UsageError(f"{mark} must be a number, 0 or more, not {given!r}")
    return float(given)


def _text(mark: str, given: Any) -> str:
    if not isinstance(given, str):
        raise UsageError(f"{mark} takes text, not {type(given).__name__}")
    return given


LIST = Form("A,B", parse_list, gather=with_commas)
AMOUNT = Form("X", _amount, float)
TEXT = Form("TEXT", _text)
COLUMN = Form("COLUMN", _text)
PYTHON_ONLY = Form(None)


@dataclass(frozen=True)
class Declaration:
    name: str
    owner: type
    default: Any
    form: Form
    choices: tuple[str, ...]

    @property
    def heading(self) -> str:
        return f"{self.name} : {' | '.join(map(repr, self.choices))}" if self.choices else self.name

    @property
    def meaning(self) -> str:
        return _docstrings(self.owner.__module__)[self.owner.__name__, self.name]


@dataclass(frozen=True, eq=False)
class Options:
    """The base of a group of options. Groups combine by inheritance. For any option, None stands for its default."""

    given: ClassVar[frozenset[str]] = frozenset()
    """The options that the caller of a `takes` function named, which tells a default from a choice."""

    def __post_init__(self) -> None:
        for each in declarations(type(self)):
            given = getattr(self, each.name)
            if given is each.default:
                continue
            if given is None and each.default is not MISSING:
                given = each.default
            elif not each.choices:
                given = each.form.parse(option(each.name), given)
            elif not isinstance(given, str) or given not in each.choices:
                raise UsageError(f"{option(each.name)} must be one of {', '.join(each.choices)}, not {given!r}")
            vars(self)[each.name] = given

    @classmethod
    def of(cls, job: "Options", **changes: Any) -> Self:
        """This group alone, out of a job's options, so that it can travel without the job's table."""
        return cls(**{each.name: vars(job)[each.name] for each in fields(cls) if each.name not in changes}, **changes)


@cache
def declarations(group: type[Options]) -> Sequence[Declaration]:
    """The group's own options first, and then those of each group that it inherits from."""
    defaults = {each.name: each.default for each in fields(group)}
    found: dict[str, Declaration] = {}
    for owner in group.__mro__:
        for name, kind in inspect.get_annotations(owner).items():
            if name in defaults and name not in found:
                form = kind.__metadata__[0] if get_origin(kind) is Annotated else Form("", shell_type=kind)
                choices = [part for part in (kind, *get_args(kind)) if get_origin(part) is Literal]
                found[name] = Declaration(name, owner, defaults[name], form, get_args(choices[0]) if choices else ())
    return list(found.values())


def takes(
    group: Callable[Arguments, Given],
) -> Callable[[Callable[[Given], Returned]], Callable[Arguments, Returned]]:
    """Turn a function of a group of options into one that takes each of them, as editors and `help` then show."""

    def decorate(function: Callable[[Given], Returned]) -> Callable[Arguments, Returned]:
        @wraps(function, assigned=("__module__", "__name__", "__qualname__"))
        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
            try:
                named = signature.bind(*arguments, **keywords).arguments
            except TypeError as error:  # Python would blame the group's class.
                raise TypeError(f"{function.__name__}() {error}") from None
            options = group(*arguments, **keywords)
            vars(options)["given"] = frozenset(name for name, value in named.items() if value is not None)
            return function(options)

        parameters = [each.replace(annotation=each.empty) for each in inspect.signature(group).parameters.values()]
        vars(call)["__signature__"] = signature = inspect.signature(function).replace(parameters=parameters)
        assert isinstance(group, type)
        entries = (f"{each.heading}\n{indent(each.meaning, '    ')}" for each in declarations(group))
        call.__doc__ = "\n".join([inspect.getdoc(function) or "", "\nParameters\n----------", *entries])
        return call

    return decorate


@cache
def _docstrings(module: str) -> dict[tuple[str, str], str]:
    """By class and field. Python keeps no docstring of a field, so they come from the source."""
    found = {}
    for owner in syntax_tree(module).body:
        for pair in pairwise(owner.body if isinstance(owner, ast.ClassDef) else ()):
            match owner, pair:
                case ast.ClassDef(name), (ast.AnnAssign(ast.Name(field)), ast.Expr(ast.Constant(str(text)))):
                    found[name, field] = inspect.cleandoc(text)
    return found
