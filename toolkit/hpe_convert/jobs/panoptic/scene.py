"""Who is where in the dome: one head for each person, from their face, their body or both.

Nothing here depends on a camera.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from dl3dmm import builtin_head, fit_similarity, mean_keypoints
from hpe_convert.boxes import BOX_CENTRE_EDGES
from hpe_convert.jobs.panoptic.fit import FITTED, INLIER_CM, FaceFits, fit_faces, lengths
from hpe_convert.jobs.panoptic.frames import People, same_frame_pairs
from hpe_convert.metrics import geodesic_deg, match_nearest, mean_known
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.landmarks import NOSE_TIP
from hpe_datasets.readers.panoptic import people as joint
from hpe_datasets.readers.panoptic.views import EDGE_CM

UP = np.array([0.0, -1.0, 0.0])
MATCH_CM = 25.0  # From a face's idea of where the head is to a body's. True pairs are within about 12.
SAME_HEAD_CM = 10.0  # Two skulls cannot be this close.
MAX_BODY_DISAGREEMENT_DEG = 25.0
MAX_TWIN_DISAGREEMENT_DEG = 15.0
MAX_JAW_ERROR_CM = 5.0
NECK_TO_HEAD_CM = 21.0
_HEAD_JOINTS = [joint.RIGHT_EYE, joint.LEFT_EYE, joint.NOSE, joint.RIGHT_EAR, joint.LEFT_EAR]


@dataclass(frozen=True)
class Scene:
    """P records: every face, then every body that has no face. Unknown values are NaN."""

    frame: Array
    person: list[str]
    lost: Array  # The reason why the record is no head of its own, and is in no image; else empty.
    lost_detail: Array
    fault: Array  # Why the head has no pose; else empty.
    centre_cm: Floats  # (P, 3)
    rotation: Floats  # (P, 3, 3) head to world
    nose_cm: Floats  # (P, 3)
    landmarks_cm: Floats  # (P, 68, 3) only those that agree with the fit
    residual_cm: Floats  # (P,)
    joints_cm: Floats  # (P, 19, 3) of the matched body


def build_scene(people: People) -> Scene:
    """Fit the built-in head to each face once, pair it with its body, and add those who have only a body."""
    fits = fit_faces(builtin_head().mean_landmarks / 10, people.landmarks_cm, people.views)
    fault = np.array(fits.fault, object)
    face_centre = _face_centres(people, fits, fault == "")
    body_centre = _body_centres(people.joints_cm)
    face_lost = _placeless(people.face_names, face_centre, "the face has no points")
    body_lost = _placeless(people.body_names, body_centre, "the body has no head or neck")

    # Of two records of one head, the better stays.
    face_rank = np.where(fault == "", fits.residual_cm, np.inf)
    for kept, twin in _twins(people.face_frame, face_centre, face_rank):
        face_lost[twin] = "duplicate", f"the same head as {people.face_names[kept]}"
        apart = geodesic_deg(fits.pose.rotation[kept], fits.pose.rotation[twin])
        if not fault[twin] and apart > MAX_TWIN_DISAGREEMENT_DEG:
            fault[kept] = f"bad_fit: {apart:.0f} degrees from face {people.face_names[twin]} of the same head"
    body_rank = np.isnan(people.joints_cm).sum(axis=(1, 2))
    for kept, twin in _twins(people.body_frame, body_centre, body_rank):
        body_lost[twin] = "duplicate", f"the same head as {people.body_names[kept]}"

    body_of = _match(people, face_centre, body_centre, fault != "")
    matched = np.flatnonzero(body_of >= 0)
    joints = np.full((len(body_of), 19, 3), np.nan)
    joints[matched] = people.joints_cm[body_of[matched]]
    doubted = np.flatnonzero((fault == "") & fits.poorly_seen)
    apart_deg = geodesic_deg(fits.pose.rotation[doubted], _body_rotations(joints[doubted]))
    for face, apart in zip(doubted, apart_deg, strict=True):
        if apart > MAX_BODY_DISAGREEMENT_DEG:
            fault[face] = f"bad_fit: seen by few cameras, and {apart:.0f} degrees from the body's head"

    sound = fault == ""
    unsound = matched[~sound[matched]]
    face_centre[unsound] = body_centre[body_of[unsound]]
    limit_cm = np.full(68, MAX_JAW_ERROR_CM)
    limit_cm[FITTED] = INLIER_CM
    agrees = sound[:, None] & (fits.error_cm < limit_cm)
    landmarks = np.where(agrees[..., None], people.landmarks_cm, np.nan)
    # Noses differ, so the person's own tip is better than the reference's wherever it was measured well.
    nose = np.where(agrees[:, NOSE_TIP, None], landmarks[:, NOSE_TIP], fits.pose.shift)

    alone = np.setdiff1d(np.arange(len(body_lost)), body_of)
    lost, lost_detail = np.concatenate([face_lost, body_lost[alone]]).T

    def padded(of_faces: Floats) -> Floats:
        return np.concatenate([of_faces, np.full((len(alone), *of_faces.shape[1:]), np.nan)])

    return Scene(
        frame=np.concatenate([people.face_frame, people.body_frame[alone]]),
        person=people.face_names + [people.body_names[body] for body in alone],
        lost=lost,
        lost_detail=lost_detail,
        fault=np.concatenate([fault, np.full(len(alone), "body_only", object)]),
        centre_cm=np.concatenate([face_centre, body_centre[alone]]),
        rotation=padded(np.where(sound[:, None, None], fits.pose.rotation, np.nan)),
        nose_cm=padded(np.where(sound[:, None], nose, np.nan)),
        landmarks_cm=padded(landmarks),
        residual_cm=padded(fits.residual_cm),
        joints_cm=np.concatenate([joints, people.joints_cm[alone]]),
    )


def _face_centres(people: People, fits: FaceFits, sound: Array) -> Floats:
    """The middle of the head behind a sound fit; for any other face, the middle of its points."""
    centre: Floats = fits.pose.shift + fits.pose.rotation @ (EDGE_CM * BOX_CENTRE_EDGES)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A face may have no points.
        centre[~sound] = np.nanmedian(people.landmarks_cm[~sound], axis=1)
    return centre


def _body_centres(joints_cm: Floats) -> Floats:
    """Between the ears and a little toward the eyes; failing that, amid the head's joints or above the neck."""
    head = joints_cm[:, _HEAD_JOINTS]
    amid = mean_known(head, axis=1)
    centre: Floats = 0.6 * head[:, 3:].mean(axis=1) + 0.4 * amid
    for fallback in (amid, joints_cm[:, joint.NECK] + NECK_TO_HEAD_CM * UP):
        centre = np.where(np.isnan(centre), fallback, centre)
    return centre


def _body_rotations(joints_cm: Floats) -> Floats:
    """The rough pose given by eyes, nose and ears; NaN unless all five are known."""
    return fit_similarity(mean_keypoints(builtin_head()) / 10, joints_cm[:, _HEAD_JOINTS]).rotation


def _placeless(names: list[str], centre_cm: Floats, without_centre: str) -> Array:
    """The reason and detail (N, 2) of each record that stands for nobody, or else empty. Those lose their centre."""
    lost = np.full((len(names), 2), "", object)
    lost[np.isnan(centre_cm[:, 0])] = "few_landmarks", without_centre
    lost[np.array(["-" in name for name in names], bool)] = "dummy_id", "the id is negative or missing"
    centre_cm[lost[:, 0] != ""] = np.nan
    return lost


def _twins(frame: Array, centre_cm: Floats, rank: Array) -> list[tuple[int, int]]:
    """Pairs (kept, twin) of records in the same place, lowest rank kept. Each twin loses its centre."""
    first, second = same_frame_pairs(frame, frame)
    order = np.argsort(np.argsort(rank, kind="stable"))
    close = (order[first] < order[second]) & (lengths(centre_cm[first] - centre_cm[second]) < SAME_HEAD_CM)
    pairs = []
    for kept, twin in sorted(zip(first[close], second[close], strict=True), key=lambda pair: order[pair[0]]):
        if np.isfinite(centre_cm[[kept, twin]]).all():
            pairs.append((kept, twin))
            centre_cm[twin] = np.nan
    return pairs


def _match(people: People, face_centre_cm: Floats, body_centre_cm: Floats, unsound: Array) -> Array:
    """Each face's body, or -1: sound faces choose first, nearest pairs first. The files' ids disagree."""
    faces, bodies = same_frame_pairs(people.face_frame, people.body_frame)
    distance = lengths(face_centre_cm[faces] - body_centre_cm[bodies])
    body_of = match_nearest(np.column_stack([faces, bodies]), distance, MATCH_CM, rank=unsound[faces])
    return np.array([body_of.get(face, -1) for face in range(len(face_centre_cm))], int)
