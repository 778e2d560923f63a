"""A shard in memory: columns named as in the store format, encoded images, and what was left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hpe_convert.store.schema import HeadColumns, ImageColumns, ThermalColumns, is_per_image, join_columns
from hpe_datasets.arrays import Array
from hpe_datasets.errors import Skip


def text_array(strings: Sequence[str]) -> Array:
    return np.array(strings, dtype=object)


@dataclass
class Shard:
    """`images` holds a file's bytes, or grey or BGR pixels that the runner will encode; empty bytes for none.

    `heads.image` is a row of this shard's images, and never decreases.
    """

    columns: dict[str, Array] = field(default_factory=dict)
    images: list[bytes | Array] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)

    @property
    def heads(self) -> HeadColumns:
        return HeadColumns(self.columns)

    @property
    def image_columns(self) -> ImageColumns:
        return ImageColumns(self.columns)

    @property
    def thermal(self) -> ThermalColumns:
        return ThermalColumns(self.columns)

    @property
    def image_count(self) -> int:
        return len(self.columns.get(ImageColumns.id.name, ()))

    @property
    def head_count(self) -> int:
        return len(self.columns.get(HeadColumns.id.name, ()))

    def take(self, image_rows: Array, head_rows: Array, head_image: Array) -> Shard:
        """These images and heads, in this order; `head_image` is each head's row among the images taken."""
        columns = {
            name: column[image_rows if is_per_image(name) else head_rows]
            for name, column in self.columns.items()
        }
        images = [self.images[row] for row in image_rows]
        return Shard(columns | {HeadColumns.image.name: head_image}, images, list(self.skipped))

    def without(self, reasons: dict[int, tuple[str, str]]) -> Shard:
        """Leave out heads, given as row: (reason, detail). An image goes with its last head."""
        if not reasons:
            return self
        head_image = self.heads.image
        kept = np.setdiff1d(np.arange(self.head_count), list(reasons))
        image_rows, new_head_image = np.unique(head_image[kept], return_inverse=True)
        result = self.take(image_rows, kept, new_head_image)
        # The last head of a lost image counts that image too, and a lone head goes under the image's id.
        remaining = np.bincount(head_image, minlength=self.image_count)
        lone = remaining == 1
        for row, (reason, detail) in sorted(reasons.items()):
            image = head_image[row]
            remaining[image] -= 1
            name = self.image_columns.id[image] if lone[image] else self.heads.id[row]
            result.skipped.append(Skip(name, reason, detail, images=int(remaining[image] == 0)))
        return result

    @classmethod
    def join(cls, parts: Sequence[Shard]) -> Shard:
        """Parts end to end. A column that some of them lack is unknown there."""
        skipped = [skip for part in parts for skip in part.skipped]
        parts = [part for part in parts if part.image_count]
        if len(parts) < 2:
            return cls(parts[0].columns, parts[0].images, skipped) if parts else cls(skipped=skipped)
        head_counts, image_counts = [part.head_count for part in parts], [part.image_count for part in parts]
        columns = join_columns([part.columns for part in parts], head_counts, image_counts)
        whole = cls(columns, [image for part in parts for image in part.images], skipped)
        whole.heads.image += np.repeat(np.cumsum([0, *image_counts[:-1]]), head_counts)
        return whole
