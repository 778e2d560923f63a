"""Map-style PyTorch datasets over one store or a weighted mix: head crops, or whole images."""

from collections.abc import Sequence
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import ForkingPickler
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from hpe_convert.boxes import image_box, scale_boxes
from hpe_convert.pixels import fill_hull, warp_pixels
from hpe_convert.runtime.options import AnyPath
from hpe_convert.scoring.heads import first_heads
from hpe_convert.store import (
    SCHEMA,
    HeadColumns,
    ImageColumns,
    Store,
    ThermalColumns,
    move_columns,
    moves,
    open_store,
)
from hpe_convert.store.schema import is_per_image
from hpe_convert.train.configs import MAX_INPUT_PX, Augmentation
from hpe_convert.train.data import views
from hpe_convert.train.parts import choose_heads
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.images import decode_image
from hpe_datasets.landmarks import CANTHI, LANDMARK_COUNT
from hpe_datasets.rotation_frames import joint_frame

type StoreLike = AnyPath | Store
type Columns = dict[str, Array]
type Batch = dict[str, Tensor]

# A sample has these, and every column of points.
_LABELS = (
    *(HeadColumns.rotation, HeadColumns.euler_deg, HeadColumns.box_xyxy),
    *(ThermalColumns.canthus_visible, ThermalColumns.canthus_covered),
)


def open_stores(stores: StoreLike | Sequence[StoreLike]) -> list[Store]:
    """Open stores that are to be mixed, which must hold images and agree on the rotation frame."""
    opened = [open_store(store) for store in (stores if isinstance(stores, list | tuple) else [stores])]  # type: ignore[arg-type]
    if not opened:
        raise InputError("no store was given")
    for store in opened:
        if not store.has_images:
            raise InputError(f"{store.path} holds labels only: it was written with --no-images")
    if not joint_frame(store.manifest.rotation_frame for store in opened):
        frames = "; ".join(f"{store.path}: {store.manifest.rotation_frame}" for store in opened)
        raise InputError(f"these stores' rotations are in different frames, and cannot be mixed ({frames})")
    return opened


class StoreDataset(Dataset[Batch]):
    """What both datasets do. They differ in what a sample is, and so in its box and its heads."""

    def __init__(
        self,
        stores: StoreLike | Sequence[StoreLike],
        size: int,
        augment: Augmentation | None,
        *,
        split: str | None = None,
        part: str = "train",
        all_heads: bool = False,
        rows: Sequence[Array] | None = None,
        weights: Sequence[float] | None = None,
        seed: int = 0,
        margin: float = 0.0,
    ) -> None:
        if not 1 <= size <= MAX_INPUT_PX or seed < 0:
            raise InputError(f"size must be from 1 to {MAX_INPUT_PX} and seed not negative: {size}, {seed}")
        self.stores, self.size, self.augment = open_stores(stores), size, augment
        self.seed, self.margin = seed, margin
        labels = [name for name, x in SCHEMA.items() if x in _LABELS or x.move is moves.points]
        self._shapes: dict[
            str, tuple[int, ...]
        ] = {}  # Of a row of each label, in the store where it is largest.
        for store in self.stores:
            own = [name for name in labels if name in store.column_names and not is_per_image(name)]
            # Read once, here, and not again by each worker.
            store.load(ImageColumns.size_wh, HeadColumns.image, HeadColumns.ignore, *own)
            for name in own:
                self._shapes[name] = max(self._shapes.get(name, ()), store.column(name).shape[1:])
        self.head_rows = list(rows or (own.rows for own in choose_heads(self.stores, split, part, all_heads)))
        self._samples = [self._sample_rows(*pair) for pair in zip(self.stores, self.head_rows, strict=True)]
        self._counts = self._shares(weights)
        self._starts = np.cumsum([0, *self._counts])
        if weights is not None:
            self._samples = [np.random.default_rng(seed).permutation(own) for own in self._samples]
        # In shared memory, so that `set_epoch` reaches workers that are already running.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # type: ignore[no-untyped-call]

    def __getstate__(self) -> dict[str, Any]:
        if get_spawning_popen() is None:
            return vars(self)
        # Only this pickler shares a tensor's memory, and loky starts workers with another.
        return vars(self) | {"_epoch": bytes(ForkingPickler.dumps(self._epoch))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(state["_epoch"], bytes):
            self._epoch = ForkingPickler.loads(state["_epoch"])

    def _sample_rows(self, store: Store, head_rows: Array) -> Array:
        raise NotImplementedError

    def _read(self, number: int, rows: Array, draws: Floats | None) -> Columns:
        raise NotImplementedError

    def _shares(self, weights: Sequence[float] | None) -> list[int]:
        """How many samples each store gives to an epoch, which is as long as all of them together."""
        counts = [len(rows) for rows in self._samples]
        if weights is None:
            return counts
        if len(weights) != len(counts) or not all(0 < weight < np.inf for weight in weights):
            raise InputError(f"expected one positive weight for each of {len(counts)} stores, got {weights}")
        return [max(round(weight / sum(weights) * sum(counts)), 1) for weight in weights]

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch's augmentations. A loader from `make_loader` does this by itself."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, index: int | list[int]) -> Batch:
        """One sample; or, for a list of indices, their batch, which is quicker than collating samples."""
        if not isinstance(index, list):
            return self.__getitems__([index])[0]
        indices, epoch = np.array([range(len(self))[i] for i in index]), int(self._epoch)
        draws = views.random_draws(self.seed, epoch, indices.tolist()) if self.augment else None
        numbers = self._starts.searchsorted(indices, "right") - 1
        batch: Columns = {"index": indices, "store": numbers}
        for number in np.unique(numbers).tolist():
            here, samples = numbers == number, self._samples[number]
            # A store with less than its full share goes on, each epoch, from where it stopped.
            places = (indices[here] - self._starts[number] + epoch * self._counts[number]) % len(samples)
            part = self._read(number, samples[places], None if draws is None else draws[here])
            for name, values in part.items():
                if here.all():
                    batch[name] = values
                else:
                    whole = np.empty((len(here), *values.shape[1:]), values.dtype)
                    batch.setdefault(name, whole)[here] = values
        tensors = {
            name: torch.from_numpy(values.astype(np.float32) if values.dtype == float else values)
            for name, values in batch.items()
        }
        return tensors | {"image": tensors["image"].permute(0, 3, 1, 2)}

    def __getitems__(self, indices: Sequence[int]) -> list[Batch]:
        batch = self[list(indices)]
        return [dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True)]

    def _view(self, box_xyxy: Floats, draws: Floats | None) -> Floats:
        return views.view_affine(scale_boxes(box_xyxy, 1 + 2 * self.margin), self.size, self.augment, draws)

    def _pixels(self, store: Store, image_rows: Array, affine: Floats, draws: Floats | None) -> Columns:
        size, thermal = self.size, ThermalColumns.canthus.name in self._shapes
        images = np.empty((len(affine), size, size, 3), np.uint8)
        raw = np.full((len(affine), int(thermal), size, size), np.nan, np.float32)
        files = [store.image_bytes(row) for row in image_rows.tolist()]
        try:
            bgr = views.read_views(files, affine, size)
            if self.augment and draws is not None:
                views.distort(bgr, self.augment, draws, images)
            else:
                for view, image in zip(bgr, images, strict=True):
                    cv2.cvtColor(view, cv2.COLOR_BGR2RGB, image)
            for at, data in enumerate(files if thermal and store.thermal else ()):
                values = decode_image(data).astype(np.float32)
                grey = values if values.ndim == 2 else cv2.cvtColor(values, cv2.COLOR_BGR2GRAY)
                raw[at, 0] = warp_pixels(grey, affine[at], size, np.nan)
        except BadSample as bad:
            for row in image_rows.tolist():  # Decoding them one by one names the culprit.
                decode_image(store.image_bytes(row), f"{store.path}, image {store.images.id[row]}")
            raise InputError(f"{store.path}: {bad}") from bad
        return {"image": images, "affine": affine} | ({"raw": raw} if thermal else {})

    def _column(self, store: Store, name: str, rows: Array) -> Array:
        """Labels in the shape that the whole mix shares; NaN where this store has none."""
        shape = (*rows.shape, *self._shapes[name])
        if name not in store.column_names:
            return np.full(shape, False if SCHEMA[name].dtype is bool else np.nan)
        if (values := store.column(name)[rows]).shape == shape:
            return values
        return np.pad(values, [(0, n) for n in np.subtract(shape, values.shape)], constant_values=np.nan)

    def _heads(self, store: Store, rows: Array, affine: Floats) -> Columns:
        """The labels of heads (...) in their views; `affine` (..., 2, 3) broadcasts against them."""
        moved = move_columns({name: self._column(store, name, rows) for name in self._shapes}, affine)
        heads, thermal = HeadColumns(moved), ThermalColumns(moved)
        if (covered := thermal.canthus_covered) is not None:  # What glasses cover is no target.
            thermal.canthus_visible = thermal.canthus_in_sight
            thermal.canthus = np.where(covered[..., None], np.nan, thermal.canthus)
            thermal.hull = np.where(covered[..., None, None, None], np.nan, thermal.hull)
            unknown = np.zeros((*covered.shape[:-1], LANDMARK_COUNT, 1), bool)
            unknown[..., CANTHI, 0] = covered
            heads.landmarks = np.where(unknown, np.nan, moved[HeadColumns.landmarks.name])
        return {"row": rows, **heads, **thermal}

    def _region_masks(self, hulls: Floats) -> Array:
        """Hulls (B, M, 2, 4, P, 2) to (B, 2, 4, S, S): the pixels inside any of a sample's heads' regions."""
        masks = np.zeros((len(hulls), *hulls.shape[2:4], self.size, self.size), np.uint8)
        for sample, head, side, ring in np.argwhere(np.isfinite(hulls[..., 0, 0])):
            fill_hull(masks[sample, side, ring], hulls[sample, head, side, ring])
        return masks.view(bool)


class HeadCrops(StoreDataset):
    """One square RGB crop per head, with its labels in the crop's pixels. Ignored heads are left out.

    stores: one store or a list of them.
    size: the crop's side in pixels.
    augment: how samples vary with `seed`, epoch and index; None for the plain crop.
    split, part: keep one part of a saved split; by default, of the split `default` or of a store's only one.
    all_heads: take no notice of any split.
    rows: for each store, the heads to take in place of a part.
    weights: each store's share of an epoch; by default every head comes once.
    margin: the fraction of the box to add on each side.
    boxes: for each store, a box (H, 4) per head to crop by in place of `box_xyxy`. With two (H, 2, 4),
        an augmented sample is cut by a box that lies anywhere between them.
    """

    def __init__(
        self,
        stores: StoreLike | Sequence[StoreLike],
        size: int = 224,
        augment: Augmentation | None = None,
        *,
        boxes: Sequence[Floats] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(stores, size, augment, **options)
        self.boxes = boxes or [store.heads.box_xyxy for store in self.stores]

    def _sample_rows(self, store: Store, head_rows: Array) -> Array:
        return head_rows

    def _read(self, number: int, rows: Array, draws: Floats | None) -> Columns:
        store, boxes = self.stores[number], self.boxes[number][rows]
        if boxes.ndim == 3:
            share = 0 if draws is None else views.further_draws(draws, 1)
            boxes = boxes[:, 0] + share * (boxes[:, 1] - boxes[:, 0])
        affine = self._view(boxes, draws)
        sample = self._pixels(store, store.heads.image[rows], affine, draws) | self._heads(
            store, rows, affine
        )
        if "hull" in sample:
            sample["region_masks"] = self._region_masks(sample["hull"][:, None])
        return sample


class WholeImages(StoreDataset):
    """Each image, padded to a square and scaled to `size`, with all its heads.

    Labels have a row for each head of the most crowded image. `valid` is false for the padding, and `ignore`
    marks heads that are neither to be learnt nor to be taken for background. Arguments are as for `HeadCrops`.
    """

    def __init__(
        self,
        stores: StoreLike | Sequence[StoreLike],
        size: int = 320,
        augment: Augmentation | None = None,
        **options: Any,
    ) -> None:
        super().__init__(stores, size, augment, **options)
        self._first_heads = [first_heads(store) for store in self.stores]
        self._slots = max(int(np.diff(first).max()) for first in self._first_heads)
        self._ignored = [
            np.isin(np.arange(len(store)), rows, invert=True)
            for store, rows in zip(self.stores, self.head_rows, strict=True)
        ]

    def _sample_rows(self, store: Store, head_rows: Array) -> Array:
        return np.unique(store.heads.image[head_rows])

    def _read(self, number: int, rows: Array, draws: Floats | None) -> Columns:
        whole = image_box(self.stores[number].images.size_wh[rows])
        return self._scenes(number, rows, self._view(whole, draws), draws)

    def _scenes(self, number: int, rows: Array, affine: Floats, draws: Floats | None) -> Columns:
        """Views of the images in `rows`, with the labels of all their heads."""
        store, first = self.stores[number], self._first_heads[number]
        head_rows = first[rows, None] + np.arange(self._slots)
        valid = head_rows < first[rows + 1, None]
        labels = self._heads(store, np.where(valid, head_rows, -1), affine[:, None])
        for name, values in labels.items():
            values[~valid] = -1 if name == "row" else False if values.dtype == bool else np.nan
        ignore = valid & self._ignored[number][labels["row"]]
        if self.augment and draws is not None:  # A head that is all but painted over cannot be learnt.
            corner, size_wh = np.split(views.occluders(self.augment, draws, self.size)[:, None], 2, axis=2)
            low, high = np.split(scale_boxes(labels["box_xyxy"], 0.6), 2, axis=2)
            ignore |= ((corner <= low) & (high <= corner + size_wh)).all(2)
        labels |= {"image_row": rows, "valid": valid, "ignore": ignore}
        if "hull" in labels:
            counted = (valid & ~ignore)[..., None, None, None, None]
            labels["region_masks"] = self._region_masks(np.where(counted, labels["hull"], np.nan))
        return self._pixels(store, rows, affine, draws) | labels
