"""Thermal ground truth: a JSON file per frame, and a PNG mask per canthus region."""

import posixpath
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpe_convert.jobs.export.base import Batch, Exporter, to_json, write_files
from hpe_convert.jobs.export.masks import mask_png
from hpe_convert.jobs.export.webdataset import image_documents
from hpe_convert.store.format import CONVENTIONS

FORMAT_VERSION = 1
_SIDES = ("right", "left")
_COLUMNS = ("landmarks_fit", "nme", "camera", "coefficients")


class Thermal(Exporter):
    def write(self, batch: Batch) -> None:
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
                        masks[name] = mask_png(hull.astype(float), size_wh)
                    regions.append({"k": ring, "hull": hull, "mask": name})
                head["canthi"][side_name] = {
                    "xy": columns["thermal/canthus"][row, side].copy(),
                    "visible": bool(columns["thermal/canthus_visible"][row, side]),
                    "regions": regions,
                }
        write_files(self.stage, list(masks), masks.values())
        folder = folders["images"] if self.images else ""
        documents = (
            to_json({"format_version": FORMAT_VERSION, "image": folder + file} | document)
            for file, document in zip(files, image_documents(batch, heads), strict=True)
        )
        write_files(self.stage / folders["annotations"], [f"{name}.json" for name in batch.names], documents)

    def describe(self, parts: Sequence[str]) -> dict[str, Any]:
        return {"conventions": CONVENTIONS, "thermal": self.store.manifest.get("thermal")}
