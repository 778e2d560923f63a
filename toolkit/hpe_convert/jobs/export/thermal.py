"""Thermal ground truth: a JSON file per frame, and a PNG mask per canthus region."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpe_convert.errors import InputError
from hpe_convert.jobs.export.base import Batch, Exporter, Part, to_json
from hpe_convert.jobs.export.masks import mask_png
from hpe_convert.jobs.export.webdataset import image_documents
from hpe_convert.runtime.stage import Stage
from hpe_convert.store.format import CONVENTIONS

FORMAT_VERSION = 1
_SIDES = ("right", "left")


class Thermal(Exporter):
    def check(self) -> None:
        if not self.store.thermal:
            raise InputError(
                f"{self.store.path} has no thermal ground truth. `hpe-convert thermal` makes a store that has."
            )

    def write(self, batch: Batch) -> None:
        truth, folder = batch.shard.thermal, batch.folder("images") if self.images else ""
        documents = image_documents(
            batch,
            self.meaning(),
            landmarks_fit=truth.landmarks_fit,
            nme=truth.nme,
            camera=truth.camera,
            coefficients=truth.coefficients,
        )
        files, rows = self.write_images(batch, folder), batch.by_image(range(batch.shard.head_count))
        for name, file, document, own in zip(batch.names, files, documents, rows, strict=True):
            for number, (row, head) in enumerate(zip(own, document["heads"], strict=True)):
                head["canthi"] = _canthi(
                    batch, row, f"{batch.folder('masks')}{name}.{number}", document["size_wh"]
                )
            start = {"format_version": FORMAT_VERSION, "image": folder + file}
            batch.stage.write(f"{batch.folder('annotations')}{name}.json", to_json(start | document))

    def describe(self, parts: Sequence[Part], stage: Stage) -> dict[str, Any]:
        return {"conventions": CONVENTIONS, "thermal": self.store.manifest.job_entries.get("thermal")}


def _canthi(batch: Batch, row: int, mask_stem: str, size_wh: Sequence[int]) -> dict[str, Any]:
    """Write a head's masks, if its frame's size is known, and describe its canthi."""
    truth, canthi = batch.shard.thermal, {}
    for side, title in enumerate(_SIDES):
        regions, covered = [], bool(truth.behind_glasses[row, side])
        for ring, padded in enumerate(truth.hull[row, side], 1):
            hull, mask = padded[np.isfinite(padded).all(axis=1)], None
            if all(size_wh) and not covered:
                mask = f"{mask_stem}.{title}.k{ring}.png"
                batch.stage.write(mask, mask_png(hull.astype(float), size_wh))
            regions.append({"k": ring, "hull": hull, "mask": mask})
        canthi[title] = {
            "xy": truth.canthus[row, side].copy(),
            "visible": bool(truth.canthus_visible[row, side]) and not covered,
            "covered": covered,
            "regions": regions,
        }
    return canthi
