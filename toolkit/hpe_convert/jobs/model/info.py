"""Describe a face model."""

from typing import Any

import numpy as np

import dl3dmm
from hpe_convert.runtime.options import AnyPath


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
