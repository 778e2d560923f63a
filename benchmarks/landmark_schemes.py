"""The pose error of each landmark scheme, with AFLW2000's points reduced to it.

Usage: python benchmarks/landmark_schemes.py AFLW2000_FOLDER
"""

import sys

import numpy as np

import dl3dmm
from hpe_datasets.io.files import FileTree
from hpe_datasets.io.matfile import read_mat
from hpe_datasets.readers import pose_para
from hpe_datasets.readers.landmarks.schemes import load_schemes

SCHEMES = ("ibug68", "ibug49", "sftl54", "sftl48", "cofw29", "aflw19", "five", "menpo39")
PROFILE_YAW_DEG = 45


def reduced(points, scheme):
    """Our points (H, POINT_COUNT, 2) without those that the scheme lacks."""
    kept = np.full_like(points, np.nan)
    kept[:, list(scheme.slots.values())] = points[:, list(scheme.slots.values())]
    return kept


def report(name, points, truth):
    fit = dl3dmm.fit_landmarks(dl3dmm.builtin_head(), points)
    kept = np.delete(np.arange(len(points)), list(dl3dmm.judge_landmarks(points, fit=fit).faults))
    cosine = (np.einsum("hij,hij->h", fit.rotation[kept], truth[kept]) - 1) / 2
    median, worst = np.percentile(np.degrees(np.arccos(cosine.clip(-1, 1))), [50, 95])
    print(f"| {name} | {len(kept):,} of {len(points):,} | {median:.1f} | {worst:.1f} |")


def main(folder):
    tree = FileTree(folder)
    files = [pair.label for pair in pose_para.find_pairs(tree) if pair.label]
    labels = [read_mat(tree.read(file), (b"Pose_Para", b"pt3d_68", b"pt2d"), file.name) for file in files]
    poses = pose_para.decode_poses([label[b"Pose_Para"] for label in labels], np.zeros(len(labels)))
    points = dl3dmm.with_places(np.array([label[b"pt3d_68"][:2].T for label in labels]))
    print("| Points | Faces kept | Median, degrees | 95% within |\n|---|---|---|---|")
    for name in SCHEMES:
        (scheme,) = load_schemes(name)
        # A profile's map lists the right side, which a negative yaw shows.
        rows = poses.euler_deg[:, 0] < -PROFILE_YAW_DEG if scheme.clockwise else slice(None)
        report(f"`{name}`", reduced(points[rows], scheme), poses.rotation[rows])

    # AFLW's own points are independent of any model, and lack those that the annotators could not see.
    manual = np.array([label[b"pt2d"][:2, :21].T for label in labels])
    placed = load_schemes("aflw21")[0].place(np.where(manual[..., :1] > 0, manual, np.nan))
    report("AFLW's own `aflw21`", placed, poses.rotation)
    five = reduced(placed, load_schemes("five")[0])
    whole = np.isfinite(five[..., 0]).sum(axis=1) == 5
    report("`five` of AFLW's own, where all show", five[whole], poses.rotation[whole])


if __name__ == "__main__":
    main(sys.argv[1])
