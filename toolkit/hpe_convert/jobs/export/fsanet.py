"""FSA-Net's npz: a small BGR crop of each face, and its standard angles."""

import zipfile

import numpy as np

from hpe_convert.boxes import box_centre, box_side, face_box
from hpe_convert.jobs.export.base import Batch, Exporter, Part
from hpe_convert.jobs.export.options import USUAL_SIZE_PX
from hpe_convert.pixels import (
    MAX_JPEG_SHRINK,
    decode_jpeg,
    from_shrunk,
    is_jpeg,
    shrink_factors,
    stretch_box,
    to_bgr8,
)
from hpe_convert.store.schema import join_columns
from hpe_convert.transforms import crop_affine
from hpe_datasets.io.images import decode_image
from hpe_datasets.readers.fsanet import FACE_SHARE


class FsaNet(Exporter):
    suffix = ".npz"
    takes = ("size",)
    holds_images = True
    keeps_ignored = False
    convention_name = "fsanet"

    @property
    def size_px(self) -> int:
        return self.options.size or USUAL_SIZE_PX

    def write(self, batch: Batch) -> None:
        from hpe_convert.drawing.draw import warp_view

        face, size, manifest = face_box(*batch.pose), self.size_px, self.store.manifest
        affines = crop_affine(box_centre(face), box_side(face) / FACE_SHARE, size)
        shrinks = shrink_factors(affines).clip(1, MAX_JPEG_SHRINK).tolist()
        published = manifest.protocol == "fsanet" and (
            manifest.source.format != "biwi" or "boxes" in manifest.options
        )
        crops = np.empty((len(face), size, size, 3), np.uint8)
        ids = batch.shard.image_columns.id
        for name, data, rows in zip(ids, batch.images, batch.by_image(range(len(face))), strict=True):
            shrink = min(shrinks[row] for row in rows) if is_jpeg(data) and not published else 1
            canvas = decode_jpeg(data, shrink, name) if shrink > 1 else to_bgr8(decode_image(data, name))
            for row in rows:
                own = stretch_box(canvas, batch.heads.box_xyxy[row], size) if published else None
                crops[row] = (
                    warp_view(canvas, from_shrunk(affines[row], shrink), size) if own is None else own
                )
        batch.draft("crops", crops.ravel().data)
        batch.draft_columns({"pose": batch.standard_deg} | batch.identity())

    def finish(self, part: Part) -> None:
        batches = list(part.columns())
        labels = join_columns(batches, [len(own["pose"]) for own in batches])
        header = {
            "descr": "|u1",
            "fortran_order": False,
            "shape": (part.head_count, self.size_px, self.size_px, 3),
        }
        with zipfile.ZipFile(part.label_path, "w") as archive:
            with archive.open("image.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array_header_1_0(stream, header)
                part.join("crops", stream)
            for name, values in (labels | {"img_size": self.size_px} | self.meaning()).items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                    np.save(stream, values, allow_pickle=False)
