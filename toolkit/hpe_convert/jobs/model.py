"""Describe a face model, and learn one from meshes."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np

import dl3dmm
from dl3dmm.ict import INDEX_FILE
from dl3dmm.learn import ATOMS, SPARSITY
from hpe_convert.store.folder import write_scratch
from hpe_datasets.errors import InputError

AnyPath = str | os.PathLike[str]


def model_info(model: AnyPath | dl3dmm.FaceModel | None = None) -> dict[str, Any]:
    """What a model holds, as plain data. Without an argument it describes the built-in head."""
    face = model if isinstance(model, dl3dmm.FaceModel) else dl3dmm.load_model(model)
    regions = dl3dmm.canthus_regions(face)
    hulls = regions.hulls(face.mean).astype(float)
    spokes = hulls - hulls[..., :1, :]
    fans = spokes[..., :-1, 0] * spokes[..., 1:, 1] - spokes[..., :-1, 1] * spokes[..., 1:, 0]
    return {
        "name": face.name,
        "vertices": len(face.mean),
        "triangles": len(face.triangles),
        "components": face.n_components,
        "expression_components": int(face.expression.sum()),
        "landmarks": int(face.landmarks.valid.sum()),
        "missing_landmarks": np.flatnonzero(~face.landmarks.valid).tolist(),
        "keypoints": [n for n, has in zip(dl3dmm.KEYPOINT_NAMES, face.keypoints.valid, strict=True) if has],
        "canthus_vertices": face.canthi.tolist(),
        "size_mm": np.ptp(face.mean.astype(float), axis=0).round(1).tolist(),
        "ring_mm": regions.ring_mm,
        "ring_areas_mm2": (np.nansum(fans, axis=-1).mean(axis=0) / 2).round(1).tolist(),
        "credit": face.credit,
    }


def describe_model(info: dict[str, Any]) -> str:
    """`model_info` or `learn_model`'s result, for people."""
    missing = ", ".join(map(str, info["missing_landmarks"]))
    step = "one edge" if info["ring_mm"] is None else f"{info['ring_mm']:g} mm"
    areas = ", ".join(f"{area:.0f}" for area in info["ring_areas_mm2"])
    rows = {
        "mesh": f"{info['vertices']:,} vertices, {info['triangles']:,} triangles",
        "size": "{:.0f} mm wide, {:.0f} high, {:.0f} deep".format(*info["size_mm"]),
        "components": f"{info['components']}, of which {info['expression_components']} are marked as expressions",
        "landmarks": f"{info['landmarks']} of 68" + (f" (without {missing})" if missing else ""),
        "keypoints": ", ".join(info["keypoints"]),
        "canthi": "vertices {} (right) and {} (left)".format(*info["canthus_vertices"]),
        "rings": f"{step} a step; {areas} mm2 seen from the front",
        "credit": info["credit"] or "none given",
    }
    if "atoms_per_mesh" in info:
        rows["sparsity"] = f"a training mesh uses {info['atoms_per_mesh']:.1f} atoms on average"
    if check := info.get("check"):
        rows["check"] = (
            "{meshes} meshes rebuilt within {rebuilt_mm:.3f} mm; the mean shape is {mean_shape_mm:.3f} mm off".format(
                **check
            )
        )
    return "\n".join([info["name"], *(f"  {label:<11}{text}" for label, text in rows.items())])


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
    check_output_file(out, overwrite, [meshes, landmarks, check])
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
    stream = io.BytesIO()
    dl3dmm.save_model(model, stream)
    write_output_file(out, stream.getvalue())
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


def check_output_file(out: Path, overwrite: bool, sources: list[AnyPath | None]) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a folder; name the file to write")
    if out.exists() and any(source and Path(source).exists() and out.samefile(source) for source in sources):
        raise InputError(f"{out} is also an input; write to another file")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Pass --overwrite to replace it.")


def write_output_file(out: Path, data: bytes) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    write_scratch(out.parent, [data]).replace(out)
