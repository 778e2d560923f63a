"""Learn a face model from registered meshes."""

from pathlib import Path
from typing import Any

import dl3dmm
from dl3dmm.formats.ict import INDEX_FILE
from dl3dmm.formats.load import model_files
from dl3dmm.formats.meshes import mesh_files
from hpe_convert.jobs.model.info import model_info
from hpe_convert.jobs.model.options import LearnOptions
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.runtime.output_dir import output_file
from hpe_datasets.errors import InputError


@takes(LearnOptions)
def learn_model(meshes: AnyPath, out: AnyPath, options: LearnOptions) -> dict[str, Any]:
    """Learn a sparse dictionary from registered meshes, write it to `out` as a model file, and describe it.

    meshes: a folder of OBJ, PLY or OFF files, or an `.npz` with `vertices` (N, V, 3) and `triangles`.
    """
    meshes = Path(meshes)
    inputs = [*mesh_files(meshes), meshes / INDEX_FILE, *model_files(options.landmarks)]
    inputs += mesh_files(Path(options.check)) if options.check else []
    with output_file(out, inputs=inputs, overwrite=options.overwrite) as draft:
        model, result = _learn(meshes, options)
        with draft.open("wb") as stream:
            dl3dmm.save_model(model, stream)
    return result


def _learn(meshes: Path, options: LearnOptions) -> tuple[dl3dmm.FaceModel, dict[str, Any]]:
    check, landmarks = options.check, options.landmarks
    unseen = None if check is None else dl3dmm.read_registered_meshes(check).vertices
    found = dl3dmm.read_registered_meshes(meshes)
    count = found.vertices.shape[1]
    if unseen is not None and unseen.shape[1] != count:
        raise InputError(
            f"{check}: its meshes have {unseen.shape[1]} vertices, but those of {meshes} have {count}"
        )
    anchors = dl3dmm.load_landmark_vertices(landmarks, count) if landmarks else _own_landmarks(meshes, found)
    settings = {name: value for name, value in options.entry().items() if value is not None}
    try:
        model, in_use = dl3dmm.learn_dictionary(
            found.vertices,
            found.triangles,
            anchors,
            name=f"dictionary learnt from {meshes.resolve().name}",
            **settings,
        )
    except dl3dmm.ModelError as error:
        raise InputError(f"{meshes}: {error}") from error
    result = model_info(model) | {"meshes": len(found.vertices), "atoms_per_mesh": in_use}
    if unseen is not None:
        result["check"] = {"meshes": len(unseen), **dl3dmm.rebuild_error(model, unseen)._asdict()}
    return model, result


def _own_landmarks(source: Path, found: dl3dmm.Registered) -> dl3dmm.Anchors:
    count, head = found.vertices.shape[1], dl3dmm.builtin_head()
    if found.landmarks:
        return found.landmarks
    if (source / INDEX_FILE).is_file():
        return dl3dmm.load_landmark_vertices(source / INDEX_FILE, count)
    if count == len(head.mean):
        return head.landmarks
    raise InputError(
        f"{source}: a model needs to know its landmarks. Give --landmarks with a list of the 68 iBUG vertices, "
        f"ICT-FaceKit's {INDEX_FILE}, or a model on the same mesh."
    )
