"""Where a sequence keeps the JSON file of each frame: unpacked, or still in its tar."""

import re
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample, raise_if_passing
from hpe_datasets.io.files import MAX_LABEL_BYTES, File, FileTree


class LabelKind(NamedTuple):
    folder: str  # Also the name of the tar.
    prefix: str

    def file_name(self, frame: int) -> str:
        return f"{self.prefix}{frame:08d}.json"


FACES = LabelKind("hdFace3d", "faceRecon3D_hd")
BODIES = LabelKind("hdPose3d_stage1_coco19", "body3DScene_")

_ROW = np.dtype([(name, np.int64) for name in ("frame", "place", "offset", "size", "stamp")])


@dataclass(frozen=True)
class LabelFiles:
    """One kind of label file of a sequence, found by frame number and never by position in a listing.

    A row is 40 bytes, so that the index of a whole dataset stays small. Its `place` is the tar or the
    folder that holds the file.
    """

    kind: LabelKind
    sequence: Path
    places: tuple[str, ...]
    rows: Array
    tar_damage: str = ""

    @property
    def frames(self) -> Array:
        """The frames that have a file, ascending."""
        return self.rows["frame"]

    def only(self, frames: Array) -> LabelFiles:
        """The index of just these frames."""
        return replace(self, rows=self.rows[np.isin(self.frames, frames)])

    def read(self, frame: int) -> bytes:
        """The bytes of a frame's file. Raises `BadSample`."""
        at, name = self.frames.searchsorted(frame), self.kind.file_name(frame)
        if at == len(self.rows) or self.frames[at] != frame:
            if self.tar_damage:
                raise BadSample("truncated_tar", f"{name} is lost: {self.tar_damage}")
            raise BadSample("missing_json", f"there is no {name}")
        _, place, offset, size, _ = self.rows[at].item()
        if size > MAX_LABEL_BYTES:
            raise BadSample("too_large", f"{name}: {size:,} bytes; the limit is {MAX_LABEL_BYTES:,}")
        if size == 0:
            return b""
        # Only a member of a tar starts past byte 0.
        path = f"{self.sequence}/{self.places[place]}" + ("" if offset else f"/{name}")
        try:
            with open(path, "rb") as stream:
                stream.seek(offset)
                return stream.read(size)
        except OSError as error:
            error.filename = path
            raise


def index_labels(sequence: Path, kind: LabelKind) -> LabelFiles:
    """Find every file of one kind, at any depth. An unpacked file wins over its copy in the tar."""
    pattern = re.compile(rf"(?:^|/){kind.prefix}([0-9]{{8}})\.json$")
    tar, folder = sequence / f"{kind.folder}.tar", sequence / kind.folder
    places = {tar.name: 0}
    found = []
    if folder.is_dir():
        for file in FileTree(folder).files:
            if match := pattern.search(file.name):
                place = places.setdefault(f"{kind.folder}/{file.folder}", len(places))
                found.append((int(match[1]), place, 0, file.size, file.stamp))
    damage = ""
    if tar.is_file():
        members, damage = _list_tar(tar, pattern)
        found += members
    rows = np.array(found, _ROW)
    rows = rows[np.unique(rows["frame"], return_index=True)[1]]
    return LabelFiles(kind, sequence, tuple(places), rows, damage)


def _list_tar(path: Path, pattern: re.Pattern[str]) -> tuple[list[tuple[int, int, int, int, int]], str]:
    """The rows of the whole members, and what is wrong with the archive, if anything."""
    file = File.from_stat(path.name, path.stat())
    rows, whole = [], False
    try:
        with path.open("rb") as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            for member in archive:
                match = pattern.search(member.name)
                if match and member.isfile() and member.offset_data + member.size <= file.size:
                    rows.append((int(match[1]), 0, member.offset_data, member.size, file.stamp))
            # tarfile ends without complaint at a cut header. A whole archive has a block of zeros here.
            stream.seek(archive.offset)
            whole = stream.read(tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE)
    except (tarfile.TarError, OSError) as error:
        raise_if_passing(error)
    damage = f"{path.name} is cut short or damaged after {len(rows)} files; delete it and download it again"
    return rows, "" if whole else damage
