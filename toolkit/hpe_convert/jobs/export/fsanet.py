"""FSA-Net's npz: a small BGR crop of each face, and its standard angles."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpe_convert.boxes import box_centre, box_side, face_box
from hpe_convert.jobs.export.base import Batch, Exporter, append_drafts
from hpe_convert.pixels import MAX_JPEG_SHRINK, decode_jpeg, from_shrunk, is_jpeg, shrink_factors, to_bgr8
from hpe_convert.transforms import crop_affine
from hpe_datasets.arrays import Array
from hpe_datasets.io.images import check_image, decode_image
from hpe_datasets.readers.fsanet import FACE_SHARE

_Result = tuple[Path, dict[str, Array]]


def _decode(data: bytes, name: str, shrink: int) -> tuple[Array, int]:
    """BGR pixels, and how many times smaller they are: a JPEG is decoded `shrink` times smaller."""
    if shrink > 1 and is_jpeg(data):
        check_image(data, name)
        return decode_jpeg(data, shrink, name), shrink
    return to_bgr8(decode_image(data, name)), 1


class FsaNet(Exporter):
    suffix = ".npz"
    holds_images = True
    keeps_ignored = False

    def write(self, batch: Batch) -> _Result:
        import cv2

        from hpe_convert.drawing import draw

        face = face_box(*batch.pose)
        affines = crop_affine(box_centre(face), box_side(face) / FACE_SHARE, self.size)
        shrinks = shrink_factors(affines).clip(1, MAX_JPEG_SHRINK).tolist()
        windows = batch.heads("box_xyxy").astype(int).clip(0)
        published = (
            self.store.manifest["protocol"] == "fsanet" and self.store.manifest["source"]["format"] != "biwi"
        )
        crops = np.empty((len(face), self.size, self.size, 3), np.uint8)
        ids = batch.shard.columns["images/id"]
        for name, data, rows in zip(ids, batch.images, batch.by_image(range(len(face))), strict=True):
            canvas, shrink = _decode(data, name, 1 if published else min(shrinks[row] for row in rows))
            for row in rows:
                left, top, right, bottom = windows[row]
                window = canvas[top : bottom + 1, left : right + 1]
                if published and window.size:  # FSA-Net's own crop, stretched as it does.
                    crops[row] = cv2.resize(window, (self.size, self.size))
                else:
                    crops[row] = draw.warp_view(canvas, from_shrunk(affines[row], shrink), self.size)
        labels = {"pose": batch.standard_deg, "head_id": batch.heads("id"), "group": batch.heads("group")}
        return self.draft(batch, crops.data), labels

    def finish(self, part: str, results: Sequence[_Result]) -> None:
        labels = {name: np.concatenate([own[name] for _, own in results]) for name in results[0][1]}
        shape = (len(labels["pose"]), self.size, self.size, 3)
        with zipfile.ZipFile(self.label_path(part), "w") as archive:
            with archive.open("image.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array_header_1_0(
                    stream, {"descr": "|u1", "fortran_order": False, "shape": shape}
                )
                append_drafts(stream, (draft for draft, _ in results))
            for name, values in (labels | {"img_size": np.array(self.size)}).items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                    np.save(
                        stream, values.astype(str) if values.dtype == object else values, allow_pickle=False
                    )
