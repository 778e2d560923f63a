"""Thermal ground truth: a JSON file per frame, and a PNG mask per canthus region."""

import posixpath
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpe_convert.jobs.export.base import Batch, Exporter, to_json, write_files
from hpe_convert.jobs.export.webdataset import image_documents
from hpe_convert.store.format import CONVENTIONS
from hpe_datasets.arrays import Array, Floats

FORMAT_VERSION = 1
_SIDES = ("right", "left")
_COLUMNS = ("landmarks_fit", "nme", "camera", "coefficients")


def region_mask(hull_xy: Floats, size_wh: Sequence[int]) -> Array:
    """255 where a pixel's centre is in a convex polygon (P, 2). One too small for that gets its nearest pixel."""
    mask = np.zeros(size_wh[::-1], np.uint8)
    if not len(hull_xy):
        return mask
    (left, top), (right, bottom) = (
        np.ceil([hull_xy.min(axis=0), hull_xy.max(axis=0) + 1e-6]).clip(0, size_wh).astype(int)
    )
    y, x = np.ogrid[top:bottom, left:right]
    corner_x, corner_y = hull_xy.T[:, :, None, None]
    along_x, along_y = (np.roll(hull_xy, -1, axis=0) - hull_xy).T[:, :, None, None]
    side = along_x * (y - corner_y) - along_y * (x - corner_x)
    inside = (side >= 0).all(axis=0) | (side <= 0).all(axis=0)
    mask[top:bottom, left:right] = inside * 255
    column, row = hull_xy.mean(axis=0).round().astype(int)
    if not inside.any() and 0 <= column < size_wh[0] and 0 <= row < size_wh[1]:
        mask[row, column] = 255
    return mask


class Thermal(Exporter):
    def write(self, batch: Batch) -> None:
        import cv2

        columns = batch.shard.columns
        heads = batch.records({name: columns[f"thermal/{name}"] for name in _COLUMNS})
        folders = {kind: posixpath.join(kind, batch.part, "") for kind in ("images", "masks", "annotations")}
        files = self.write_images(batch, folders["images"])
        firsts = np.searchsorted(batch.heads("image"), batch.heads("image"))
        masks = {}
        for row, (head, image) in enumerate(zip(heads, batch.heads("image"), strict=True)):
            size_wh, head["canthi"] = batch.sizes_wh[image].tolist(), {}
            for side, side_name in enumerate(_SIDES):
                regions = []
                for ring, padded in enumerate(columns["thermal/hull"][row, side], 1):
                    hull, name = padded[np.isfinite(padded).all(axis=1)], None
                    if all(size_wh):
                        name = f"{folders['masks']}{batch.names[image]}.{row - firsts[row]}.{side_name}.k{ring}.png"
                        mask = region_mask(hull.astype(float), size_wh)
                        masks[name] = cv2.imencode(".png", mask, [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()
                    regions.append({"k": ring, "hull": hull, "mask": name})
                head["canthi"][side_name] = {
                    "xy": columns["thermal/canthus"][row, side].copy(),
                    "visible": bool(columns["thermal/canthus_visible"][row, side]),
                    "regions": regions,
                }
        write_files(self.stage, list(masks), masks.values())
        documents = (
            to_json(
                {"format_version": FORMAT_VERSION, "image": folders["images"] * self.images + file} | document
            )
            for file, document in zip(files, image_documents(batch, heads), strict=True)
        )
        write_files(self.stage / folders["annotations"], [f"{name}.json" for name in batch.names], documents)

    def describe(self, parts: Sequence[str]) -> dict[str, Any]:
        return {"conventions": CONVENTIONS, "thermal": self.store.manifest.get("thermal")}
