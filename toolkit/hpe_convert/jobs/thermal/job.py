"""Plan a thermal store: read the landmarks, calibrate the model to them, and cut the frames into shards."""

import io
import os
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

import dl3dmm
from hpe_convert.jobs.thermal.annotate import Annotator
from hpe_convert.jobs.thermal.options import ThermalOptions
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.runtime.processes import single_threaded
from hpe_convert.store import Plan, Provenance, Store, fingerprint, run, split_evenly
from hpe_convert.store.format import CALIBRATION_FILE, MODEL_FILE
from hpe_convert.store.groups import group_by_name
from hpe_convert.store.thermal_fit import fit_summary as fit_summary
from hpe_datasets.arrays import Floats
from hpe_datasets.errors import InputError
from hpe_datasets.io.files import FileTree
from hpe_datasets.io.radiometric import rescale_points
from hpe_datasets.landmarks import LANDMARK_COUNT, POINT_COUNT
from hpe_datasets.readers.landmarks.sets import list_landmarks
from hpe_datasets.readers.previews import prefer_temperatures

_CALIBRATION_FRAMES = 128  # Three times as many change the errors by under 0.01 points.
_MOST_SAMPLES = 8


@takes(ThermalOptions)
def thermal(source: AnyPath, out: AnyPath, options: ThermalOptions) -> Store:
    """Fit a face model to the landmarks in `source` (a folder, zip or label file), write the store and open it.

    `model` may be a `FaceModel`. `calibration` may be a store that has one, or False to do without.
    Raises `InputError`, `dl3dmm.ModelError` or `JobFailed`.
    """
    model, calibration, protocol = options.model, options.calibration, options.protocol or "default"
    tree = FileTree(source)
    plain = model if isinstance(model, dl3dmm.FaceModel) else dl3dmm.load_model(model and Path(model))
    if not plain.landmarks.valid[[dl3dmm.NOSE, *dl3dmm.CANTHI]].all():
        raise InputError(f"the model {plain.name} lacks the nose tip or a canthus (landmarks 30, 39 and 42)")
    offsets = None if isinstance(calibration, bool) else _load_calibration(Path(calibration))

    found = list_landmarks(
        tree, images=options.images, subject=options.subject, scheme=options.scheme, misfit=dl3dmm.misfit_mm
    )
    found.items, scales_xy, found.skipped = prefer_temperatures(tree, found.items, found.skipped)
    if options.images and found.items and not any(item.image for item in found.items):
        raise InputError(
            f"{source}: found landmarks for {len(found.items):,} frames but none of their images, such as "
            f"{found.items[0].id}. Give a folder that holds both, or use --no-images to work from landmarks alone."
        )
    landmarks = np.concatenate([np.empty((0, POINT_COUNT, 2)), *(item.label.points for item in found.items)])
    landmarks = np.ascontiguousarray(landmarks[..., ::-1]) if options.swap_axes else landmarks
    counts = np.array([len(item.label.groups) for item in found.items], int)
    landmarks = rescale_points(landmarks, scales_xy.repeat(counts, axis=0)[:, None])
    faces = [(group, item.id, item.path) for item in found.items for group in item.label.groups]
    groups = group_by_name(*([face[at] for face in faces] for at in range(3))).of_head.tolist()
    items = [
        item._replace(label=(groups[end - count : end], item.label.ignore))
        for item, count, end in zip(found.items, counts, counts.cumsum(), strict=True)
    ]
    by_item = np.split(landmarks, counts.cumsum()[:-1])

    why_not = f"it needs {dl3dmm.MIN_FRAMES} sound frames of {dl3dmm.MIN_SUBJECTS} subjects"
    with single_threaded():  # Sums, and so the ground truth, must not depend on the number of cores.
        if calibration is False or (calibration is True and protocol == "paper"):
            why_not = "the paper has none" if calibration else "turned off"
        elif calibration is True:
            offsets = _estimate_calibration(plain, groups, landmarks[:, :LANDMARK_COUNT])
        fitted = offsets.apply(plain) if offsets else plain
    # Rings are measured before the warp, so that they are the same vertices in every store of a model.
    regions = dl3dmm.canthus_regions(plain, ring_mm=options.ring_mm, protocol=protocol)
    annotator = Annotator(tree, fitted, regions, protocol, plain is dl3dmm.builtin_head(), options.images)

    mesh_bytes = plain.mean.nbytes
    sizes_bytes = [
        mesh_bytes * len(item.label.groups) + (item.image.size if item.image and options.images else 0)
        for item in found.items
    ]
    origin = "estimated" if calibration is True else "reused"
    plan = Plan(
        job="thermal",
        tasks=[
            partial(annotator, items[rows], np.concatenate(by_item[rows]))
            for rows in split_evenly(sizes_bytes)
        ],
        source=Provenance(tree.path.name, found.format, found.credit, found.terms),
        fingerprint=fingerprint([landmarks.tobytes(), items]),
        options=options.entry()
        | {"model": plain.name, "ring_mm": regions.ring_mm}
        | ({"scheme": Path(options.scheme).name} if options.scheme else {}),
        protocol=None if protocol == "default" else protocol,
        skipped=found.skipped,
        files=_prepare(annotator, offsets),
        manifest={
            "thermal": {
                "model": plain.name,
                "model_credit": plain.credit,
                "vertices": len(plain.mean),
                "ring_step": "edge" if regions.ring_mm is None else "surface",
                "ring_mm": regions.ring_mm,
                "calibration": offsets
                and {"origin": origin, "frames": offsets.frames, "subjects": offsets.subjects},
                "no_calibration": None if offsets else why_not,
            }
        },
        inputs=[tree.path, *(path for path in (model, calibration) if isinstance(path, str | os.PathLike))],
    )
    return run(plan, out, options)


def _load_calibration(path: Path) -> dl3dmm.Calibration:
    return dl3dmm.load_calibration(path / CALIBRATION_FILE if path.is_dir() else path)


def _estimate_calibration(
    model: dl3dmm.FaceModel, groups: Sequence[str], landmarks: Floats
) -> dl3dmm.Calibration | None:
    """From a sample that takes the subjects in turn, without the frames that would be skipped or doubted."""
    seen: Counter[str] = Counter()
    turns = {}
    # The points of a profile scheme are only roughly iBUG's.
    for row in sorted(
        np.flatnonzero(~dl3dmm.is_half_face(landmarks)).tolist(),
        key=lambda row: zlib.crc32(landmarks[row].tobytes()),
    ):
        turns[row] = seen[groups[row]]
        seen[groups[row]] += 1
    if len(groups) < dl3dmm.MIN_FRAMES or len(seen) < dl3dmm.MIN_SUBJECTS:
        return None
    order, sound = sorted(turns, key=turns.__getitem__), []
    for start in range(0, len(order), _CALIBRATION_FRAMES)[:_MOST_SAMPLES]:
        sample = order[start : start + _CALIBRATION_FRAMES]
        verdict = dl3dmm.judge_landmarks(landmarks[sample])
        sound += [row for at, row in enumerate(sample) if at not in verdict.faults and not verdict.ignore[at]]
        if len(sound) >= 0.75 * _CALIBRATION_FRAMES:
            break
    return dl3dmm.estimate_calibration(model, landmarks[sound], [groups[row] for row in sound])


def load_kernels() -> None:
    """Numba takes half a second to load them, which a worker can spend while the landmarks are read."""
    head = dl3dmm.builtin_head()
    dl3dmm.visible_vertices(head.mean, head.triangles)
    dl3dmm.canthus_regions(head).hulls(head.mean)


def _prepare(annotator: Annotator, offsets: dl3dmm.Calibration | None) -> dict[str, bytes]:
    """The store's own files. While the model is compressed, this process loads the kernels."""
    model = annotator.model
    with ThreadPoolExecutor(1) as pool:
        saving = pool.submit(_saved, partial(dl3dmm.save_model, model))
        dl3dmm.visible_vertices(model.mean, model.triangles)
        annotator.regions.hulls(model.mean)
    return {MODEL_FILE: saving.result()} | ({CALIBRATION_FILE: _saved(offsets.save)} if offsets else {})


def _saved(save: Callable[[IO[bytes]], None]) -> bytes:
    stream = io.BytesIO()
    save(stream)
    return stream.getvalue()
