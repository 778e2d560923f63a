"""Lightning callbacks for any model whose validation step returns `Poses` or rotations (B, 3, 3)."""

from pathlib import Path
from typing import Any

import cv2
import lightning
import numpy as np
import torch
from torch import Tensor

from hpe_convert import transforms
from hpe_convert.cube import cube2pose, pose2cube
from hpe_convert.drawing import draw
from hpe_convert.runtime.options import AnyPath
from hpe_convert.scoring import MIN_IOU
from hpe_convert.scoring.landmarks import LandmarkErrors
from hpe_convert.scoring.matching import Predictions
from hpe_convert.scoring.scores import PoseScores, score_poses
from hpe_convert.store import moves
from hpe_convert.train.data.datasets import Batch, StoreDataset
from hpe_convert.train.networks.pose_net import Poses, crop_poses
from hpe_convert.train.ranks import rank_and_world
from hpe_datasets.arrays import Array
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.io.images import encode_image

_TILE_PX, _LARGEST_TILE_PX = 192, 640


def _as_poses(outputs: Any) -> Poses:
    if isinstance(outputs, Poses):
        return outputs
    if not isinstance(outputs, Tensor) or outputs.shape[1:] != (3, 3):
        raise TypeError("validation_step must return Poses, or rotations of shape (B, 3, 3)")
    return crop_poses(outputs)


def _landmark_summary(parts: list[LandmarkErrors]) -> dict[str, float]:
    pairs = {
        "val_landmarks_mm": [(part.inner_mm, part.inner_points) for part in parts],
        "val_canthus_mm": [(part.canthus_mm, part.canthi) for part in parts],
    }
    return {
        name: sum((mm or 0) * count for mm, count in own) / (sum(count for _, count in own) or np.nan)
        for name, own in pairs.items()
    }


class PoseMetrics(lightning.Callback):
    """Scores the validation set as `evaluate` does, counting each sample once whatever the ranks and sampler.

    Logs `val_mae`, `val_geodesic` and `val_found` over all stores, and keeps each store's `scores` and
    `predictions`.
    """

    def __init__(self, dataset: StoreDataset, min_iou: float = MIN_IOU) -> None:
        self.dataset, self.min_iou = dataset, min_iou
        self.scores: list[PoseScores] = []
        self.predictions: list[Predictions] = []
        self.summary: dict[str, float] = {}
        self._seen: dict[int, tuple[int, Predictions]] = {}

    def on_validation_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Batch, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        poses = _as_poses(outputs)
        labels = {name: batch[name].cpu().numpy() for name in ("index", "store", "row", "affine")}
        back = transforms.invert(labels["affine"])[poses.sample]
        euler_deg, unknown = moves.angles(poses.euler_deg, 1, moves.Affines(back)), np.full(len(back), -1)
        if poses.box_xyxy is None:
            found = Predictions(
                labels["row"][poses.sample], unknown, np.full((len(back), 4), np.nan), euler_deg
            )
        else:
            boxes = transforms.transform_box(poses.box_xyxy, back)
            found = Predictions(
                unknown, batch["image_row"].cpu().numpy()[poses.sample], boxes, euler_deg, score=poses.score
            )
        if poses.landmarks is not None:
            found = found._replace(landmarks=transforms.transform_landmarks(poses.landmarks, back))
        for sample, (index, number) in enumerate(zip(labels["index"].tolist(), labels["store"], strict=True)):
            self._seen[index] = (number, found.take(poses.sample == sample))

    def on_validation_epoch_end(self, trainer: Any, pl_module: lightning.LightningModule) -> None:
        shares, self._seen = [self._seen] * rank_and_world()[1], {}
        if len(shares) > 1:
            torch.distributed.all_gather_object(shares, shares[0])
        seen = {index: sample for share in shares for index, sample in share.items()}
        self.scores, self.predictions = [], []
        for number, (store, rows) in enumerate(zip(self.dataset.stores, self.dataset.head_rows, strict=True)):
            if parts := [found for owner, found in seen.values() if owner == number]:
                self.predictions.append(predictions := Predictions.joined(parts))
                self.scores.append(score_poses(store, rows, predictions, self.min_iou))
        errors = [scores.all for scores in self.scores if scores.all.count]
        count = sum(part.count for part in errors)
        self.summary = {
            f"val_{name}": sum(getattr(part, name) * part.count for part in errors) / (count or np.nan)
            for name in ("mae", "geodesic")
        } | {"val_found": count / sum(scores.heads for scores in self.scores)}
        if marks := [scores.landmarks for scores in self.scores if scores.landmarks]:
            self.summary |= _landmark_summary(marks)
        pl_module.log_dict(self.summary, sync_dist=True, reduce_fx="max")  # The same on every rank.


class CubePreviews(lightning.Callback):
    """Draws the first validation images with predicted cubes, and the labels' front faces in grey, to `folder`."""

    def __init__(self, folder: AnyPath, count: int = 16) -> None:
        self.folder, self.count = Path(folder), count

    def on_validation_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Batch, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if batch_idx or dataloader_idx or not trainer.is_global_zero:
            return
        poses, labels = _as_poses(outputs), batch["cube"].cpu().numpy()
        cubes = poses.cube
        if cubes is None:  # A pose alone is drawn at the label's place and size.
            cubes = pose2cube(angles_to_matrix(poses.euler_deg), *cube2pose(labels)[1:])
        images = batch["image"][: self.count].permute(0, 2, 3, 1).cpu().numpy()
        tiles = [_tile(image, labels[at], cubes[poses.sample == at]) for at, image in enumerate(images)]
        self.folder.mkdir(parents=True, exist_ok=True)
        sheet = encode_image(draw.tile_grid(tiles, columns=4))
        (self.folder / f"epoch-{trainer.current_epoch + 1:04d}.jpg").write_bytes(sheet)


def _tile(rgb: Array, labels: Array, predicted: Array) -> Array:
    size = len(rgb)
    side_px = min(max(size, _TILE_PX), _LARGEST_TILE_PX)
    affine = transforms.crop_affine(np.full(2, (size - 1) / 2), size, side_px)
    canvas = draw.warp_view(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), affine, side_px)
    for cube in transforms.transform_points(labels.reshape(-1, 8, 2), affine):
        draw.draw_polygon(canvas, cube[:4], draw.IGNORED)
    for cube in transforms.transform_points(predicted, affine):
        draw.draw_cube(canvas, cube, thickness=1)
    return canvas
