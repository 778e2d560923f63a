"""Windows of a store's images that teach a network to find faces of any size, and to place their landmarks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from hpe_convert import transforms
from hpe_convert.boxes import box_centre, box_side, face_box, square_box
from hpe_convert.scoring.heads import first_heads
from hpe_convert.scoring.landmarks import usable_landmarks
from hpe_convert.store import Store
from hpe_convert.train.configs import Augmentation
from hpe_convert.train.data import views
from hpe_convert.train.data.datasets import Columns, StoreDataset, StoreLike
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError

CLOSE_SHARE = 0.64  # Of a close window's side that its face fills.
LEAST_FACE_PX = 18

_CLOSE_CHANCE, _FAR_CHANCE = 0.62, 0.24  # The other windows lie anywhere, at any scale.
_LARGEST_FACE_WINDOWS = 3.0
_STRETCH, _SHEAR = 0.16, 0.08
_GREY_CHANCE, _COARSE_CHANCE, _COARSEST = 0.5, 0.15, 0.35
_LEAST_POINTS = 6  # Fewer give no pose.


class FaceWindows(StoreDataset):
    """One window for each face with landmarks: close up, from afar, or elsewhere in its image.

    Labels have a row for each head of the most crowded image: `centre_xy` and `side_px` of its face, `landmarks`
    with NaN for those that are not to be learnt, and `valid` and `ignore` as in `WholeImages`. Windows are
    stretched a little, so that a few people stand for many; they therefore show no true pose, and give none.
    """

    def __init__(
        self, stores: StoreLike | Sequence[StoreLike], size: int, augment: Augmentation, **options: Any
    ) -> None:
        # The usual change of brightness clips, which would wipe out a thermal face: all of it is nearly white.
        super().__init__(stores, size, replace(augment, colour=0), **options)
        self._colour = augment.colour
        self._shapes = {}  # None of the usual labels, and so no raw values either.
        self._first_heads = [first_heads(store) for store in self.stores]
        self._slots = max(int(np.diff(first).max()) for first in self._first_heads)
        self._boxes = [_face_boxes(store) for store in self.stores]
        self._is_target = [
            np.isin(np.arange(len(store)), rows)
            for store, rows in zip(self.stores, self._samples, strict=True)
        ]

    def _sample_rows(self, store: Store, head_rows: Array) -> Array:
        counts = np.isfinite(usable_landmarks(store, head_rows)[..., 0]).sum(axis=1)
        if not counts.any():
            raise InputError(
                f"{store.path}: the heads to learn from have no landmarks. `hpe-convert thermal` makes a store "
                "from images and their landmarks."
            )
        if counts.max() < _LEAST_POINTS:
            raise InputError(
                f"{store.path}: no face has more than {counts.max()} of the 68 landmarks, and {_LEAST_POINTS} "
                "are needed"
            )
        return np.asarray(head_rows[counts > 0])

    def _read(self, number: int, rows: Array, draws: Floats | None) -> Columns:
        assert self.augment and draws is not None
        store, first, boxes = self.stores[number], self._first_heads[number], self._boxes[number]
        images = store.heads.image[rows]
        # Seeded by the sample's own numbers, so that it depends on nothing else either.
        generators = [np.random.default_rng(own.view(np.uint64)) for own in draws]
        windows = list(map(self._window, boxes[rows], store.images.size_wh[images], generators, strict=True))
        affine = transforms.compose(
            views.view_affine(np.array(windows), self.size, self.augment, draws),
            np.array([self._stretch(generator) for generator in generators]),
        )
        sample = self._pixels(store, images, affine, draws)
        for image, generator in zip(sample["image"], generators, strict=True):
            _as_another_camera(image, self._colour, self.augment.blur > 0, generator)

        head_rows = first[images, None] + np.arange(self._slots)
        valid = head_rows < first[images + 1, None]
        head_rows = np.where(valid, head_rows, rows[:, None])
        centre_xy = transforms.transform_points(box_centre(boxes[head_rows]), affine)
        side_px = box_side(boxes[head_rows]) * transforms.scale_of(affine)[:, None]
        corner, size_wh = np.split(views.occluders(self.augment, draws, self.size)[:, None], 2, axis=2)
        is_painted_over = (
            np.abs(centre_xy - corner - size_wh / 2) < size_wh / 2 - side_px[..., None] / 4
        ).all(2)
        return sample | {
            "row": rows,
            "centre_xy": centre_xy,
            "side_px": side_px,
            "landmarks": transforms.transform_landmarks(usable_landmarks(store, head_rows), affine[:, None]),
            "valid": valid & np.isfinite(side_px),
            "ignore": is_painted_over | ~self._is_target[number][head_rows],
        }

    def _window(self, face_xyxy: Floats, image_wh: Array, generator: np.random.Generator) -> Floats:
        kind, centre, close_px = generator.random(), box_centre(face_xyxy), CLOSE_SHARE * self.size
        if kind < _CLOSE_CHANCE:
            return square_box(centre, box_side(face_xyxy) / CLOSE_SHARE)
        is_far = kind < _CLOSE_CHANCE + _FAR_CHANCE
        largest_px = close_px if is_far else _LARGEST_FACE_WINDOWS * self.size
        face_px = LEAST_FACE_PX * (largest_px / LEAST_FACE_PX) ** generator.random()
        side = box_side(face_xyxy) * self.size / face_px
        if is_far:
            return square_box(centre + generator.uniform(-0.3, 0.3, 2) * side, side)
        return square_box(generator.random(2) * image_wh, side)

    def _stretch(self, generator: np.random.Generator) -> Floats:
        """A transform about the window's middle that keeps areas."""
        wider, shear = np.exp(generator.uniform(-_STRETCH, _STRETCH) / 2), generator.uniform(-_SHEAR, _SHEAR)
        linear, middle = np.array([[wider, shear], [0, 1 / wider]]), np.full(2, (self.size - 1) / 2)
        return np.column_stack([linear, middle - linear @ middle])


def _face_boxes(store: Store) -> Floats:
    """Every head's face; its whole box where it has no pose."""
    boxes = face_box(*store.heads.pose)
    return np.where(np.isfinite(boxes), boxes, store.heads.box_xyxy)


def _as_another_camera(rgb: Array, colour: float, blur: bool, generator: np.random.Generator) -> None:
    """Another tone curve, and perhaps no colour or fewer pixels. `canthus` shows a false-colour frame as grey."""
    if colour:
        gamma = np.exp(colour * (generator.uniform(-2, 4) + generator.uniform(-0.3, 0.3, 3)))
        black, white = generator.random(2) * colour * (0.5, -1) + (0, 1)
        curves = black + max(white - black, 0.1) * np.linspace(0, 1, 256)[:, None, None] ** gamma
        cv2.LUT(rgb, (255 * curves).round().astype(np.uint8), rgb)
        if generator.random() < _GREY_CHANCE:
            rgb[:] = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None]
    if blur and generator.random() < _COARSE_CHANCE:
        side = round(len(rgb) * generator.uniform(_COARSEST, 2 * _COARSEST))
        cv2.resize(cv2.resize(rgb, (side, side), interpolation=cv2.INTER_AREA), rgb.shape[:2], rgb)
