"""ResNet and DLA-34 feature extractors, with timm's parameter names so that its weights load."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from hpe_datasets.errors import InputError

HUB_NAMES = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet34": "timm/resnet34.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "dla34": "timm/dla34.in1k",
}
_RESNET_DEPTHS = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3), "resnet50": (3, 4, 6, 3)}
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


def conv_bn_relu(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs, kernel, stride), nn.BatchNorm2d(outputs), nn.ReLU(True))


def normalise(images: Tensor) -> Tensor:
    """RGB (B, 3, H, W), uint8, to float32 with ImageNet's statistics, on the images' device."""
    mean = torch.tensor(_IMAGENET_MEAN).to(images.device, non_blocking=True).view(3, 1, 1) * 255
    std = torch.tensor(_IMAGENET_STD).to(images.device, non_blocking=True).view(3, 1, 1) * 255
    return (images.float() - mean) / std


class Trunk(nn.Module):
    """Maps normalised images to features at strides 4, 8, ...; `widths` are their channel counts."""

    widths: list[int]


class _BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, downsample: nn.Module | None = None) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = conv(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        self.downsample = downsample or nn.Identity()

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return torch.relu_(y + (self.downsample(x) if shortcut is None else shortcut))


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, downsample: nn.Module | None = None) -> None:
        super().__init__()
        inner = outputs // 4
        self.conv1, self.bn1 = conv(inputs, inner, 1), nn.BatchNorm2d(inner)
        self.conv2, self.bn2 = conv(inner, inner, 3, stride), nn.BatchNorm2d(inner)
        self.conv3, self.bn3 = conv(inner, outputs, 1), nn.BatchNorm2d(outputs)
        self.downsample = downsample or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).relu_()
        return torch.relu_(self.bn3(self.conv3(y)) + self.downsample(x))


def _projection(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))


class ResNet(Trunk):
    """The first `stages` (1 to 4) of ResNet-18, 34 or 50."""

    def __init__(self, name: str, stages: int = 4) -> None:
        super().__init__()
        block, first_width = (_Bottleneck, 256) if name == "resnet50" else (_BasicBlock, 64)
        self.widths = [first_width << stage for stage in range(stages)]
        self.conv1, self.bn1 = conv(3, 64, 7, 2), nn.BatchNorm2d(64)
        inputs = 64
        for stage, (width, depth) in enumerate(zip(self.widths, _RESNET_DEPTHS[name], strict=False)):
            stride = 2 if stage else 1
            first = block(
                inputs, width, stride, _projection(inputs, width, stride) if inputs != width else None
            )
            rest = (block(width, width, 1) for _ in range(depth - 1))
            self.add_module(f"layer{stage + 1}", nn.Sequential(first, *rest))
            inputs = width

    def forward(self, x: Tensor) -> list[Tensor]:
        # Pooling before the ReLU gives the same result on a quarter of the values.
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)), 3, 2, 1).relu()
        return [x := self.get_submodule(f"layer{stage + 1}")(x) for stage in range(len(self.widths))]


class _Root(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv, self.bn = conv(inputs, outputs, 1), nn.BatchNorm2d(outputs)

    def forward(self, parts: list[Tensor]) -> Tensor:
        return torch.relu_(self.bn(self.conv(torch.cat(parts, 1))))


class _Tree(nn.Module):
    """Hierarchical aggregation (Yu et al., "Deep Layer Aggregation"); `carried` channels join its root."""

    def __init__(
        self, depth: int, inputs: int, outputs: int, stride: int, carry_input: bool = False, carried: int = 0
    ) -> None:
        super().__init__()
        self.depth, self.carry_input = depth, carry_input
        self.downsample = nn.MaxPool2d(stride) if stride > 1 else nn.Identity()
        carried += inputs * carry_input
        if depth == 1:
            self.project = _projection(inputs, outputs) if inputs != outputs else nn.Identity()
            self.tree1: nn.Module = _BasicBlock(inputs, outputs, stride)
            self.tree2: nn.Module = _BasicBlock(outputs, outputs, 1)
            self.root = _Root(2 * outputs + carried, outputs)
        else:
            self.tree1 = _Tree(depth - 1, inputs, outputs, stride)
            self.tree2 = _Tree(depth - 1, outputs, outputs, 1, carried=carried + outputs)

    def forward(self, x: Tensor, carried: tuple[Tensor, ...] = ()) -> Tensor:
        bottom = self.downsample(x)
        if self.carry_input:
            carried = (*carried, bottom)
        if self.depth == 1:
            first = self.tree1(x, self.project(bottom))
            merged: Tensor = self.root([self.tree2(first), first, *carried])
        else:
            first = self.tree1(x)
            merged = self.tree2(first, (*carried, first))
        return merged


class Dla34(Trunk):
    """DLA-34 up to the `stages`-th (1 to 4) of its tree levels."""

    def __init__(self, stages: int = 4) -> None:
        super().__init__()
        self.widths = [64 << stage for stage in range(stages)]
        self.base_layer = conv_bn_relu(3, 16, 7)
        self.level0 = conv_bn_relu(16, 16, 3)
        self.level1 = conv_bn_relu(16, 32, 3, 2)
        for stage, (width, depth) in enumerate(zip(self.widths, (1, 2, 2, 1), strict=False)):
            self.add_module(f"level{stage + 2}", _Tree(depth, width // 2, width, 2, carry_input=stage > 0))

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.level1(self.level0(self.base_layer(x)))
        return [x := self.get_submodule(f"level{stage + 2}")(x) for stage in range(len(self.widths))]


def make_trunk(name: str, stages: int) -> Trunk:
    return Dla34(stages) if name == "dla34" else ResNet(name, stages)


def load_trunk_weights(trunk: Trunk, source: str | Path) -> None:
    """Load a timm model's weights from a `.safetensors` file, or from the hub repository of that name."""
    path = Path(source)
    if not path.exists() and path.suffix != ".safetensors":
        from huggingface_hub import hf_hub_download

        try:
            path = Path(hf_hub_download(str(source), "model.safetensors"))
        except Exception as error:  # The hub's errors share no base class.
            raise InputError(
                f"{source}: not a file, and it could not be fetched from the Hugging Face hub "
                f"({type(error).__name__}). Give --weights FILE.safetensors, or --weights none."
            ) from error
    try:
        weights = load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: not a readable .safetensors file ({error})") from error
    wanted = {name: value for name, value in trunk.state_dict().items() if "num_batches" not in name}
    unfit = [
        name for name, value in wanted.items() if name not in weights or weights[name].shape != value.shape
    ]
    if unfit:
        raise InputError(
            f"{source}: these are another network's weights ({unfit[0]} is missing or misshapen)"
        )
    trunk.load_state_dict({name: weights[name] for name in wanted}, strict=False)
