"""An ONNX file under ONNX Runtime, and a network of ours that was exported as one. Neither needs PyTorch."""

import json
from pathlib import Path

import numpy as np

from hpe_convert.runtime.extras import require_extra
from hpe_convert.scoring.heads import Framing
from hpe_convert.train.checkpoint_paths import FORMAT_VERSION, METADATA_KEY
from hpe_convert.train.configs import MAX_INPUT_PX
from hpe_convert.train.networks.poses import Poses
from hpe_convert.train.networks.table import network_named
from hpe_datasets.arrays import Array
from hpe_datasets.errors import InputError

_DTYPES = {"float": np.float32, "float16": np.float16, "double": np.float64, "uint8": np.uint8}
_BATCH_PIXELS = 1 << 18  # A CPU is fastest within its cache.
_MAX_BATCH = 256
_FATAL_ONLY = 4  # Its errors are raised too, and would be said twice.


def batch_size_for(size_px: int) -> int:
    return min(-(-_BATCH_PIXELS // size_px**2), _MAX_BATCH)


def _cause(error: Exception) -> str:
    return " ".join(str(error).rpartition(" : ")[2].split())[:300]


class OnnxFile:
    """A file with one input, a batch of square pictures. `size` is None if it takes any.

    `alone`: whether it may take all of the cores.
    """

    def __init__(self, path: Path, alone: bool) -> None:
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        require_extra("onnx")
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.log_severity_level, settings.intra_op_num_threads = _FATAL_ONLY, 0 if alone else 1
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Crops are cut in between.
        try:
            self._session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no other base.
            raise InputError(f"{path}: ONNX Runtime cannot load it ({_cause(error)})") from error
        self.path, inputs = path, self._session.get_inputs()
        self.description = self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        shape = [n if isinstance(n, int) and n > 0 else None for each in inputs for n in each.shape]
        dtype = _DTYPES.get(inputs[0].type.removeprefix("tensor(").removesuffix(")")) if inputs else None
        if len(inputs) != 1 or len(shape) != 4 or dtype is None or not {shape[1], shape[3]} & {1, 3}:
            takes = "; ".join(f"{each.name}, a {each.type} of shape {each.shape}" for each in inputs)
            raise InputError(
                f"{path}: expected one input, a batch of pictures, but it takes {takes or 'none'}"
            )
        self.dtype, self.layout = dtype, "nchw" if shape[1] in (1, 3) else "nhwc"
        self._input, self._batch = inputs[0].name, shape[0]
        self.channel_count = shape.pop(self.layout.index("c"))
        self.size = shape[1]
        if shape[1] != shape[2] or (self.size or 0) > MAX_INPUT_PX or (self._batch or 0) > _MAX_BATCH:
            raise InputError(
                f"{path}: expected up to {_MAX_BATCH} square crops of up to {MAX_INPUT_PX} pixels, "
                f"but it takes {inputs[0].shape}"
            )

    def __call__(self, batch: Array) -> dict[str, Array]:
        """Its outputs by name, for any number of pictures."""
        step = self._batch or len(batch)
        parts = [self._run(batch[start : start + step], step) for start in range(0, len(batch), step)]
        names = [output.name for output in self._session.get_outputs()]
        return dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))

    def _run(self, batch: Array, full: int) -> list[Array]:
        filled = np.resize(batch.astype(self.dtype, copy=False), (full, *batch.shape[1:]))
        try:
            outputs = self._session.run(None, {self._input: filled})
            if full == 1:  # Such a file may have dropped the batch's axis.
                return [
                    np.reshape(own, np.shape(own) if np.shape(own)[:1] == (1,) else (1, -1))
                    for own in outputs
                ]
            return [np.asarray(own)[: len(batch)] for own in outputs]
        except Exception as error:
            raise InputError(
                f"{self.path}: it fails on an input of {filled.shape} ({_cause(error)})"
            ) from error


class ExportedNetwork:
    """A `ViewModel` whose file says all about it. It has no record of the heads that it learnt from."""

    stretch = False

    def __init__(self, file: OnnxFile, threshold: float) -> None:
        try:
            state = json.loads(file.description)
            if state["format_version"] > FORMAT_VERSION:
                raise InputError("it needs a newer hpe-convert")
            self._config = network_named(state["network"])(**state["config"])
            self.framing = Framing(str(state["framing"]["kind"]), float(state["framing"]["side"]))
            self.margin, self.rotation_frame = float(state["margin"]), str(state["rotation_frame"])
        except InputError as error:
            raise InputError(f"{file.path}: {error}") from error
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{file.path}: its metadata entry {METADATA_KEY} is damaged ({error!r})"
            ) from error
        self.title, self.finds_heads = f"{self._config.title} as an ONNX file", self._config.finds_heads
        self.size, self._file, self._threshold = file.size or self._config.size, file, threshold
        self.batch_size = batch_size_for(self.size)

    def __call__(self, views_bgr: Array) -> Poses:
        return self._config.find(self._file, views_bgr[..., ::-1].transpose(0, 3, 1, 2), self._threshold)

    def picture_size(self, longest_px: int) -> int:
        return self._file.size or self._config.picture_size(longest_px)
