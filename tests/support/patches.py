"""Datasets in which each head is a patch of its own colour, so that the pixels say who it is."""

from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from hpe_convert.review.edits import Edit
from hpe_convert.review.file import CorrectionsFile
from hpe_convert.review.session import Session
from hpe_datasets.conventions import angles_to_matrix, matrix_to_angles

_STEP = 40


class Truth(NamedTuple):
    rotation: np.ndarray
    group: str


def write_people(folder, rng, first=0, pictures=4):
    """Pictures of two heads each and their table. Gives the table's path, and each head's truth by its number."""
    folder.mkdir(parents=True)
    rows, truth = [], {}
    for picture in range(pictures):
        pixels = np.zeros((96, 192, 3), np.uint8)
        for side in range(2):
            number = first + 2 * picture + side
            pixels[:, 96 * side : 96 * side + 96] = _STEP * (
                np.array(np.unravel_index(number, (5, 5, 5))) + 1
            )
            angles = rng.uniform(-1, 1, 3).round(3) * (80, 40, 40)
            truth[number] = Truth(angles_to_matrix(angles), f"person{first + picture}")
            rows.append((f"p{picture}.png", *angles, 48 + 96 * side, 48, 40, truth[number].group))
        cv2.imwrite(folder / f"p{picture}.png", pixels)
    columns = ["image", "yaw", "pitch", "roll", "nose_x", "nose_y", "edge", "group"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv", truth


def numbers_of(store):
    """Who each head is, by the colour at the centre of its box."""
    centres = store.heads.box_xyxy.reshape(-1, 2, 2).mean(axis=1).round().astype(int)
    colours = [store.image(row)[y, x, ::-1] for row, (x, y) in zip(store.heads.image, centres, strict=True)]
    return [int(np.ravel_multi_index(np.round(c / _STEP).astype(int) - 1, (5, 5, 5))) for c in colours]


def decide(store, path, number, rotation=None):
    """Reject a head in the editor, or give it a rotation."""
    session, head = Session(store, CorrectionsFile(path, store)), numbers_of(store).index(number)
    seen = {head: session.revision(head)}
    if rotation is None:
        session.decide(seen, "reject")
    else:
        session.decide(seen, "edit", Edit.parse({"angles": matrix_to_angles(rotation)}))
    return path
