"""The labels of DirectMHP's CMU-HPE, the cube paper's benchmark, with that recipe's faults left in."""

import numpy as np

from dl3dmm import Similarity, fit_similarity
from hpe_convert.boxes import box_size, clip_boxes
from hpe_convert.jobs.panoptic.fit import lengths
from hpe_convert.jobs.panoptic.frames import People, Sightings
from hpe_convert.jobs.panoptic.views import project_landmarks
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample
from hpe_datasets.landmarks import NOSE_TIP
from hpe_datasets.readers.panoptic import Cameras
from hpe_datasets.readers.panoptic.views import place_heads

PARTS = {
    "171204_pose3": "train",
    "171026_pose3": "val",
    "170221_haggling_b3": "train",
    "170221_haggling_m3": "val",
    "170224_haggling_a3": "train",
    "170228_haggling_b1": "val",
    "170404_haggling_a1": "train",
    "170407_haggling_a2": "val",
    "170407_haggling_b2": "train",
    "171026_cello3": "val",
    "161029_piano4": "train",
    "160422_ultimatum1": "train",
    "160224_haggling1": "val",
    "170307_dance5": "train",
    "160906_ian1": "val",
    "170915_office1": "val",
    "160906_pizza1": "train",
}
MIN_POINTS = 7
MAX_BOX_ASPECT = 1.5
MAX_BOX_SHARE = 0.7
MIN_JPEG_BYTES_PER_PIXEL = 102_400 / (1920 * 1080)

# The reference face is WHENet's (Zhou and Gregson, BMVC 2020), with y up and z out of the face.
_PAIRS = {
    (17, 26): (6.825897, 6.760612, 4.402142),
    (21, 22): (1.330353, 7.122144, 6.903745),
    (36, 45): (5.311432, 5.485328, 3.987654),
    (39, 42): (1.789930, 5.393625, 4.413414),
    (31, 35): (1.930245, 0.424351, 5.914376),
    (48, 54): (2.774015, -2.080775, 5.048531),
}
_POINTS = {
    **{right: (-x, y, z) for (right, _), (x, y, z) in _PAIRS.items()},
    **{left: point for (_, left), point in _PAIRS.items()},
    57: (0.0, -3.116408, 6.097667),
    8: (0.0, -7.415691, 4.070434),
}
_TO_HEAD_FRAME = np.array([1, -1, -1])
LANDMARKS = list(_POINTS)
REFERENCE_CM = np.array(list(_POINTS.values())) * _TO_HEAD_FRAME
_NOSE_CM = np.array([[0.0, 1.7, 7.6]]) * _TO_HEAD_FRAME  # Ours: the recipe has no nose tip.
_CENTRE_CM = np.array([[0.0, 5.0, -5.0]]) * _TO_HEAD_FRAME
_RADIUS_CM = 18.0


def _sphere() -> Floats:
    """The 648 points whose projection's extremes are the box."""
    theta, phi = np.radians(np.mgrid[0:360:10, 0:180:10].reshape(2, -1))
    unit = np.stack([np.cos(theta) * np.sin(phi), np.sin(theta) * np.sin(phi), np.cos(phi)], axis=1)
    points: Floats = _CENTRE_CM + _RADIUS_CM * unit * _TO_HEAD_FRAME
    return points


_SPHERE_CM = _sphere()


def stride_for(frame_count: int, fps: float) -> int:
    """Every 60th frame, or every 180th of a video longer than five minutes."""
    return 180 if int(frame_count / fps) > 300 else 60


def view_people(people: People, cameras: Cameras) -> Sightings:
    """Label every face record, whatever its id and however poor its fit, in the camera's frame."""
    points = people.landmarks_cm[:, LANDMARKS]
    known = np.isfinite(points[..., 0])
    weak = known.sum(axis=1) < MIN_POINTS
    pose = fit_similarity(REFERENCE_CM, np.nan_to_num(points), (known & ~weak[:, None]).astype(float))
    rotation = cameras.rotation[:, None] @ pose.rotation
    # Pitch and roll are both within 90 degrees, in one of the two solutions, when their cosines agree in sign.
    no_euler = ~weak & ~(rotation[..., 0, 0] * rotation[..., 2, 2] > 0)

    box = _boxes(pose, cameras)
    sides = box_size(box)
    fits = (sides > 0) & (sides < MAX_BOX_ASPECT * sides[..., ::-1])
    fits &= sides < np.round(MAX_BOX_SHARE * cameras.size_wh[:, None], 6)
    lost = np.where(fits.all(axis=-1), "", "bad_box").astype(object)

    dropped = {}
    for camera, face in zip(*np.nonzero(no_euler), strict=True):
        detail = f"face {people.face_names[face]} has no angles with pitch and roll within 90 degrees"
        dropped[int(camera), int(people.face_frame[face])] = BadSample("no_euler", detail)
    for face in np.flatnonzero(weak):
        why = BadSample(
            "few_landmarks", f"face {people.face_names[face]} has under {MIN_POINTS} of 14 points"
        )
        dropped.update({(camera, int(people.face_frame[face])): why for camera in range(len(cameras))})

    measured, fitted = people.landmarks_cm[:, NOSE_TIP], pose.apply(_NOSE_CM)[:, 0]
    nose_cm = np.where(lengths(measured - fitted)[:, None] < _RADIUS_CM / 4, measured, fitted)
    error_cm = lengths(pose.apply(REFERENCE_CM) - points)
    residual_cm = np.sqrt(np.nansum(error_cm**2, axis=1) / known.sum(axis=1).clip(1))
    return Sightings(
        people.face_frame,
        people.face_names,
        lost,
        lost_detail=np.full(len(known), "", object),
        note=np.full(lost.shape, "", object),
        ignore=np.zeros(lost.shape, bool),
        rotation=rotation,
        nose_xy=cameras.project(cameras.to_camera(nose_cm)),
        edge_px=place_heads(cameras, pose.apply(_CENTRE_CM)[:, 0]).edge_px,
        box_xyxy=box,
        extra={
            "source_box_xyxy": box,
            "landmarks": project_landmarks(cameras, people.landmarks_cm),
            "fit_residual_mm": np.broadcast_to(10 * residual_cm, lost.shape),
        },
        dropped=dropped,
    )


def _boxes(pose: Similarity, cameras: Cameras) -> Array:
    """The clipped and truncated extremes (C, P, 4) of each head's sphere, even if it is behind the camera."""
    box = np.empty((len(cameras), len(pose.scale), 4))
    for start in range(0, len(pose.scale), 24):  # Blocks that fit in the processor's cache.
        block = slice(start, start + 24)
        sphere = Similarity(*(part[block] for part in pose)).apply(_SPHERE_CM).reshape(-1, 3)
        for row in range(len(cameras)):
            camera = cameras.take([row])
            x, y, z = np.moveaxis(camera.to_camera(sphere), -1, 0)
            with np.errstate(all="ignore"):
                pixels = np.reshape(camera.distort(x / z, y / z, like_toolbox=True), (2, -1, len(_SPHERE_CM)))
            box[row, block] = np.concatenate([pixels.min(axis=-1), pixels.max(axis=-1)]).T
    return np.trunc(clip_boxes(box, cameras.size_wh[:, None]))
