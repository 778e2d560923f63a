"""Predictions and small ONNX files for the tests of scoring."""

import json

import numpy as np

from hpe_datasets.io.tables import write_csv
from support import run_cli

FSANET = {"channels": "bgr", "scaling": "127.5/128", "fit": "stretch"}


def write_table(path, names, values, header="id,yaw,pitch,roll"):
    rows = ([name, *row] for name, row in zip(names, np.asarray(values).tolist(), strict=True))
    write_csv(path, header.split(","), rows)
    return path


def scores(*arguments):
    result = run_cli("evaluate", *arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*arguments):
    result = run_cli("evaluate", *arguments)
    assert result.exit_code == 2, result.stdout
    return result.stderr


def write_onnx(path, shape=("n", 3, 16, 16), gain=1.0, metadata=None):
    """A network whose three outputs are the means of its input's channels, times `gain`."""
    from onnx import TensorProto, helper, numpy_helper, save

    axes = [2, 3] if shape[1] == 3 else [1, 2]
    graph = helper.make_graph(
        [
            helper.make_node("ReduceMean", ["crops", "axes"], ["means"], keepdims=0),
            helper.make_node("Mul", ["means", "gain"], ["pose"]),
        ],
        "means",
        [helper.make_tensor_value_info("crops", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("pose", TensorProto.FLOAT, (shape[0], 3))],
        [
            numpy_helper.from_array(np.array(axes), "axes"),
            numpy_helper.from_array(np.float32([gain]), "gain"),
        ],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    helper.set_model_props(model, metadata or {})
    save(model, path)
    return path
