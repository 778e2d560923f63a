"""WebDataset tars: for each image, its file and a JSON file of its heads."""

import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hpe_convert.jobs.export.base import Batch, Exporter, image_suffix, to_json
from hpe_convert.store.format import CONVENTIONS


def image_documents(batch: Batch, heads: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    images = zip(
        batch.shard.columns["images/id"], batch.sizes_wh.tolist(), batch.by_image(heads), strict=True
    )
    return ({"id": name, "size_wh": size_wh, "heads": own} for name, size_wh, own in images)


def _member(name: str, data: bytes) -> tuple[bytes, bytes, bytes]:
    """A member's header, data and padding. `TarFile` would copy each image twice."""
    header = tarfile.TarInfo(name)
    header.size = len(data)
    return header.tobuf(encoding="utf-8"), data, bytes(-len(data) % tarfile.BLOCKSIZE)


class WebDataset(Exporter):
    def write(self, batch: Batch) -> Path:
        path = self.draft(batch, b"")
        with path.open("wb", buffering=1 << 20) as stream:
            documents = image_documents(batch, batch.records({}))
            for name, data, document in zip(batch.names, batch.images, documents, strict=True):
                if self.images:
                    stream.writelines(_member(name + image_suffix(data), data))
                stream.writelines(_member(f"{name}.json", to_json(document)))
            stream.write(bytes(2 * tarfile.BLOCKSIZE))
        return path

    def finish(self, part: str, results: Sequence[Path]) -> None:
        for number, path in enumerate(results):
            path.rename(self.stage / f"{part or 'shard'}-{number:06d}.tar")

    def describe(self, parts: Sequence[str]) -> dict[str, Any]:
        return {"conventions": CONVENTIONS}
