"""300W-LP: `<subset>[_Flip]/<face>_<k>.jpg` beside its .mat. Copy 0 is the photograph; the others are rotated."""

from collections.abc import Sequence

import numpy as np

from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample, Skip
from hpe_datasets.io.files import File, FileTree
from hpe_datasets.io.matfile import read_mat
from hpe_datasets.landmarks import LANDMARK_COUNT, MIRROR_ORDER, NOSE_TIP
from hpe_datasets.readers import pose_para
from hpe_datasets.records import Heads, Item, Listing, Reader, read_each

_POINTS_ENDING = "_pts"


def source_face(sample_id: str) -> str:
    """The face that a sample was made from, which its rotated and flipped copies share."""
    name = sample_id.rpartition("/")[2]
    return name.rpartition("_")[0] or name


class W300Lp(Reader):
    name = "300w-lp"
    expects = (
        "folders such as AFW and AFW_Flip, with NAME.jpg beside NAME.mat with Pose_Para and 68 points in pt2d"
    )
    takes = frozenset({"protocol", "convention"})
    exif = "stored"  # The release has no tags, so one that was added since must not move its pixels.
    credit = f"{pose_para.CREDIT}. Photographs and landmarks: AFW, HELEN, IBUG and LFPW through 300-W, Sagonas et al."
    terms = "The release names no licence. 300-W is for non-commercial research; do not redistribute."

    @classmethod
    def recognises(cls, tree: FileTree) -> bool:
        return any(b"pt3d_68" not in variables for variables in pose_para.probe(tree))

    def list_items(self) -> Listing:
        pairs, points = [], {}
        for pair in pose_para.find_pairs(self.tree):
            if pair.label and not pair.image and pair.stem.lower().endswith(_POINTS_ENDING):
                points[self._subset_and_name(pair.stem[: -len(_POINTS_ENDING)]).lower()] = pair.label
            else:
                pairs.append(pair)
        # Flipped copies have the names of the others, so an id needs its folder even if that is the source itself.
        listing = pose_para.list_pairs(pairs, self._subset_and_name)
        for row, item in enumerate(listing.items):
            key = self._subset_and_name(item.label.name[: -len(".mat")]).lower()
            listing.items[row] = Item(item.id, item.path, item.image, (item.label, points.get(key)))
        return listing

    def _subset_and_name(self, stem: str) -> str:
        folder, _, name = stem.rpartition("/")
        return f"{self.tree.folder_name(folder)}/{name}"

    def read_heads(self, items: Sequence[Item], sizes_wh: Array) -> tuple[Heads, list[Skip]]:
        sizes = {item.id: size_wh for item, size_wh in zip(items, sizes_wh, strict=True)}
        rows, labels, skipped = read_each(items, lambda item: self._read_label(item, sizes[item.id]))
        pose, points, boxes = ([label[field] for label in labels] for field in range(3))
        poses = pose_para.decode_poses(pose, sizes_wh[rows, 1])
        landmarks = np.reshape(points, (-1, LANDMARK_COUNT, 2)) - 1
        # Flipped copies mirror the points but keep their numbers, which runs the face the wrong way round.
        flipped = np.array(
            [self.tree.folder_name(items[row].label[0].folder).lower().endswith("_flip") for row in rows],
            bool,
        )
        landmarks[flipped] = landmarks[flipped][:, MIRROR_ORDER]
        return Heads(
            item=rows,
            group=[source_face(items[row].id) for row in rows],
            rotation=poses.rotation,
            nose_xy=poses.nose_xy,
            edge_px=poses.edge_px,
            euler_deg=poses.euler_deg,
            box_xyxy=pose_para.clip_boxes(boxes, sizes_wh[rows]) if self.options.protocol else None,
            extra={"landmarks": landmarks},
        ), skipped

    def _read_label(self, item: Item, size_wh: Array) -> tuple[Floats, Floats, Floats]:
        file, points_file = item.label
        # `pt2d` is the photograph's, and stays put when the face is rotated.
        pt2d_fits = file.name[-6:-4] == "_0" and not points_file
        names = (b"Pose_Para", b"pt2d") if pt2d_fits or self.options.protocol else (b"Pose_Para",)
        variables = read_mat(self.tree.read(file), names, file.name)
        pose = pose_para.pose_of(variables, file, self.options.protocol)
        box = pose_para.fsanet_box(variables.get(b"pt2d"), file) if self.options.protocol else pose[:0]
        if points_file:
            points = self._read_points(points_file)
        else:
            points = (
                variables[b"pt2d"].T
                if pt2d_fits and pose_para.has_68_points(variables)
                else pose_para.NO_POINTS
            )
        pose_para.check_size(pose, points[NOSE_TIP] - 1, size_wh, item.path)
        return pose, points, box

    def _read_points(self, file: File) -> Floats:
        points = read_mat(self.tree.read(file), (b"pts_2d",), file.name).get(b"pts_2d")
        if points is None or points.shape != (LANDMARK_COUNT, 2):
            raise BadSample("incomplete_label", f"{file.name}: no pts_2d of 68 x 2 numbers")
        return points
