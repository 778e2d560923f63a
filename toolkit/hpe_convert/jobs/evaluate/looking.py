"""Run a `ViewModel` over a store, with the views that a checkpoint would be scored on."""

from itertools import batched

import numpy as np

from hpe_convert import transforms
from hpe_convert.boxes import image_box, scale_boxes
from hpe_convert.finders.poses import ViewModel, look, pose_boxes
from hpe_convert.jobs.evaluate.options import EvaluateOptions
from hpe_convert.runtime.progress import progress_bar
from hpe_convert.scoring.heads import evaluation_boxes
from hpe_convert.scoring.matching import Predictions
from hpe_convert.store import Store
from hpe_convert.train.data import views
from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.images import decode_image


def look_at_store(
    model: ViewModel, store: Store, rows: Array, options: EvaluateOptions
) -> tuple[Predictions, str]:
    """Its predictions for the heads in `rows`, and a phrase that says how they were framed."""
    if not store.has_images:
        raise InputError(f"{store.path} holds labels only: it was written with --no-images")
    images = store.heads.image[rows]
    if model.finds_heads:
        images, (jitter, margin, phrase) = np.unique(images), views.detection_view([store], options.seed)
        draws = views.random_draws(options.seed, 0, range(len(images))) if jitter else None
        whole = scale_boxes(image_box(store.images.size_wh[images]), 1 + 2 * margin)
        size_px = model.picture_size(int(store.images.size_wh[images].max()))
        affines = views.view_affine(whole, size_px, jitter, draws)
    else:
        boxes, phrase = evaluation_boxes(store, model.framing, options.box, options.seed)

    def predict(batch: Array) -> Predictions:
        pictures = [store.image_bytes(row) for row in images[batch].tolist()]
        if not model.finds_heads:
            euler_deg = pose_boxes(model, pictures, boxes[rows[batch]])
            return Predictions(rows[batch], images[batch], np.full((len(batch), 4), np.nan), euler_deg)
        poses = look(model, pictures, affines[batch], size_px)
        assert poses.box_xyxy is not None
        box = transforms.transform_box(poses.box_xyxy, transforms.invert(affines[batch])[poses.sample])
        unknown = np.full(len(box), -1)
        return Predictions(unknown, images[batch][poses.sample], box, poses.euler_deg, score=poses.score)

    parts, batches = [], [*map(np.array, batched(range(len(images)), model.batch_size, strict=False))]
    with progress_bar("evaluate", len(batches), "step") as advance:
        for batch in batches:
            try:
                parts.append(predict(batch))
            except BadSample as bad:
                for row in images[batch].tolist():  # Decoding them one by one names the culprit.
                    decode_image(store.image_bytes(row), f"{store.path}, image {store.images.id[row]}")
                raise InputError(f"{store.path}: {bad}") from bad
            advance()
    return Predictions.joined(parts), phrase
