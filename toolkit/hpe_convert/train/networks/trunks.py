"""Any timm model as a trunk. timm is given plain names and tensors only, so it fetches and unpickles nothing."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from hpe_convert.train.networks.network import Network
from hpe_datasets.errors import InputError

if TYPE_CHECKING:
    from timm.models import PretrainedCfg

type Trunk = Any  # timm's feature extractors are modules of several unrelated classes.

_FINEST_STRIDE = 4
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
# How timm's models say that they cannot do what was asked.
_TIMM_ERRORS = (AssertionError, AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError)


class MapShape(NamedTuple):
    channels: int
    side: int


def normalise(
    images: Tensor, mean: Sequence[float] = _IMAGENET_MEAN, std: Sequence[float] = _IMAGENET_STD
) -> Tensor:
    """RGB (B, 3, H, W), uint8, to float32 on the images' device, by default with ImageNet's statistics."""
    offset, scale = (
        torch.tensor(x).to(images.device, non_blocking=True).view(3, 1, 1) * 255 for x in (mean, std)
    )
    return (images.float() - offset) / scale


def _published(name: str) -> PretrainedCfg:
    """What timm knows of a model's published weights."""
    import timm  # It brings in torch's compiler, which a loader or a loop of one's own does not need.

    if not timm.is_model(name):
        raise InputError(f"timm has no model {name!r}. `timm.list_models()` gives the names of the trunks.")
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        raise InputError(f"timm has no weights with the tag of {name!r}") from error


def _create(network: Network, indices: Sequence[int], **options: Any) -> Trunk:
    import timm

    if _published(network.trunk).fixed_input_size:
        options["img_size"] = network.size
    trunk = timm.create_model(network.trunk, features_only=True, out_indices=tuple(indices), **options)
    if isinstance(trunk, timm.models.EfficientNetFeatures | timm.models.MobileNetV3Features):
        # These would go on to compute their deepest blocks, which are most of their weights, for nothing.
        trunk.blocks = trunk.blocks[: trunk.feature_info.get("stage")[-1]]
    return trunk


def _stage_indices(network: Network) -> list[int]:
    """Which of the model's maps end its first stages. A stage is all that it computes at one stride."""
    with torch.device("meta"):
        maps = _create(network, [-1]).feature_info.info
    last = {info["reduction"]: at for at, info in enumerate(maps) if info["reduction"] >= _FINEST_STRIDE}
    if len(last) < network.stages:
        raise InputError(
            f"{network.trunk} has maps at the strides {list(last)}, which are too few for stages={network.stages}"
        )
    return list(last.values())[: network.stages]


def make_trunk(network: Network) -> Trunk:
    """A network's trunk, with random weights."""
    try:
        return _create(network, _stage_indices(network))
    except InputError:
        raise
    except _TIMM_ERRORS as error:
        raise InputError(
            f"timm gives no feature maps of {network.trunk} at size {network.size} ({error!r})"
        ) from error


def feature_maps(trunk: Trunk, images: Tensor) -> list[Tensor]:
    """The maps (B, C, H, W) of RGB images, uint8, which are normalised as the trunk's published weights expect."""
    maps: list[Tensor] = trunk(normalise(images, trunk.pretrained_cfg["mean"], trunk.pretrained_cfg["std"]))
    return [x.permute(0, 3, 1, 2) for x in maps] if getattr(trunk, "output_fmt", None) == "NHWC" else maps


def _blank_maps(trunk: Trunk, size: int) -> list[Tensor]:
    """The maps of a black image, leaving batch statistics alone."""
    training = trunk.training
    maps = feature_maps(trunk.eval(), torch.zeros(1, 3, size, size, dtype=torch.uint8))
    trunk.train(training)
    return maps


def map_shapes(trunk: Trunk, network: Network) -> list[MapShape]:
    """Found by a trial, since some trunks crop their maps and others take one size only."""
    try:
        with torch.no_grad():
            return [MapShape(x.shape[1], x.shape[2]) for x in _blank_maps(trunk, network.size)]
    except _TIMM_ERRORS as error:
        raise InputError(f"{network.trunk} does not run at size {network.size} ({error})") from error


def freeze_unused_weights(trunk: Trunk, network: Network) -> None:
    """Some trunks keep layers past their last map, and DDP would wait for those gradients."""
    weights = [weight for weight in trunk.parameters() if weight.requires_grad]
    if not weights:
        return
    totals = [x.sum() for x in _blank_maps(trunk, network.size)]
    for weight, gradient in zip(
        weights, torch.autograd.grad(totals, weights, allow_unused=True), strict=True
    ):
        weight.requires_grad_(gradient is not None)


def read_weights(source: str) -> dict[str, Tensor]:
    path = Path(source)
    if not path.exists() and path.suffix != ".safetensors":
        from huggingface_hub import hf_hub_download

        try:
            path = Path(hf_hub_download(source, "model.safetensors"))
        except Exception as error:  # The hub's errors share no base class.
            raise InputError(
                f"{source}: not a file, and it could not be fetched from the Hugging Face hub "
                f"({type(error).__name__}). Give --weights FILE.safetensors, or --weights none."
            ) from error
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: not a readable .safetensors file ({error})") from error


@contextmanager
def _quietly() -> Iterator[None]:
    """timm warns of the classifier's weights, which a trunk is meant to leave out."""
    logger = logging.getLogger("timm")
    with ExitStack() as restore:
        restore.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        yield


def load_trunk_weights(trunk: Trunk, network: Network, source: str) -> None:
    """Load a timm model's weights: "imagenet" for its published ones, a hub repository or a `.safetensors` file."""
    if source == "imagenet":
        source = (_published(network.trunk).hf_hub_id or "").rstrip("/")
        if not source:
            raise InputError(
                f"timm publishes no weights for {network.trunk}. Give --weights none, or a file."
            )

    def adapted(weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """The weights as timm renames and resizes them for this trunk, with fresh ones where they lack any."""
        only_these = {"state_dict": weights, "hf_hub_id": None, "url": None, "file": None}
        with _quietly():
            donor = _create(
                network, _stage_indices(network), pretrained=True, pretrained_cfg_overlay=only_these
            )
        return dict(donor.state_dict())

    weights, unfit = read_weights(source), f"{source}: these are another network's weights"
    try:
        # timm passes over missing weights in silence. They show as numbers where it was given only NaN.
        marked = adapted({name: x * torch.nan if x.is_floating_point() else x for name, x in weights.items()})
        trunk.load_state_dict(adapted(weights))
    except _TIMM_ERRORS as error:
        raise InputError(f"{unfit} (they do not fit {network.trunk})") from error
    if missing := [name for name, x in marked.items() if x.is_floating_point() and not x.isnan().any()]:
        raise InputError(f"{unfit} ({missing[0]} is missing)")
