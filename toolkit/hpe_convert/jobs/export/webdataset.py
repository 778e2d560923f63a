"""WebDataset tars: for each image, its file and a JSON file of its heads."""

import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hpe_convert.jobs.export.base import Batch, Exporter, image_suffix, to_json
from hpe_convert.store.format import CONVENTIONS

_BLANK = tarfile.TarInfo("").tobuf()
_REST_SUM = sum(b" " * 8 + _BLANK[156:])  # The checksum's own field counts as spaces.


def image_documents(batch: Batch, heads: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    images = zip(
        batch.shard.columns["images/id"], batch.sizes_wh.tolist(), batch.by_image(heads), strict=True
    )
    return ({"id": name, "size_wh": size_wh, "heads": own} for name, size_wh, own in images)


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
