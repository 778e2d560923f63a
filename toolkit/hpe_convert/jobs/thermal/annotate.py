"""The work of one shard: from landmarks to every column of a thermal store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

import dl3dmm
from hpe_convert.store import Placement, Shard, ThermalColumns, make_shard
from hpe_convert.store.thermal_truth import covered_column, thermal_columns
from hpe_datasets.arrays import Floats
from hpe_datasets.errors import Skip
from hpe_datasets.io.files import MAX_IMAGE_BYTES, FileTree, split_suffix
from hpe_datasets.io.images import IMAGE_SUFFIXES, encode_image
from hpe_datasets.io.radiometric import decode_thermal_file
from hpe_datasets.landmarks import LANDMARK_COUNT, NOSE_TIP
from hpe_datasets.records import EDGE_MM, Heads, Item, load_image, read_each

_ADVICE = {"swapped_axes": "--swap-axes reads such files"}


@dataclass(frozen=True)
class Annotator:
    """`model` is already calibrated. `is_builtin` says that it was made from the built-in head."""

    tree: FileTree
    model: dl3dmm.FaceModel
    regions: dl3dmm.Regions
    protocol: str
    is_builtin: bool
    images: bool
    is_thermal: bool  # Only thermal pictures show glasses.

    def __call__(self, items: Sequence[Item], landmarks: Floats) -> Iterator[Shard]:
        """An item's label is its faces' groups and `ignore` flags. `landmarks` has a row for each face."""
        counts = {item.id: len(item.label[0]) for item in items}
        rows, loaded, skipped = read_each(items, partial(load_frame, self.tree, wanted=self.images))
        skipped = [skip._replace(heads=counts[skip.id]) for skip in skipped]
        if not loaded:
            yield Shard(skipped=skipped)
            return
        landmarks = landmarks[np.isin(np.repeat(np.arange(len(items)), list(counts.values())), rows)]
        items = [items[row] for row in rows]
        faces = [(row, person) for row, item in enumerate(items) for person in range(counts[item.id])]
        owner, people = np.transpose(faces)
        sizes_wh = np.array([size_wh for _, size_wh in loaded])
        fit = dl3dmm.fit_landmarks(self.model, landmarks, protocol=self.protocol)
        usual_fit = fit if self.is_builtin and self.protocol == "default" else None
        verdict = dl3dmm.judge_landmarks(landmarks, sizes_wh[owner], usual_fit).with_advice(_ADVICE)
        unsolved = ("too_few_points", "the model has too few of the given points, or they lie in one plane")
        faults = dict.fromkeys(np.flatnonzero(~fit.ok).tolist(), unsolved) | verdict.faults
        kept = np.delete(np.arange(len(faces)), list(faults))
        emptied = (people == 0) & ~np.isin(owner, owner[kept])
        for row, fault in faults.items():
            name = items[owner[row]].id
            name += f"#{people[row]}" if counts[name] > 1 else ""
            skipped.append(Skip(name, *fault, images=int(emptied[row])))
        if not len(kept):
            yield Shard(skipped=skipped)
            return

        fit, landmarks = fit[kept], landmarks[kept, :LANDMARK_COUNT]
        heads = Heads(
            item=owner[kept],
            group=np.array([group for item in items for group in item.label[0]], object)[kept].tolist(),
            person=[str(person) for person in people[kept]],
            rotation=fit.rotation,
            nose_xy=fit.landmarks[:, NOSE_TIP],
            edge_px=EDGE_MM * fit.scale,
            note=[verdict.notes[row] for row in kept],
            ignore=(verdict.ignore | [flag for item in items for flag in item.label[1]])[kept],
            placement=np.where(verdict.approximate[kept], Placement.ROUGH, Placement.MEASURED),
            extra={"landmarks": landmarks},
        )
        columns = thermal_columns(self.model, self.regions, fit, landmarks)
        images = [data for data, _ in loaded]
        if self.is_thermal:
            ThermalColumns(columns).canthus_covered = covered_column(images, owner[kept], fit)
        yield make_shard(items, images, sizes_wh, heads, skipped, columns)


def load_frame(tree: FileTree, item: Item, wanted: bool) -> tuple[bytes, tuple[int, int]]:
    """An item's image file as it will be stored, and its size."""
    if wanted and item.image and split_suffix(item.image.name)[1] not in IMAGE_SUFFIXES:
        values = decode_thermal_file(tree.read(item.image, MAX_IMAGE_BYTES), item.path).values
        return encode_image(values, lossless=True), (values.shape[1], values.shape[0])
    return load_image(tree, item, wanted, lossless=True)
