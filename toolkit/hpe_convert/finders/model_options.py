"""How another's model wants its crops and what it returns, from options or from a settings file."""

import os
import re
import tomllib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple, get_args

from hpe_convert.errors import InputError
from hpe_convert.runtime.options import AnyPath, Options, option
from hpe_convert.train.configs import MAX_INPUT_PX

type Function = Callable[[Any], Any]
type ModelLike = AnyPath | Function | Sequence[AnyPath | Function]

_MAX_SETTINGS_BYTES = 1 << 16
_FUNCTION_IN_FILE = re.compile(r"(.+\.py):(\w+)", re.IGNORECASE)
_SCALINGS = {
    "raw": "0/1",
    "unit": "0/255",
    "signed": "127.5/127.5",
    "imagenet": "123.675,116.28,103.53/58.395,57.12,57.375",
}


@dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    """None leaves a choice to the model's file."""

    framing: str | None = option(
        None,
        "The boxes that a model knows: head, face or protocol.  [default: any, as they come]",
        "KIND",
        choices=("head", "face", "protocol"),
    )
    margin: float | None = option(
        None, "The fraction of each box to add on every side of its crop.", "X", within=(-0.4, 4)
    )
    fit: str | None = option(
        None,
        "square (default): crop the square around a box. stretch: crop the box, as FSA-Net does.",
        "RULE",
        choices=("square", "stretch"),
    )
    size: int | None = option(None, "A model's input size, if it has no fixed one.", "N")
    channels: str | None = option(
        None, "A model's channels: rgb, bgr or grey.", "ORDER", choices=("rgb", "bgr", "grey")
    )
    scaling: str | None = option(
        None, "A model's pixel values: raw, unit, signed, imagenet, or as in 127.5/128.", "MEAN/STD"
    )
    layout: str | None = option(
        None, "A function's axes: nhwc (default) or nchw.", "AXES", choices=("nhwc", "nchw")
    )
    outputs: str | None = option(None, "The outputs that hold the pose, in order.  [default: all]", "A,B,C")
    bin_deg: float | None = option(
        None, "Each angle is logits over bins this wide, as Hopenet's are.", "DEGREES", within=(0.01, 180)
    )
    convention: str | None = option(
        None, "How a model or a file writes rotations.  [default: as it says, else 300w-lp]", "NAME"
    )
    frame: str | None = option(
        None,
        "Their frame, if it does not say: viewing-ray, camera or depth-camera.",
        "NAME",
        choices=("viewing-ray", "camera", "depth-camera"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.mean_and_std()
        if self.size is not None and not 1 <= self.size <= MAX_INPUT_PX:
            raise InputError(f"--size must be from 1 to {MAX_INPUT_PX}, not {self.size}")

    def mean_and_std(self) -> tuple[list[float], list[float]]:
        """What to take from pixels of 0 to 255, and what to divide them by, for one channel or each in order."""
        name = (self.scaling or "raw").lower()
        try:
            mean, std = ([*map(float, half.split(","))] for half in _SCALINGS.get(name, name).split("/"))
        except ValueError:
            mean = std = []
        counts = (1,) if self.channels == "grey" else (1, 3)
        if not (
            len(mean) in counts and len(std) in counts and all(map(isfinite, mean + std)) and min(std) > 0
        ):
            raise InputError(
                f"--scaling takes {', '.join(_SCALINGS)} or MEAN/STD, with one number or one for each channel "
                f"on either side, not {self.scaling!r}"
            )
        return (mean[::-1], std[::-1]) if name == "imagenet" and self.channels == "bgr" else (mean, std)


class FunctionInFile(NamedTuple):
    path: Path
    name: str


type Member = Path | FunctionInFile | Function


class ModelSpec(NamedTuple):
    """What the user named: files or functions that are averaged, and the `settings` file that listed them, if any."""

    members: tuple[Member, ...]
    options: ModelOptions
    settings: Path | None = None
    listed: tuple[str, ...] = ()  # The options in that file.

    @property
    def is_outside(self) -> bool:
        """Whether it is made of ONNX files or functions, as opposed to a checkpoint or stored predictions."""
        return all(not isinstance(own, Path) or own.suffix.lower() == ".onnx" for own in self.members)

    @property
    def files(self) -> list[Path]:
        own = [each.path if isinstance(each, FunctionInFile) else each for each in self.members]
        return [path for path in (self.settings, *own) if isinstance(path, Path)]

    def name(self, whole: bool = False) -> str:
        """Without folders, unless it is to be `whole`."""
        return " + ".join(
            member_name(own, whole) for own in ([self.settings] if self.settings else self.members)
        )

    def with_options(self, options: ModelOptions) -> ModelSpec:
        """The options that were given take the place of the file's."""
        given = {name: value for name, value in options.given().items() if name in ModelOptions.specs()}
        return self._replace(options=ModelOptions(**self.options.given() | given))

    def refuse_settings(self, what: str, takes: Collection[str]) -> None:
        """Raise `InputError` if its settings file has an entry that is not one of these."""
        for name in self.listed:
            if name not in takes:
                raise InputError(f"{self.settings}: {name} does not apply to {what}")

    def absolute(self) -> ModelSpec:
        """For a worker, which may be in another folder."""

        def moved(own: Member) -> Member:
            if isinstance(own, FunctionInFile):
                return own._replace(path=own.path.absolute())
            return own.absolute() if isinstance(own, Path) else own

        return self._replace(members=tuple(map(moved, self.members)))


def member_name(member: Member, whole: bool = True) -> str:
    if isinstance(member, FunctionInFile):
        return f"{member_name(member.path, whole)}:{member.name}"
    if isinstance(member, Path):
        return str(member) if whole else Path(os.path.abspath(member)).name
    return str(getattr(member, "__name__", type(member).__name__))


def model_spec(model: ModelLike) -> ModelSpec:
    given = list(model) if isinstance(model, list | tuple) else [model]
    members = tuple(map(_member, given))
    spec = ModelSpec(members, ModelOptions())
    if len(members) == 1 and isinstance(path := members[0], Path) and path.suffix.lower() == ".toml":
        spec = _read_settings(path)
    if not spec.members:
        raise InputError("no model was given")
    if len(spec.members) > 1 and not spec.is_outside:
        raise InputError(f"{spec.name(whole=True)}: only ONNX files and functions can be averaged")
    return spec


def _member(given: Any) -> Member:
    if not isinstance(given, str | os.PathLike):
        if not callable(given):
            raise InputError(f"a model is a path or a function, not {type(given).__name__}")
        function: Function = given
        return function
    if match := _FUNCTION_IN_FILE.fullmatch(os.fspath(given)):
        return FunctionInFile(Path(match[1]), match[2])
    if Path(given).suffix.lower() == ".py":
        raise InputError(f"{given}: name the function too, as in {given}:predict")
    return Path(given)


def _read_settings(path: Path) -> ModelSpec:
    from hpe_datasets.io.tables import read_file
    from hpe_datasets.io.text import decode_text

    try:
        entries = tomllib.loads(decode_text(read_file(path, _MAX_SETTINGS_BYTES), str(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML ({error})") from error
    entries = {key.lower().replace("-", "_"): value for key, value in entries.items()}
    names = [listed] if isinstance(listed := entries.pop("model", None), str) else listed
    if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
        raise InputError(f'{path}: expected a line such as model = "net.onnx", or a list of files to average')
    if code := [name for name in names if _FUNCTION_IN_FILE.fullmatch(name) or name.lower().endswith(".py")]:
        raise InputError(f"{path}: a settings file never runs code. Name {code[0]} in the command itself.")
    if isinstance(entries.get("outputs"), list):
        entries["outputs"] = ",".join(map(str, entries["outputs"]))
    kinds = {each.name: get_args(each.type)[0] for each in fields(ModelOptions)}
    for key, value in entries.items():
        if key not in kinds:
            raise InputError(f"{path}: unknown setting {key!r}. Choose from: model, {', '.join(kinds)}")
        if type(value) not in ((int, float) if kinds[key] is float else (kinds[key],)):
            what = {str: "text in quotes", int: "a whole number", float: "a number"}[kinds[key]]
            raise InputError(f"{path}: {key} must be {what}, not {value!r}")
    try:
        return ModelSpec(
            tuple(path.parent / name for name in names), ModelOptions(**entries), path, (*entries,)
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
