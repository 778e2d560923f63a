"""Speed of canthus localisation on 1024 x 768 frames in memory, on one core."""

import cv2
import numpy as np
from harness import print_table, timed
from threadpoolctl import threadpool_limits

import dl3dmm
from hpe_convert.finders.weights import detector_is_cached
from hpe_convert.jobs.canthus import CanthusMeter
from hpe_convert.synth.faces import keypoints_of
from hpe_convert.synth.thermal import UNIT, thermal_faces

SIZE_WH = (1024, 768)


def plain_pipeline(model, rings, frame, points):
    """The paper's steps as one would first write them: affine camera, hidden points, a blurred frame."""
    known = np.isfinite(points[:, 0])
    model_points = dl3dmm.mean_keypoints(model)[known]
    camera = np.linalg.lstsq(np.c_[model_points, np.ones(known.sum())], points[known], rcond=None)[0]
    rows = np.linalg.qr(camera[:3])[0].T
    dl3dmm.hidden_point_removal(model.mean @ np.vstack([rows, np.cross(*rows)]).T)
    smooth = cv2.GaussianBlur(frame.astype(np.float32), (0, 0), 4)
    for ring in rings:
        hull = cv2.convexHull((model.mean[ring] @ camera[:3] + camera[3]).round().astype(np.int32))
        cv2.minMaxLoc(smooth, cv2.fillConvexPoly(np.zeros(frame.shape, np.uint8), hull, 1))


def swaying(frame, count):
    """A video of a face that moves from side to side."""
    for number in range(count):
        move = cv2.getRotationMatrix2D((512, 500), 8 * np.sin(number / 15), 1)
        move[0, 2] += 80 * np.sin(number / 20)
        yield cv2.warpAffine(frame, move, SIZE_WH, borderMode=cv2.BORDER_REPLICATE)


def main():
    cv2.setNumThreads(1)
    threadpool_limits(1)
    faces = list(thermal_faces(20, max_yaw_deg=28, size_wh=SIZE_WH))
    cases = [(face.pixels, keypoints_of(face)) for face in faces]
    meter, model = CanthusMeter(UNIT), dl3dmm.builtin_head()
    rings = [side[-1] for side in dl3dmm.canthus_regions(model).rings]
    rows = []

    def add(name, call, inputs):
        def run():
            meter.reset()
            for arguments in inputs:
                faces = call(*arguments)
                assert faces is None or any(not face.reason for face in faces), f"{name}: no reading"

        rows.append((name, len(inputs) / timed(run)))

    add("Keypoints given, and checked against the frame", meter.measure, cases * 25)
    add(
        "The paper's steps in plain NumPy, SciPy and OpenCV, with no checks",
        lambda *case: plain_pipeline(model, rings, *case),
        cases,
    )
    if detector_is_cached():
        add("Detector, video", meter.update, [(frame,) for frame in swaying(cases[4][0], 250)])
        add("Detector, stills", meter.measure, [(frame,) for frame, _ in cases])
    else:
        print("Run `hpe-convert model fetch detector` to time the detector too.")
    print_table(("In memory, one core, visibility included", "Frames a second"), rows)


if __name__ == "__main__":
    main()
