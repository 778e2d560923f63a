"""The default labels: a scene's heads as each camera shows them."""

import numpy as np

from hpe_convert.boxes import BOX_SIDE_EDGES, head_box, image_box, shared_area, square_box
from hpe_convert.jobs.panoptic.fit import lengths
from hpe_convert.jobs.panoptic.frames import Sightings
from hpe_convert.jobs.panoptic.occlusion import hidden_fractions
from hpe_convert.jobs.panoptic.scene import Scene
from hpe_datasets.arrays import Floats
from hpe_datasets.readers.panoptic import Cameras
from hpe_datasets.readers.panoptic.views import place_heads

MAX_HIDDEN = 0.5
MIN_IN_IMAGE = 0.5


def project_landmarks(cameras: Cameras, landmarks_cm: Floats) -> Floats:
    """Landmarks (P, 68, 3) in every camera: (C, P, 68, 2)."""
    pixels = np.empty((len(cameras), *landmarks_cm.shape[:2], 2), np.float32)
    for row in range(len(cameras)):  # One camera's arrays fit in the processor's cache.
        camera = cameras.take([row])
        pixels[row] = camera.project(camera.to_camera(landmarks_cm.reshape(-1, 3))).reshape(-1, 68, 2)
    return pixels


def view_scene(scene: Scene, cameras: Cameras, *, camera_frame: bool) -> Sightings:
    """Label every head in every camera. A head that is in view but unfit to learn from is ignored."""
    centre_xy, edge_px, to_ray = place_heads(cameras, scene.centre_cm)
    rotation_camera = cameras.rotation[:, None] @ scene.rotation
    rotation = rotation_camera if camera_frame else to_ray @ rotation_camera
    nose_xy = cameras.project(cameras.to_camera(scene.nose_cm))
    box = head_box(rotation, nose_xy, edge_px)
    side_px = BOX_SIDE_EDGES * edge_px
    box = np.where(np.isnan(box), square_box(centre_xy, side_px), box)

    in_image = shared_area(box, image_box(cameras.size_wh)[:, None]) / side_px**2
    hidden = hidden_fractions(scene, cameras.position_cm)

    lost = np.tile(scene.lost, (len(cameras), 1))
    # The box is loose, so a corner of it in the picture is not yet any of the head.
    outside = lengths(centre_xy - np.clip(centre_xy, 0, cameras.size_wh[:, None])) / (side_px / 2)
    lost[(scene.lost == "") & ~((outside < 1) & (in_image > 0))] = "out_of_view"
    is_cut = (in_image < MIN_IN_IMAGE) | np.isnan(nose_xy[..., 0])
    is_hidden, has_no_pose = hidden > MAX_HIDDEN, scene.fault != ""
    ignore = is_cut | is_hidden | has_no_pose
    note = np.full(lost.shape, "", object)
    note[is_cut] = "cut_by_edge"
    note[is_hidden] = "hidden"
    note[:, has_no_pose] = scene.fault[has_no_pose]

    extra = {
        "landmarks": project_landmarks(cameras, scene.landmarks_cm),
        "fit_residual_mm": np.broadcast_to(10 * scene.residual_cm, lost.shape),
        "hidden_fraction": hidden,
    }
    if not camera_frame:
        extra["rotation_camera"] = rotation_camera
    return Sightings(
        scene.frame,
        scene.person,
        lost,
        scene.lost_detail,
        note,
        ignore,
        rotation,
        nose_xy,
        edge_px,
        box,
        extra,
    )
