"""WebDataset tars: for each image, its file and a JSON file of its heads."""

import tarfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hpe_convert.jobs.export.base import Batch, Exporter, Part, image_suffix, rows_of, to_json
from hpe_convert.runtime.stage import Stage
from hpe_convert.store.format import CONVENTIONS
from hpe_datasets.arrays import Array

_BLANK = tarfile.TarInfo("").tobuf()
_REST_SUM = sum(b" " * 8 + _BLANK[156:])  # The checksum's own field counts as spaces.


def image_documents(batch: Batch, meaning: Mapping[str, str], **extra: Array) -> Iterator[dict[str, Any]]:
    """Each image with its heads' labels and these further columns, for `to_json`."""
    heads = batch.heads
    columns = {
        "id": heads.id,
        "group": heads.group,
        "source": heads.source,
        "ignore": heads.ignore,
        "note": heads.note,
        "cube": heads.cube,
        "box_xyxy": heads.box_xyxy,
        "rotation": heads.rotation,
        "yaw_pitch_roll_deg": batch.standard_deg,
        "nose_xy": batch.pose.nose_xy,
        "edge_px": batch.pose.edge_px,
        "landmarks": heads.landmarks,
        "source_box_xyxy": heads.source_box_xyxy,
        "rotation_camera": heads.rotation_camera,
    }
    rows = rows_of({name: column for name, column in columns.items() if column is not None} | extra)
    images = zip(batch.shard.image_columns.id, batch.sizes_wh.tolist(), batch.by_image(rows), strict=True)
    return ({"id": name, "size_wh": size_wh, **meaning, "heads": own} for name, size_wh, own in images)


def _member(name: str, data: bytes) -> tuple[bytes, bytes, bytes]:
    """A member's header, data and padding. `TarFile` would copy each image twice."""
    return _header(name, len(data)), data, bytes(-len(data) % tarfile.BLOCKSIZE)


def _header(name: str, size: int) -> bytes:
    """A plain name and the size go into a ready header: with `tobuf`, an export takes 65% more CPU time."""
    if len(name) > tarfile.LENGTH_NAME or not name.isascii():
        member = tarfile.TarInfo(name)
        member.size = size
        return member.tobuf(encoding="utf-8")
    start = b"%s%s%011o%s" % (name.encode().ljust(100, b"\0"), _BLANK[100:124], size, _BLANK[135:148])
    return b"%s%06o\0 %s" % (start, sum(start) + _REST_SUM, _BLANK[156:])


class WebDataset(Exporter):
    whole_images = True

    def write(self, batch: Batch) -> None:
        pieces: list[bytes] = []
        documents = image_documents(batch, self.meaning())
        for name, data, document in zip(batch.names, self.pictures(batch), documents, strict=True):
            if self.images:
                pieces += _member(name + image_suffix(data), data)
            pieces += _member(f"{name}.json", to_json(document))
        batch.stage.write(
            f"{batch.part or 'shard'}-{batch.number:06d}.tar", *pieces, bytes(2 * tarfile.BLOCKSIZE)
        )

    def describe(self, parts: Sequence[Part], stage: Stage) -> dict[str, Any]:
        return {"conventions": CONVENTIONS}
