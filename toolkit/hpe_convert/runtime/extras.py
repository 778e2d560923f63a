"""Optional dependencies."""

from importlib.util import find_spec

from hpe_convert.errors import InputError

_MODULES = {
    "train": ("torch", "lightning", "timm", "safetensors", "huggingface_hub"),
    "onnx": ("onnxruntime",),
    "cluster": ("distributed",),
    "open3d": ("open3d",),
}


def require_extra(extra: str) -> None:
    """Raise `InputError`, with the install command, unless this extra is installed."""
    if not all(map(find_spec, _MODULES[extra])):
        raise InputError(
            f'this needs the {extra} extra. In the hpe-convert checkout, run: pip install ".[{extra}]"'
        )
