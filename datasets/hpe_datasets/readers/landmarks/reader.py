"""Images with face landmarks and no pose, which `relabel` then fits."""

import hashlib

import numpy as np

from hpe_datasets.errors import BadSample
from hpe_datasets.io.files import File, FileTree
from hpe_datasets.readers.label_file import LoadedReader
from hpe_datasets.readers.landmarks.files import LANDMARK_SUFFIXES, is_name_map, json_landmarks, label_json
from hpe_datasets.readers.landmarks.sets import EXPECTS, MAX_LIST_BYTES, list_landmarks
from hpe_datasets.records import Listing


class LandmarkImages(LoadedReader):
    name = "landmarks"
    expects = EXPECTS
    suffixes = tuple(LANDMARK_SUFFIXES)
    takes = frozenset({"exif"})
    rotation_frame = "viewing_ray"

    @classmethod
    def holds_labels(cls, tree: FileTree, file: File) -> bool:
        if not file.name.lower().endswith(".json"):
            return True
        try:
            content = label_json(tree.read(file, MAX_LIST_BYTES), file.name)
            return is_name_map(content) or len(json_landmarks(content, file.name)) > 0
        except BadSample:
            return False

    def list_items(self) -> Listing:
        found = list_landmarks(self.tree, images=self.options.images)
        self.credit, self.terms = found.credit, found.terms
        self.files = [item.image.name if item.image else "" for item in found.items]
        self._starts = np.arange(len(found.items) + 1)
        self.columns = {
            "landmarks": np.array([item.label.landmarks for item in found.items]),
            "group": np.array([item.label.group for item in found.items], object),
        }
        items = [item._replace(label=number) for number, item in enumerate(found.items)]
        return Listing(items, found.skipped, hashlib.sha256(self.columns["landmarks"].tobytes()).hexdigest())
