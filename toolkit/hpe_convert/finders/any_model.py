"""ONNX files and Python functions as `ViewModel`s, alone or averaged."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from hpe_convert.finders.function_file import UsersFunction
from hpe_convert.finders.model_options import Member, ModelOptions, ModelSpec, member_name
from hpe_convert.finders.onnx_file import ExportedNetwork, OnnxFile, batch_size_for
from hpe_convert.finders.poses import ViewModel
from hpe_convert.scoring.heads import FRAMINGS
from hpe_convert.train.networks.poses import Poses, poses_of_crops
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import (
    Convention,
    Euler,
    Matrix,
    angles_to_matrix,
    get_convention,
    matrix_to_angles,
    standard_angles,
)
from hpe_datasets.errors import InputError
from hpe_datasets.rotation_frames import parse_frame
from hpe_datasets.rotations import is_rotation, nearest_rotation, wrap_deg

_FUNCTION_SIZE_PX = 224
_SAME_SOLUTION_DEG = 90


class LoadedModel(NamedTuple):
    """`takes` are the `ModelOptions` that have an effect on it. Our own networks have no `convention`."""

    model: ViewModel
    takes: frozenset[str]
    convention: Convention | None


class OutsideModel(ViewModel):
    """Another's network, which poses crops. The options say all that its file does not."""

    finds_heads = False

    def __init__(self, run: OnnxFile | UsersFunction, name: str, options: ModelOptions) -> None:
        self._run: Callable[[Array], Mapping[str, Array]] = run
        self._name, self._options = name, options
        self.convention = get_convention(options.convention or "300w-lp")
        self.framing, self.margin = FRAMINGS[options.framing or "any"], options.margin or 0.0
        self.stretch = options.fit == "stretch"
        self.rotation_frame: str = parse_frame(options.frame or "", "--frame")
        self._channels, self._layout = options.channels or "rgb", options.layout or "nhwc"
        self.title, self.size = "a function", options.size or _FUNCTION_SIZE_PX
        if isinstance(run, OnnxFile):
            self._settle(run, options)
        self.batch_size = batch_size_for(self.size)
        if options.bin_deg and not (isinstance(self.convention, Euler) and not self.convention.radians):
            raise InputError(f"--bin-deg is for angles in degrees, and not for {options.convention}")

    def _settle(self, file: OnnxFile, options: ModelOptions) -> None:
        """Channels and scaling are never guessed: wrong ones give a plausible, worse score."""
        self.title, self._layout, self.size = "an ONNX file", file.layout, file.size or options.size or 0
        needs = {
            "--size": not self.size,
            "--channels (rgb or bgr)": file.channel_count == 3 and not options.channels,
            "--scaling (raw, unit, signed, imagenet or MEAN/STD)": file.dtype != np.uint8
            and not options.scaling,
        }
        if missing := [flag for flag, is_needed in needs.items() if is_needed]:
            raise InputError(
                f"{file.path} does not say how it wants its crops. Give {' and '.join(missing)}."
            )
        self._channels = options.channels or "grey"
        if options.size not in (None, self.size):
            raise InputError(f"{file.path} takes crops of {self.size} pixels, and not --size {options.size}")
        if (self._channels == "grey") != (file.channel_count == 1):
            raise InputError(f"{file.path} takes {file.channel_count} channels, and not {self._channels}")
        if file.dtype == np.uint8 and options.mean_and_std() != ([0], [1]):
            raise InputError(f"--scaling does not apply to {file.path}, which takes bytes")

    def __call__(self, views_bgr: Array) -> Poses:
        values = self._values(self._run(self._input(views_bgr)), len(views_bgr))
        if isinstance(self.convention, Matrix):
            rotation = self.convention.to_matrix(values)
            if (np.isfinite(rotation).all(axis=(1, 2)) & ~is_rotation(rotation)).any():
                raise InputError(f"{self._name} returns matrices that are not rotations")
        return poses_of_crops(standard_angles(values, self.convention))

    def _input(self, views_bgr: Array) -> Array:
        batch = views_bgr[..., ::-1] if self._channels == "rgb" else views_bgr
        if self._channels == "grey":
            batch = np.stack([cv2.cvtColor(view, cv2.COLOR_BGR2GRAY) for view in views_bgr])[..., None]
        if self._options.scaling:
            mean, std = (np.array(each, np.float32) for each in self._options.mean_and_std())
            batch = (batch - mean) / std
        return np.array(batch.transpose(0, 3, 1, 2) if self._layout == "nchw" else batch, order="C")

    def _values(self, outputs: Mapping[str, Array], count: int) -> Floats:
        """The rotations as written, (count, *convention.shape). NaN where it gives no pose."""
        wanted, shape = self._options.outputs, self.convention.shape
        names = [name.strip() for name in wanted.split(",")] if wanted else list(outputs)
        if not wanted and sorted(map(str.lower, names)) == sorted(self.convention.columns):
            names.sort(key=lambda name: self.convention.columns.index(name.lower()))
        listed = ", ".join(f"{name} {values.shape}" for name, values in outputs.items())
        if not names or any(name not in outputs or outputs[name].shape[:1] != (count,) for name in names):
            raise InputError(
                f"{self._name}: expected {', '.join(names)} with a row for each of {count} crops, "
                f"but it returns {listed}"
            )
        values = np.hstack([outputs[name].reshape(count, -1) for name in names]).astype(float)
        values[~np.isfinite(values)] = np.nan
        if self._options.bin_deg and values.shape[1] > 3 and not values.shape[1] % 3:
            values = _expected_deg(values.reshape(count, 3, -1), self._options.bin_deg)
        elif self._options.bin_deg:
            raise InputError(
                f"{self._name}: --bin-deg needs as many logits for each angle, but it returns {listed}"
            )
        if values.shape[1] != math.prod(shape):
            raise InputError(
                f"{self._name}: the convention ({self.convention}) has {math.prod(shape)} values a crop, but it "
                f"returns {listed}. Give --convention, --outputs or --bin-deg."
            )
        return values.reshape(count, *shape)


def _expected_deg(logits: Floats, bin_deg: float) -> Floats:
    """The mean of the bins' lower ends, which lie around zero, weighted by their softmax."""
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    ends_deg = (np.arange(logits.shape[-1]) - logits.shape[-1] / 2) * bin_deg
    return np.asarray(weights @ ends_deg / weights.sum(-1))


class Averaged(ViewModel):
    """Models that see the same crops, as one."""

    finds_heads = False

    def __init__(self, models: Sequence[ViewModel], name: str) -> None:
        if any(model.finds_heads for model in models):
            raise InputError(f"{name}: networks that find heads cannot be averaged")
        if len({(m.size, m.framing, m.margin, m.stretch, m.rotation_frame) for m in models}) > 1:
            raise InputError(f"{name}: they cannot be averaged, as they take different crops or frames")
        self._models, first = models, models[0]
        self.title, self.size, self.batch_size = first.title, first.size, first.batch_size
        self.framing, self.margin, self.stretch = first.framing, first.margin, first.stretch
        self.rotation_frame = first.rotation_frame

    def __call__(self, views_bgr: Array) -> Poses:
        angles = np.stack([model(views_bgr).euler_deg for model in self._models])
        apart = wrap_deg(angles - angles[0])
        mean = angles[0] + apart.mean(0)
        # Angles are averaged, as ensembles are published, unless they are different solutions for one rotation.
        far = (np.abs(apart) > _SAME_SOLUTION_DEG).any(axis=(0, 2)) & np.isfinite(mean).all(1)
        mean[far] = matrix_to_angles(nearest_rotation(angles_to_matrix(angles[:, far]).sum(0)))
        return poses_of_crops(mean)


def _load(member: Member, options: ModelOptions, threshold: float, alone: bool) -> LoadedModel:
    run = OnnxFile(member, alone) if isinstance(member, Path) else UsersFunction(member)
    if isinstance(run, OnnxFile) and run.description:
        network = ExportedNetwork(run, threshold)
        if options.margin is not None:
            network.margin = options.margin
        return LoadedModel(network, frozenset(() if network.finds_heads else ["margin"]), None)
    model = OutsideModel(run, member_name(member), options)
    unused = {"layout"} if isinstance(run, OnnxFile) else set()
    return LoadedModel(model, frozenset(ModelOptions.specs().keys() - unused), model.convention)


def load_outside(spec: ModelSpec, threshold: float, alone: bool = True) -> LoadedModel:
    """`threshold` counts only if it finds heads. `alone`: whether it may take all of the cores."""
    loaded = [_load(member, spec.options, threshold, alone) for member in spec.members]
    if len(loaded) == 1:
        return loaded[0]
    return loaded[0]._replace(model=Averaged([each.model for each in loaded], spec.name(whole=True)))
