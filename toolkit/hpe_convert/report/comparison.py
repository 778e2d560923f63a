"""The page that compares models."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from hpe_convert import __version__
from hpe_convert.cube import Pose, cube2pose, pose2cube
from hpe_convert.drawing import draw
from hpe_convert.drawing.view import doubtful_view
from hpe_convert.report import charts
from hpe_convert.report.folders import WithoutFolders
from hpe_convert.report.gallery import WithoutPixels
from hpe_convert.report.options import PageOptions
from hpe_convert.report.templates import page_environment
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.runtime.output_dir import output_file
from hpe_convert.scoring.comparison import RESAMPLES, Comparison, Standing, interval_text
from hpe_convert.store import Store
from hpe_convert.transforms import transform_points
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import STANDARD, angles_to_matrix
from hpe_datasets.rotations import wrap_deg

_WORST_HEADS = 8
_TILE_PX = 384
_KEY = [
    ("front of the label's cube", draw.BOX),
    ("front of the predicted cube", draw.FRONT),
    *draw.CUBE_KEY[1:],
]


class _Card(NamedTuple):
    id: str
    jpeg: bytes
    label_deg: Array
    predicted_deg: Floats
    error_deg: float
    others_deg: list[float]


@takes(PageOptions)
def write_comparison(comparison: Comparison, out: AnyPath, options: PageOptions) -> Path:
    """Write the result of `compare` as one HTML file that needs no server or network, and return its path."""
    compare_and_write(lambda: comparison, out, comparison.store.files, options)
    return Path(out)


def compare_and_write(
    compare: Callable[[], Comparison], out: AnyPath, inputs: Iterable[AnyPath], options: PageOptions
) -> Comparison:
    """A page that cannot be written is refused before any model runs."""
    with output_file(out, inputs=inputs, overwrite=options.overwrite) as draft:
        comparison = compare()
        draft.write_bytes(_render(comparison, options.images).encode(errors="backslashreplace"))
    return comparison


def _tile(store: Store, row: int, predicted_deg: Floats) -> bytes:
    """The predicted rotation is drawn at the label's place and size."""
    label = store.heads.at(row).cube
    pose = Pose(angles_to_matrix(predicted_deg), *cube2pose(label)[1:])
    canvas, affine = doubtful_view(store, row, pose, _TILE_PX)
    draw.draw_polygon(canvas, transform_points(label, affine)[:4], draw.BOX, 2)
    draw.draw_cube(canvas, transform_points(pose2cube(*pose), affine), 2)
    return cv2.imencode(".jpg", canvas, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def _worst(comparison: Comparison, model: Standing, drawn: Store) -> list[_Card]:
    """The worst head of each of its worst groups, as a video's frames would all show the same."""
    heads, own = comparison.store.heads, model.heads
    order = np.argsort(-own.geodesic_deg, kind="stable")
    firsts = np.unique(heads.group[own.rows[order]], return_index=True)[1]
    places = [*np.sort(firsts), *np.setdiff1d(np.arange(min(len(order), 2 * _WORST_HEADS)), firsts)]
    return [
        _Card(
            heads.id[row := own.rows[at]],
            _tile(drawn, row, own.predicted_deg[at]),
            heads.euler_deg[row],
            own.predicted_deg[at],
            own.geodesic_deg[at],
            [other.heads.geodesic_deg[at] for other in comparison.models if other is not model],
        )
        for at in order[sorted(places[:_WORST_HEADS])]
    ]


def _render(comparison: Comparison, images: bool) -> str:
    store, models = comparison.store, comparison.models
    names = [*store.heads.id, *(model.name for model in models)]
    environment = page_environment(str if images else WithoutFolders(names))
    environment.filters["interval"] = interval_text
    drawn = store if images else WithoutPixels(store.path)
    errors = [model.heads.geodesic_deg for model in models]
    angles = wrap_deg(store.heads.euler_deg[comparison.rows]).T
    return environment.get_template("comparison.html").render(
        name=store.path.resolve().name,
        comparison=comparison,
        models=models,
        colours=[charts.model_colour(place) for place in range(len(models))],
        resamples=RESAMPLES,
        least_in_bin=charts.LEAST_IN_BIN,
        by_angle={
            name: charts.error_by_angle(own, errors, name)
            for name, own in zip(STANDARD.columns, angles, strict=True)
        },
        curves=charts.model_curves(errors),
        key=[(words, f"#{bytes(colour[::-1]).hex()}") for words, colour in _KEY],
        worst=[_worst(comparison, model, drawn) for model in models],
        pixels=images and store.has_images,
        version=__version__,
    )
