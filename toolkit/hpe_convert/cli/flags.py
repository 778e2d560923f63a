"""A command's flags, made from its job's options class."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import Field, fields
from functools import wraps
from typing import Annotated, Any, get_args

import typer

from hpe_convert.errors import InputError
from hpe_convert.runtime.options import Options, ParallelOptions


def with_flags(options_type: type[Options]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command that takes `**options` a flag for each option. It gets those that are not at their defaults."""
    specs = {name: spec for name, spec in options_type.specs().items() if spec.in_cli}
    # The job's own options come before those that it shares with others.
    order = [name for base in options_type.__mro__[:-1] for name in vars(base) if name in specs]
    flags = {each.name: _parameter(options_type, each) for each in fields(options_type) if each.name in specs}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**arguments: Any) -> None:
            given = {}
            for name, flag in flags.items():
                if (typed := arguments.pop(name)) != flag.default:
                    given[name] = _value(options_type, name, typed)
            options = options_type(**given)  # Refuses a mistake before anything heavy is imported.
            with _workers_for(options):
                command(**arguments, **given)

        *own, _ = inspect.signature(command).parameters.values()
        required = [each for each in own if each.default is each.empty]
        optional = [each.replace(kind=each.KEYWORD_ONLY) for each in own if each not in required]
        parameters = [*required, *(flags[name] for name in dict.fromkeys(order)), *optional]
        vars(run).update(__signature__=inspect.Signature(parameters))
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _workers_for(options: Options) -> AbstractContextManager[None]:
    if not (isinstance(options, ParallelOptions) and options.preload):
        return nullcontext()
    from hpe_convert.runtime.processes import workers_started_early

    return workers_started_early(options)


def _parameter(options_type: type[Options], field: Field[Any]) -> inspect.Parameter:
    spec, default = field.metadata["spec"], field.default
    kind: Any = next((kind for kind in (int, float) if kind in (field.type, *get_args(field.type))), str)
    if field.type is bool:
        kind, default = bool, False
    elif spec.repeated:
        kind, default = list[str] | None, None
    elif spec.parse or not isinstance(default, str | int | float) or isinstance(default, bool):
        kind, default = (str if spec.parse else kind) | None, None
    flag = typer.Option(options_type.flag(field.name), metavar=spec.metavar, help=spec.help)
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, flag]
    )


def _value(options_type: type[Options], name: str, typed: Any) -> Any:
    spec = options_type.specs()[name]
    if typed is True:
        return not getattr(options_type, name)
    try:
        return spec.parse(typed) if spec.parse else typed
    except ValueError as error:
        raise InputError(f"{options_type.flag(name)} takes {spec.metavar}: {error}") from None
