"""A TensorFlow Lite model on one core, run by LiteRT."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.environment import Environment, LogSeverity
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.options import CpuOptions, Options

from hpe_datasets.arrays import Array

_STDERR_LOCK = threading.Lock()


@cache
def _environment() -> Environment:
    return Environment.create(min_logger_severity=LogSeverity.ERROR)


@contextmanager
def _without_stderr() -> Iterator[None]:
    """LiteRT's native code announces its delegate there, and no setting stops it."""
    with _STDERR_LOCK, open(os.devnull, "wb") as nowhere:
        usual = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(usual, 2)
            os.close(usual)


class LiteModel:
    """From one float32 picture (h, w, 3) to flat outputs of these sizes. One instance serves one thread.

    `size_hw` sets another size of input, for a model that is fully convolutional.
    """

    def __init__(self, path: Path, sizes: tuple[int, ...], size_hw: tuple[int, int] | None = None) -> None:
        options = Options(
            hardware_accelerators=HardwareAccelerator.CPU, cpu_options=CpuOptions(num_threads=1)
        )
        with _without_stderr():
            self._model = CompiledModel.from_file(str(path), environment=_environment(), options=options)
        if size_hw:
            self._model.resize_input_tensor(0, (1, *size_hw, 3), strict=False)
        self._inputs: list[Any] = self._model.create_input_buffers(0)
        self._outputs: list[Any] = self._model.create_output_buffers(0)
        self._sizes = sizes

    def __call__(self, picture: Array) -> list[Array]:
        self._inputs[0].write(picture)
        self._model.run_by_index(0, self._inputs, self._outputs)
        return [
            output.read(size, np.float32) for output, size in zip(self._outputs, self._sizes, strict=True)
        ]
