"""A frame with its canthi drawn on it."""

from collections.abc import Sequence

import cv2
import numpy as np

from hpe_convert.drawing import draw
from hpe_convert.drawing.landmarks import draw_landmarks
from hpe_convert.jobs.canthus.meter import Measurement
from hpe_convert.jobs.canthus.options import MeterOptions
from hpe_convert.pixels import to_bgr8
from hpe_datasets.arrays import Array

_READ, _REFUSED, _REFINED = draw.BACK, draw.BOX, draw.FRONT
_LEAST_SIDE_PX = 640


def draw_canthi(
    values: Array, faces: Sequence[Measurement], ring: int = MeterOptions.ring, lines: int | None = None
) -> Array:
    """A BGR picture of a (h, w) frame, enlarged if it is small, above a line of text for each face.

    A region is green if it gave a reading, grey if hidden and else yellow. The blue dot is the canthus, faint
    if hidden, and the red one its hottest point. `lines` fixes the height of the text, as the frames of a video need.
    """
    zoom = -(-_LEAST_SIDE_PX // max(values.shape))
    canvas = cv2.resize(to_bgr8(values), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_LINEAR)

    def enlarged(points_xy: Array) -> Array:
        return np.asarray((points_xy + 0.5) * zoom - 0.5)

    for face in faces:
        if place := face.location:
            for hull, why in zip(place.regions[:, ring - 1], face.reading.side_reasons, strict=True):
                colour = draw.IGNORED if why == "hidden" else _REFUSED if why else _READ
                draw.draw_polygon(canvas, enlarged(hull), colour)
            hidden = np.array(face.reading.side_reasons) == "hidden"
            draw_landmarks(canvas, enlarged(place.canthi), hidden, 1.8, draw.SIDES)
            draw.draw_points(canvas, enlarged(face.reading.refined), _REFINED, 1.8)
            x, y = enlarged(place.outline.min(axis=0)).clip(10, np.array(canvas.shape[1::-1]) - 10)
            draw.draw_text(canvas, str(face.face), (int(x), int(y)), _REFUSED if face.reason else _READ)
    captions = [_caption(face) for face in faces] or ["no face"]
    return draw.with_caption(canvas, (captions + [""] * lines)[:lines] if lines else captions)


def _caption(face: Measurement) -> str:
    value = f"{face.reading.value:.1f}"
    text = f"no reading: {face.reason}" if face.reason else f"{value} {'C' if face.celsius else 'intensity'}"
    if face.location:
        text += f"  yaw {face.euler_deg[0]:z.0f} pitch {face.euler_deg[1]:z.0f}"
    return f"{face.face}: {text}"
