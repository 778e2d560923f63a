"""Checkpoints as safetensors files: tensors, and JSON for the rest. Nothing is ever unpickled."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from hpe_convert.runtime.options import AnyPath
from hpe_convert.runtime.stage import write_whole
from hpe_convert.scoring.heads import Framing
from hpe_convert.scoring.learnt import Learnt
from hpe_convert.train.checkpoint_paths import FORMAT_VERSION, METADATA_KEY, MODEL_FILE
from hpe_convert.train.networks.network import Network
from hpe_convert.train.networks.pose_net import PoseNet
from hpe_convert.train.networks.recipes import setting_name, setting_value
from hpe_convert.train.networks.table import network_named
from hpe_datasets.errors import InputError


def make_network(config: Network) -> PoseNet:
    """A network with random weights, laid out as its convolutions run fastest."""
    return config.build().to(memory_format=torch.channels_last)


def save_state(path: Path, state: dict[str, Any]) -> None:
    """Write nested dictionaries and lists of tensors and JSON values."""
    tensors: dict[str, torch.Tensor] = {}

    def pack(value: Any, name: str) -> Any:
        if isinstance(value, torch.Tensor | np.ndarray):
            tensors[name] = torch.as_tensor(value).detach().cpu().contiguous()
            return {"$tensor": name}
        if isinstance(value, dict):
            packed = {key: pack(item, f"{name}.{key}".lstrip(".")) for key, item in value.items()}
            # JSON would turn an optimiser's integer keys into text.
            return packed if all(isinstance(key, str) for key in packed) else {"$items": list(packed.items())}
        if isinstance(value, list | tuple):
            return [pack(item, f"{name}.{number}") for number, item in enumerate(value)]
        return value

    text = json.dumps(pack({"format_version": FORMAT_VERSION} | state, ""))
    write_whole(path, save(tensors, {METADATA_KEY: text}))


def is_checkpoint(path: Path) -> bool:
    """Whether a file is one of ours, as opposed to a trunk's weights or anything else."""
    try:
        with safe_open(path, "pt") as file:
            return METADATA_KEY in (file.metadata() or {})
    except OSError, SafetensorError:
        return False


def load_state(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if not is_checkpoint(path):
        raise InputError(
            f"{path}: not a whole checkpoint of `hpe-convert train`. Those are .safetensors files; "
            "pickled ones (.pt, .pth, .ckpt) are never loaded."
        )
    with safe_open(path, "pt") as file:

        def unpack(value: dict[str, Any]) -> Any:
            if "$tensor" in value:
                return file.get_tensor(value["$tensor"]).clone()
            return dict(value["$items"]) if "$items" in value else value

        try:
            state: dict[str, Any] = json.loads(file.metadata()[METADATA_KEY], object_hook=unpack)
            newer = state.pop("format_version") > FORMAT_VERSION
        except (ValueError, TypeError, KeyError, AttributeError, SafetensorError) as error:
            raise InputError(f"{path}: the checkpoint is damaged ({error!r})") from error
    if newer:
        raise InputError(f"{path}: this checkpoint needs a newer hpe-convert")
    return state


@dataclass
class Model:
    """A network, and what must be known to use it: how its crops were cut, and its rotations' frame.

    `learnt` is None if it has no record of the heads that it learnt from.
    """

    network: PoseNet
    framing: Framing = Framing()  # noqa: RUF009
    margin: float = 0.0
    rotation_frame: str = "viewing_ray"
    learnt: Learnt | None = None

    def describe(self) -> dict[str, Any]:
        return {
            "network": self.network.config.name,
            "config": asdict(self.network.config),
            "framing": self.framing._asdict(),
            "margin": self.margin,
            "rotation_frame": self.rotation_frame,
        }

    def save(self, path: AnyPath) -> None:
        learnt = self.learnt and self.learnt.to_state()
        save_state(Path(path), self.describe() | {"weights": self.network.state_dict(), "learnt": learnt})


def model_path(checkpoint: AnyPath) -> Path:
    return Path(checkpoint, MODEL_FILE) if Path(checkpoint).is_dir() else Path(checkpoint)


def _decoded_by(config: Network, settings: Mapping[str, Any]) -> Network:
    changes = {setting_name(key): setting_value(value) for key, value in settings.items()}
    for name, value in changes.items():
        if name not in config.decoding:
            choices = f"Those that can are {', '.join(config.decoding)}." if config.decoding else "None can."
            raise InputError(
                f"{name} is no setting of {config.title} that can change after training. {choices}"
            )
        if value is True and getattr(config, name) is False:
            raise InputError(f"it was trained with {name}=false, and has no such output")
    return replace(config, **changes)


def load_model(checkpoint: AnyPath, settings: Mapping[str, Any] | None = None) -> Model:
    """The model in a checkpoint file or in a run's folder, on the CPU and ready to evaluate.

    `settings` may change how its outputs are read, as `{"edge_adjustment": False}` does.
    """
    state = load_state(path := model_path(checkpoint))
    if "weights" not in state:
        raise InputError(f"{path} is for resuming a run. Give the run's {MODEL_FILE}.")
    try:
        network = make_network(network_named(state["network"])(**state["config"]))
        network.load_state_dict(state["weights"])
        network.config = _decoded_by(network.config, settings or {})
        framing = Framing(str(state["framing"]["kind"]), float(state["framing"]["side"]))
        learnt = Learnt.from_state(state["learnt"]) if state.get("learnt") else None
        return Model(network.eval(), framing, float(state["margin"]), str(state["rotation_frame"]), learnt)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path}: the checkpoint is damaged ({str(error)[:200]})") from error
