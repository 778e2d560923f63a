"""Images with face landmarks and no pose, which `relabel` then fits."""

import hashlib

import numpy as np

from hpe_datasets.errors import InputError
from hpe_datasets.io.files import File, FileTree, split_suffix
from hpe_datasets.landmarks import LANDMARK_COUNT, POINT_COUNT
from hpe_datasets.readers.label_file import LoadedReader
from hpe_datasets.readers.landmarks.containers import (
    LABEL_SUFFIXES,
    MAX_LIST_BYTES,
    START_BYTES,
    may_hold_faces,
    read_faces,
)
from hpe_datasets.readers.landmarks.schemes import known_schemes
from hpe_datasets.readers.landmarks.sets import EXPECTS, list_landmarks
from hpe_datasets.records import Listing


class LandmarkImages(LoadedReader):
    name = "landmarks"
    expects = EXPECTS
    suffixes = tuple(LABEL_SUFFIXES)
    takes = frozenset({"exif", "image_root", "scheme"})
    rotation_frame = "viewing_ray"

    @classmethod
    def holds_labels(cls, tree: FileTree, file: File) -> bool:
        start = b""
        try:
            start = tree.read_start(file, min(file.size, START_BYTES))
            if not split_suffix(file.name)[1].startswith((".json", ".ndjson")):
                return may_hold_faces(start, file.name, known_schemes())
            return bool(read_faces(tree.read(file, MAX_LIST_BYTES), file.name, known_schemes()))
        except InputError:
            # A broken file of ours is still ours, so that the refusal can name its fault.
            return any(word in start for word in (b'"shapes"', b'"landmarks"', b'"keypoints"'))

    def list_items(self) -> Listing:
        options = self.options
        found = list_landmarks(
            self.tree,
            images=options.images,
            scheme=options.scheme,
            misfit=options.misfit,
            image_tree=self.image_tree if options.image_root else None,
            upright=self.labels_upright,
            as_listed=True,
        )
        self.credit, self.terms = found.credit, found.terms
        self.files = [item.image.name if item.image else "" for item in found.items]
        labels = [item.label for item in found.items]
        counts = np.array([len(label.points) for label in labels], int)
        self._starts = np.r_[0, counts.cumsum()]
        points = np.concatenate([np.empty((0, POINT_COUNT, 2)), *(label.points for label in labels)])
        self.columns = {
            "landmarks": points
            if np.isfinite(points[:, LANDMARK_COUNT:]).any()
            else points[:, :LANDMARK_COUNT],
            "group": np.array([group for label in labels for group in label.groups], object),
            "person": np.array([str(face) for count in counts for face in range(count)], object),
            "ignore": np.array([flag for label in labels for flag in label.ignore], bool),
            "image_wh": np.reshape([label.size_wh or (0, 0) for label in labels], (-1, 2)).repeat(
                counts, axis=0
            ),
        }
        items = [item._replace(label=number) for number, item in enumerate(found.items)]
        state = points.tobytes() + repr([label[1:] for label in labels]).encode()
        return Listing(items, found.skipped, hashlib.sha256(state).hexdigest())
