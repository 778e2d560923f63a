"""A checkpoint as one ONNX file."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from hpe_convert.runtime.options import AnyPath, WriteOptions, takes
from hpe_convert.runtime.output_dir import output_file
from hpe_convert.train.checkpoint_paths import FORMAT_VERSION, METADATA_KEY
from hpe_convert.train.checkpoints import Model, load_model, model_path
from hpe_datasets.errors import InputError


@takes(WriteOptions)
def export_onnx(checkpoint: AnyPath, out: AnyPath, options: WriteOptions) -> Path:
    """Write a network that takes `image`, RGB uint8 (batch, 3, size, size), and normalises it itself.

    Its outputs have the network's own names: `euler_deg`, `rotation`, or maps that are ready for `decode`.
    """
    if Path(out).suffix.lower() != ".onnx":
        raise InputError(f"{out}: the file's name must end in .onnx")
    if not find_spec("onnxscript"):
        raise InputError("ONNX export needs onnx and onnxscript: pip install onnx onnxscript")
    with output_file(out, inputs=[model_path(checkpoint)], overwrite=options.overwrite) as draft:
        draft.write_bytes(_exported(load_model(checkpoint)))
    return Path(out)


def _exported(model: Model) -> bytes:
    network, side_px = model.network.for_export()
    example = torch.zeros(2, 3, side_px, side_px, dtype=torch.uint8)
    axes: dict[int, Any] = {0: "batch"}
    if step := model.network.config.side_step_px:
        axes |= {2: step * torch.export.Dim("rows", min=2), 3: step * torch.export.Dim("columns", min=2)}
    program = torch.onnx.export(
        network.to(memory_format=torch.contiguous_format),
        (example,),
        input_names=["image"],
        output_names=model.network.output_names,
        dynamic_shapes=(axes,),
        dynamo=True,
        verbose=False,
    )
    assert program
    for node in program.model.graph:
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    description = {"format_version": FORMAT_VERSION} | model.describe()
    program.model.metadata_props[METADATA_KEY] = json.dumps(description)
    return bytes(program.model_proto.SerializeToString())
