"""Plan a thermal store: read the landmarks, calibrate the model to them, and cut the frames into shards."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

import dl3dmm
from hpe_convert.eyes.labelled import SURVEYED_FRAMES, survey_pictures
from hpe_convert.jobs.thermal import judge
from hpe_convert.jobs.thermal.annotate import Annotator, load_frame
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
from hpe_datasets.records import Item, read_each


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
    offsets = None if isinstance(calibration, bool) else judge.load_calibration(Path(calibration))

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

    points = landmarks[:, :LANDMARK_COUNT]
    with single_threaded():  # Sums, and so the ground truth, must not depend on the number of cores.
        rows = dl3dmm.sound_frames(points, groups, judge.JUDGED_FRAMES)
        sample, subjects = points[rows], [groups[row] for row in rows]
        placed, survey = dl3dmm.judge_offsets(sample, subjects), None
        if options.images:
            owners = np.repeat(np.arange(len(items)), counts)[rows]
            survey = survey_pictures(_pictures(tree, [items[row] for row in owners], sample, subjects))
        mistakes = [*map(str, placed.mistakes), *filter(None, [survey and survey.mistake])]
        if not options.keep_misplaced:
            judge.refuse_mistakes(tree.path, mistakes)
        why_not = "the landmarks are misplaced"
        if calibration is False or (calibration is True and protocol == "paper"):
            why_not = "the paper has none" if calibration else "turned off"
        elif calibration is True and not mistakes:
            offsets, why_not = judge.estimate_calibration(plain, groups, points)
        before = offsets and judge.errors_before_calibration(plain, sample, protocol)
        fitted = offsets.apply(plain) if offsets else plain
    # Rings are measured before the warp, so that they are the same vertices in every store of a model.
    regions = dl3dmm.canthus_regions(plain, ring_mm=options.ring_mm, protocol=protocol)
    is_builtin, is_thermal = plain is dl3dmm.builtin_head(), survey is not None and survey.is_thermal
    annotator = Annotator(tree, fitted, regions, protocol, is_builtin, options.images, is_thermal)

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
                "before_calibration": before,
                "canthi": judge.judged_entry(placed, survey, mistakes),
            }
        },
        inputs=[tree.path, *(path for path in (model, calibration) if isinstance(path, str | os.PathLike))],
    )
    return run(plan, out, options)


def _pictures(
    tree: FileTree, items: Sequence[Item], landmarks: Floats, subjects: Sequence[str]
) -> Iterator[tuple[bytes, Floats, str]]:
    """The first of these faces with their image files. One that cannot be read is listed by its shard."""
    for item, points, subject in islice(zip(items, landmarks, subjects, strict=True), SURVEYED_FRAMES):
        _, loaded, _ = read_each([item], partial(load_frame, tree, wanted=True))
        yield from ((image, points, subject) for image, _ in loaded)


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
