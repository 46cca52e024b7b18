"""Makes a command's arguments and flags from the options that its job declares."""

import inspect
import re
from collections.abc import Callable
from dataclasses import MISSING
from typing import Annotated, Any, Literal

from typer import Argument, Option

from ...model import UsageError, flag_name, option
from ...model.options import Declaration, Options, declarations

CHECK_FAILED = 1
"""The exit status for drift, or for a difference from a runtime."""

_URL_WITH_PASSWORD = re.compile(r"(?i)postgres(ql)?(\+\w+)?:/+([^\s:/@]*:\S+@|\S*password=)")


def command(job: type[Options]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The decorated function gets the options that the user gave, as keywords."""
    declared = {each.name: each for each in declarations(job) if each.form.placeholder is not None}

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        def run(**values: Any) -> None:
            given = {name: value for name, value in values.items() if value is not None and value is not False}
            for name, value in given.items():
                _refuse_stray_password(declared[name], value)
            function(**{name: (declared[name].form.gather or _same)(value) for name, value in given.items()})

        parameters = [_parameter(each, set(declared)) for each in declared.values()]
        run.__doc__, run.__annotations__ = function.__doc__, {each.name: each.annotation for each in parameters}
        vars(run)["__signature__"] = inspect.Signature(parameters)
        return run

    return decorate


def _refuse_stray_password(declared: Declaration, value: Any) -> None:
    """Where no table or file is expected, it would be quoted in a message or stored in the model."""
    is_positional = declared.default is MISSING and declared.name != "out"
    may_hold = is_positional or declared.name in ("out", "data", "dialect", "query", "new_query", "spark_conf")
    if not may_hold and _URL_WITH_PASSWORD.search(str(value)):
        raise UsageError(f"{option(declared.name)} does not take the URL of a database, and was given one")


def _same(value: Any) -> Any:
    return value


def _parameter(declared: Declaration, names: set[str]) -> inspect.Parameter:
    name, form, default = declared.name, declared.form, declared.default
    help = " ".join(declared.meaning.partition("\n\n")[0].split())
    help = re.sub(r"`(\w+)`", lambda found: flag_name(found[1]) if found[1] in names else found[0], help)
    kind: Any = Literal[declared.choices] if declared.choices else list[str] if form.gather else form.shell_type  # pyright: ignore[reportInvalidTypeForm]
    if default is MISSING and name != "out":
        described = Argument(metavar=form.placeholder, help=help)
    else:
        help += " May be repeated." * bool(form.gather and "=" in str(form.placeholder))
        help += f"  [default: {default}]" * bool(default is not MISSING and (default or type(default) is int))
        flags = dict.fromkeys([flag_name(name), "--" + name.replace("_", "-"), *["-o"] * (name == "out")])
        described = Option(*flags, metavar=form.placeholder or None, help=help, show_default=False)
    absent = inspect.Parameter.empty if default is MISSING or form.needed_in_shell else False if kind is bool else None
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=absent, annotation=Annotated[kind, described]
    )
