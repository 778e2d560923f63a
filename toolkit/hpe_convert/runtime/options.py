"""A job's options as one frozen class, from which its keywords, flags, checks and manifest entry all follow.

The command line imports every options class, so their modules import nothing heavy.
"""

import inspect
import os
from annotationlib import Format
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import wraps
from typing import Any, ClassVar, Concatenate, NamedTuple, Protocol, cast, overload

from hpe_convert.errors import InputError

type AnyPath = str | os.PathLike[str]


class Spec(NamedTuple):
    """What `option` knows of one option."""

    help: str
    metavar: str | None
    flag: str | None
    choices: Collection[str] | None
    within: tuple[float, float] | None
    parse: Callable[[Any], Any] | None
    repeated: bool
    recorded: bool
    in_cli: bool


def option[T](
    default: T,
    help: str,
    metavar: str | None = None,
    *,
    flag: str | None = None,
    choices: Collection[str] | None = None,
    within: tuple[float, float] | None = None,
    parse: Callable[[Any], Any] | None = None,
    repeated: bool = False,
    recorded: bool = True,
    in_cli: bool = True,
) -> T:
    """A field of an options class.

    flag: its name on the command line, if that is not the field's. A field that is True by default is `--no-NAME`.
    choices, within: the allowed names, in any letter case, or the allowed range. None is always allowed.
    parse: turns the command line's text into the value; a list of texts if the flag is `repeated`.
    recorded: whether it changes the result, and so belongs in the manifest and must be the same to resume.
        Results get shared, so a path is never recorded: the job adds what stands for it, such as a name or digest.
    """
    spec = Spec(help, metavar, flag, choices, within, parse, repeated, recorded, in_cli)
    return field(default=default, metadata={"spec": spec})


def name_value_pairs(texts: Iterable[str]) -> dict[str, str]:
    """The `parse` of a repeated NAME=VALUE flag."""
    if wrong := [text for text in texts if "=" not in text]:
        raise ValueError(f"{wrong[0]!r} has no '='")
    return dict(text.split("=", 1) for text in texts)


@dataclass(frozen=True, kw_only=True)
class Options:
    """A subclass with checks across fields extends `__post_init__`."""

    def __post_init__(self) -> None:
        for name, spec in self.specs().items():
            if (value := getattr(self, name)) is None:
                continue
            if spec.choices is not None:
                object.__setattr__(self, name, self._chosen(name, value, spec))
            if spec.within and not spec.within[0] <= value <= spec.within[1]:
                low, high = spec.within
                allowed = f"{low:g} or more" if high == float("inf") else f"from {low:g} to {high:g}"
                raise InputError(f"{self.flag(name)} must be {allowed}, not {value:g}")

    def _chosen(self, name: str, value: str | Iterable[str], spec: Spec) -> str | tuple[str, ...]:
        """Choices in their own spelling and order."""
        choices = {_plain(choice): choice for choice in spec.choices or ()}
        given = [_plain(text) for text in ([value] if isinstance(value, str) else value)]
        if unknown := [text for text in given if text not in choices]:
            what = self.flag(name).removeprefix("--")
            raise InputError(f"unknown {what} {unknown[0]!r}. Choose from: {', '.join(choices.values())}")
        chosen = tuple(choice for key, choice in choices.items() if key in given)
        return chosen if spec.repeated else chosen[0]

    @classmethod
    def specs(cls) -> dict[str, Spec]:
        return {each.name: each.metadata["spec"] for each in fields(cls)}

    @classmethod
    def flag(cls, name: str) -> str:
        negation = "no-" if getattr(cls, name) is True else ""
        return cls.specs()[name].flag or f"--{negation}{name.replace('_', '-')}"

    def given(self) -> dict[str, Any]:
        """The options that are not at their defaults. An empty collection is as good as None."""
        given = {}
        for name in self.specs():
            value, default = getattr(self, name), getattr(type(self), name)
            is_collection = isinstance(value, Collection) and not isinstance(value, str) and not default
            if len(value) if is_collection else value != default:
                given[name] = value
        return given

    def refuse(self, what: str, names: Collection[str]) -> None:
        """Raise `InputError` if one of these options was given, as it would have no effect on `what`."""
        for name in self.given():
            if name in names:
                raise InputError(f"{self.flag(name)} does not apply to {what}")

    def entry(self) -> dict[str, Any]:
        """The recorded options as JSON values."""
        return {name: _as_json(getattr(self, name)) for name, spec in self.specs().items() if spec.recorded}


def _plain(choice: str) -> str:
    return choice.lower().replace("_", "-")


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, tuple) else value


@dataclass(frozen=True, kw_only=True)
class WriteOptions(Options):
    overwrite: bool = option(False, "Replace what an earlier run wrote there.", recorded=False)


@dataclass(frozen=True, kw_only=True)
class FrameOptions(Options):
    """How a job that takes any frames opens them."""

    rotate: int = option(0, "Turn every frame clockwise first: 90, 180 or 270.", "DEGREES")


@dataclass(frozen=True, kw_only=True)
class ParallelOptions(Options):
    # Modules to import, or `module:function`s to call, in a worker before it is given a task.
    preload: ClassVar[tuple[str, ...]] = ()

    workers: int | None = option(
        None, "Processes to use.  [default: all cores]", "N", within=(1, float("inf")), recorded=False
    )
    scheduler: str | None = option(None, "Run on this Dask cluster.", "ADDRESS", recorded=False)
    progress: bool = option(True, "Show progress on stderr.", recorded=False, in_cli=False)


@dataclass(frozen=True, kw_only=True)
class StoreOptions(WriteOptions, ParallelOptions):
    """How any job writes its store."""

    images: bool = option(True, "Store labels only.")
    crop: float | None = option(
        None,
        "Write a crop per head, with this fraction of its box added on each side.",
        "MARGIN",
        within=(0, 4),
    )
    size: int | None = option(None, "Write head crops of N x N pixels.", "N", within=(1, 4096))
    corrections: AnyPath | None = option(
        None, "Apply the corrections made in `review`.", "FILE", recorded=False
    )

    allow_unmatched: bool = option(
        False, "Let --corrections hold decisions about heads that the source lacks.", recorded=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.corrections is None:
            self.refuse("a run without --corrections", {"allow_unmatched"})

    @property
    def crops(self) -> bool:
        return self.crop is not None or self.size is not None


class _SecondOptional[A, B, **P, R](Protocol):
    def __call__(self, first: A, second: B = ..., /, *args: P.args, **keywords: P.kwargs) -> R: ...


class _JobWithDefault[A, B, O, R](Protocol):
    def __call__(self, first: A, second: B = ..., /, *, options: O) -> R: ...


class _Takes[**P, O](Protocol):
    @overload
    def __call__[A, R](self, job: Callable[[A, O], R], /) -> Callable[Concatenate[A, P], R]: ...
    @overload
    def __call__[A, B, R](self, job: Callable[[A, B, O], R], /) -> Callable[Concatenate[A, B, P], R]: ...
    @overload
    def __call__[A, B, C, R](
        self, job: Callable[[A, B, C, O], R], /
    ) -> Callable[Concatenate[A, B, C, P], R]: ...
    @overload
    def __call__[A, B, R](self, job: _JobWithDefault[A, B, O, R], /) -> _SecondOptional[A, B, P, R]: ...


def takes[**P, O: Options](options_type: Callable[P, O]) -> _Takes[P, O]:
    """Turn `job(source, out, options)` into the public `job(source, out, **keywords)`, with `help()` to match."""

    options_class = cast(type[Options], options_type)

    def decorate(job: Callable[..., Any]) -> Callable[..., Any]:
        *leading, last = inspect.signature(job, annotation_format=Format.STRING).parameters.values()
        keywords = inspect.signature(options_class, annotation_format=Format.STRING).parameters.values()
        signature = inspect.Signature([*leading, *keywords])

        @wraps(job)
        def public(*arguments: Any, **keywords: Any) -> Any:
            bound = signature.bind(*arguments, **keywords).arguments
            values = [bound.pop(each.name, each.default) for each in leading]
            return job(*values, **{last.name: options_class(**bound)})

        vars(public).update(__signature__=signature)
        public.__doc__ = f"{inspect.getdoc(job)}\n\n{_describe(options_class)}"
        return public

    return cast(_Takes[P, O], decorate)


def _describe(options_type: type[Options]) -> str:
    return "\n".join(
        f"{name}{'=False' if getattr(options_type, name) is True and spec.in_cli else ''}: {spec.help}"
        for name, spec in options_type.specs().items()
    )
