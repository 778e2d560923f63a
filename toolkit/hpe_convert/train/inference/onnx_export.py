"""A checkpoint as one ONNX file."""

import json
import os
from importlib.util import find_spec
from pathlib import Path

import torch

from hpe_convert.runtime.outputs import free_path, write_whole
from hpe_convert.train.checkpoints import FORMAT_VERSION, load_model
from hpe_datasets.errors import InputError


def export_onnx(
    checkpoint: str | os.PathLike[str], out: str | os.PathLike[str], *, overwrite: bool = False
) -> Path:
    """Write a network that takes `image`, RGB uint8 (batch, 3, size, size), and normalises it itself.

    Its outputs have the network's own names: `euler_deg`, `rotation`, or maps that are ready for `decode`.
    """
    out = Path(out)
    if out.suffix.lower() != ".onnx":
        raise InputError(f"{out}: the file's name must end in .onnx")
    free_path(out, overwrite)
    if not find_spec("onnxscript"):
        raise InputError("ONNX export needs onnx and onnxscript: pip install onnx onnxscript")
    model = load_model(checkpoint)
    network = model.network
    example = torch.zeros(2, 3, network.config.size, network.config.size, dtype=torch.uint8)
    program = torch.onnx.export(
        network.to(memory_format=torch.contiguous_format),
        (example,),
        input_names=["image"],
        output_names=network.output_names,
        dynamic_shapes=({0: "batch"},),
        dynamo=True,
        verbose=False,
    )
    assert program
    for node in program.model.graph:
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    program.model.metadata_props["hpe_convert"] = json.dumps(
        {"format_version": FORMAT_VERSION} | model.describe()
    )
    write_whole(out, program.model_proto.SerializeToString())
    return out
