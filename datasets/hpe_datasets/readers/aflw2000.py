"""AFLW2000-3D: `imageNNNNN.jpg` beside `imageNNNNN.mat`."""

from collections.abc import Sequence

import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample, Skip
from hpe_datasets.io.files import FileTree
from hpe_datasets.io.matfile import read_mat
from hpe_datasets.landmarks import LANDMARK_COUNT, NOSE_TIP
from hpe_datasets.readers import pose_para
from hpe_datasets.records import Heads, Item, Listing, Reader, read_each

# AFLW's 21 points and their iBUG slots. Its eye centres, ear lobes and mouth centre have none.
AFLW_TO_IBUG = {0: 17, 1: 19, 2: 21, 3: 22, 4: 24, 5: 26, 6: 36, 8: 39, 9: 42, 11: 45}
AFLW_TO_IBUG |= {13: 31, 14: 30, 15: 35, 17: 48, 19: 54, 20: 8}
AFLW_COUNT = 21
_NO_MANUAL_POINTS = np.full((2, AFLW_COUNT), np.nan)


class Aflw2000(Reader):
    name = "aflw2000"
    expects = "imageNNNNN.jpg beside imageNNNNN.mat with Pose_Para and pt3d_68"
    takes = frozenset({"protocol", "convention"})
    exif = "stored"  # The release has no tags, so one that was added since must not move its pixels.
    credit = f"{pose_para.CREDIT}. Photographs and manual points: AFLW, Koestinger, Wohlhart, Roth and Bischof, 2011."
    terms = "The release names no licence. AFLW is for non-commercial research; do not redistribute."

    @classmethod
    def recognises(cls, tree: FileTree) -> bool:
        return any(b"pt3d_68" in variables for variables in pose_para.probe(tree))

    def list_items(self) -> Listing:
        return pose_para.list_pairs(pose_para.find_pairs(self.tree))

    def read_heads(self, items: Sequence[Item], sizes_wh: Array) -> tuple[Heads, list[Skip]]:
        sizes = {item.id: size_wh for item, size_wh in zip(items, sizes_wh, strict=True)}
        rows, labels, skipped = read_each(items, lambda item: self._read_label(item, sizes[item.id]))
        pose, fitted, aflw, boxes = ([label[field] for label in labels] for field in range(4))
        poses = pose_para.decode_poses(pose, sizes_wh[rows, 1])
        landmarks = np.reshape(fitted, (-1, 2, LANDMARK_COUNT)).swapaxes(1, 2) - 1
        points = np.reshape(aflw, (-1, 2, AFLW_COUNT)).swapaxes(1, 2)[:, list(AFLW_TO_IBUG)]
        manual = np.full_like(landmarks, np.nan)
        # A missing point is (-1, 452), so only its x gives it away.
        manual[:, list(AFLW_TO_IBUG.values())] = np.where(points[..., :1] > 0, points - 1, np.nan)
        return Heads(
            item=rows,
            group=[items[row].id for row in rows],
            rotation=poses.rotation,
            nose_xy=landmarks[:, NOSE_TIP],
            edge_px=poses.edge_px,
            euler_deg=poses.euler_deg,
            box_xyxy=pose_para.clip_boxes(boxes, sizes_wh[rows]) if self.options.protocol else None,
            extra={"landmarks": landmarks, "landmarks_manual": manual},
        ), skipped

    def _read_label(self, item: Item, size_wh: Array) -> tuple[Floats, Floats, Floats, Floats]:
        file = item.label
        variables = read_mat(self.tree.read(file), (b"Pose_Para", b"pt3d_68", b"pt2d"), file.name)
        pose = pose_para.pose_of(variables, file, self.options.protocol)
        fitted, manual = variables.get(b"pt3d_68"), variables.get(b"pt2d")
        if fitted is None or fitted.shape != (3, LANDMARK_COUNT):
            raise BadSample("incomplete_label", f"{file.name}: no pt3d_68 of 3 x 68 numbers")
        pose_para.check_size(pose, fitted[:2, NOSE_TIP] - 1, size_wh, item.path)
        box = pose_para.fsanet_box(manual, file) if self.options.protocol else pose[:0]
        if manual is None or manual.shape not in (
            (2, AFLW_COUNT),
            (2, 23),
        ):  # Three files add two lip points.
            manual = _NO_MANUAL_POINTS
        return pose, fitted[:2], manual[:, :AFLW_COUNT], box
