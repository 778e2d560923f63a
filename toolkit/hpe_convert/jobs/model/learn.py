"""Learn a face model from registered meshes."""

from pathlib import Path
from typing import Any

import dl3dmm
from dl3dmm.formats.ict import INDEX_FILE
from dl3dmm.learn import ATOMS, SPARSITY
from hpe_convert.jobs.model.info import AnyPath, model_info
from hpe_convert.runtime.outputs import drafting, free_path
from hpe_datasets.errors import InputError


def learn_model(
    meshes: AnyPath,
    out: AnyPath,
    *,
    landmarks: AnyPath | None = None,
    atoms: int = ATOMS,
    sparsity: float = SPARSITY,
    seed: int = 0,
    check: AnyPath | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Learn a sparse dictionary from registered meshes, write it to `out` as a model file, and describe it.

    meshes: a folder of OBJ, PLY or OFF files, or an `.npz` with `vertices` (N, V, 3) and `triangles`.
    landmarks: the mesh's iBUG vertices, as `dl3dmm.load_landmark_vertices` reads them.
    check: other meshes, to measure how well the model rebuilds shapes that it has not seen.
    """
    meshes, out = Path(meshes), Path(out)
    if any(given and Path(given).resolve() == out.resolve() for given in (meshes, landmarks, check)):
        raise InputError(f"{out} is also an input; write to another file")
    free_path(out, overwrite)
    unseen = None if check is None else dl3dmm.read_registered_meshes(check).vertices
    found = dl3dmm.read_registered_meshes(meshes)
    count = found.vertices.shape[1]
    if unseen is not None and unseen.shape[1] != count:
        raise InputError(
            f"{check}: its meshes have {unseen.shape[1]} vertices, but those of {meshes} have {count}"
        )
    anchors = dl3dmm.load_landmark_vertices(landmarks, count) if landmarks else _own_landmarks(meshes, found)
    try:
        model, in_use = dl3dmm.learn_dictionary(
            found.vertices,
            found.triangles,
            anchors,
            atoms=atoms,
            sparsity=sparsity,
            seed=seed,
            name=f"dictionary learnt from {meshes.resolve().name}",
        )
    except dl3dmm.ModelError as error:
        raise InputError(f"{meshes}: {error}") from error
    result = model_info(model) | {"meshes": len(found.vertices), "atoms_per_mesh": in_use}
    if unseen is not None:
        result["check"] = {"meshes": len(unseen), **dl3dmm.rebuild_error(model, unseen)._asdict()}
    with drafting(out) as draft, draft.open("wb") as stream:
        dl3dmm.save_model(model, stream)
    return result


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
