"""Optional dependencies."""

from importlib.util import find_spec

from hpe_convert.errors import InputError

_MODULES = {
    "train": ("torch", "lightning", "timm", "safetensors", "huggingface_hub"),
    "onnx": ("onnxruntime",),
    "cluster": ("distributed",),
    "open3d": ("open3d",),
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def require_extra(extra: str, otherwise: str = "") -> None:
    """Raise `InputError`, with the install command, unless this extra is installed."""
    if not has_extra(extra):
        text = f'this needs the {extra} extra. In the hpe-convert checkout, run: pip install ".[{extra}]"'
        raise InputError(f"{text}. {otherwise}" if otherwise else text)
