"""A user's Python function as a model. Its file is run only when a command or a call names it."""

import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any

import numpy as np

from hpe_convert.finders.model_options import Function, FunctionInFile, member_name
from hpe_datasets.arrays import Array
from hpe_datasets.errors import InputError


@contextmanager
def _users_code(name: str) -> Iterator[None]:
    """Keep its prints out of our results, and say in one line where it failed."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except Exception as error:
        steps = traceback.extract_tb(error.__traceback__)
        theirs = [
            step for step in steps if step.filename != __file__ and not step.filename.startswith("<frozen")
        ]
        where = f" at {theirs[0].filename}, line {theirs[0].lineno}" if theirs else ""
        raise InputError(f"{name} failed{where}: {type(error).__name__}: {error}") from error


def _load(wanted: FunctionInFile) -> Function:
    if not wanted.path.is_file():
        raise InputError(f"{wanted.path}: no such file")
    spec = spec_from_file_location(f"hpe_convert_model_{wanted.path.stem}", wanted.path)
    if not (spec and spec.loader):
        raise InputError(f"{wanted.path}: the file's name must end in .py")
    sys.modules[spec.name] = module = module_from_spec(spec)
    if (folder := str(wanted.path.absolute().parent)) not in sys.path:
        sys.path.append(folder)  # For the modules beside it. Last, so that none hides a package of ours.
    with _users_code(str(wanted.path)):
        spec.loader.exec_module(module)
    function: Function | None = getattr(module, wanted.name, None)
    if not callable(function):
        raise InputError(f"{wanted.path} has no function called {wanted.name}")
    return function


def _as_array(values: Any) -> Array:
    return np.asarray(values.detach().cpu().double() if hasattr(values, "detach") else values, float)


class UsersFunction:
    """It may return an array or tensor, or a tuple or dictionary of them. A tuple's outputs are named 0, 1, ..."""

    def __init__(self, given: FunctionInFile | Function) -> None:
        self._name = member_name(given)
        self._function = _load(given) if isinstance(given, FunctionInFile) else given

    def __call__(self, batch: Array) -> dict[str, Array]:
        with _users_code(self._name):
            result = self._function(batch)
        if not isinstance(result, Mapping):
            result = dict(enumerate(result if isinstance(result, tuple) else [result]))
        try:
            return {str(name): _as_array(values) for name, values in result.items()}
        except (TypeError, ValueError) as error:
            raise InputError(f"{self._name} must return arrays of numbers ({error})") from error
