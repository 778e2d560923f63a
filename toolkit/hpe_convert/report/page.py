"""Fill the report's template."""

import base64
import shlex
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
from jinja2 import Environment, StrictUndefined

from hpe_convert import __version__
from hpe_convert.jobs.validate import Validation
from hpe_convert.jobs.validate.heads import point_words
from hpe_convert.jobs.validate.job import check_store, open_others
from hpe_convert.jobs.validate.options import CheckOptions
from hpe_convert.jobs.validate.result import NME_WORDS
from hpe_convert.report import charts, gallery
from hpe_convert.report.options import ReportOptions
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.runtime.output_dir import output_file
from hpe_convert.store import Store, open_store
from hpe_datasets.conventions import matrix_to_angles
from hpe_datasets.errors import InputError


@takes(ReportOptions)
def write_report(
    store: AnyPath | Store | Validation, out: AnyPath | None = None, *, options: ReportOptions
) -> Path:
    """Write one HTML file that needs no server or network, and return its path.

    store: a store, which is then validated, or the result of `validate`.
    out: the file; `STORE.report.html` by default.
    """
    return validate_and_report(store, out, options)[1]


def validate_and_report(
    given: AnyPath | Store | Validation, out: AnyPath | None, options: ReportOptions
) -> tuple[Validation, Path]:
    if isinstance(given, Validation):
        options.refuse("a finished validation", CheckOptions.specs())
    store = given.store if isinstance(given, Validation) else open_store(given)
    path, others = Path(out or f"{store.path.resolve()}.report.html"), open_others(options)
    inputs = (file for one in (store, *others) for file in one.files)
    with output_file(path, inputs=inputs, overwrite=options.overwrite) as draft:
        result = given if isinstance(given, Validation) else check_store(store, others, options)
        draft.write_bytes(_render(result, options.images).encode(errors="backslashreplace"))
    return result, path


def _data_url(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _skips(store: Store) -> list[tuple[str, int, str]]:
    """Each reason for a skip, with its count and an example."""
    try:
        first = store.skipped().drop_duplicates("reason").to_numpy()
        examples = {reason: f"{name}: {detail}" for name, reason, detail in first}
    except InputError:
        examples = {}  # The damage is among the findings.
    return [
        (reason, count, examples.get(reason, ""))
        for reason, count in store.manifest.skipped_by_reason.items()
    ]


def _render(result: Validation, images: bool) -> str:
    store, name = result.store, result.store.path.resolve().name
    angles = matrix_to_angles(result.heads["rotation"][~result.heads["ignore"]])
    angles = angles[np.isfinite(angles).all(axis=1)]
    drawn = result if images else replace(result, store=gallery.WithoutPixels(store.path))

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        data_url=_data_url,
        count="{:,}".format,
        point_words=point_words,
        number=lambda value, digits=2: f"{value:z.{digits}f}" if np.isfinite(value) else "\N{EN DASH}",
        # A report gets shared, so it names the store and not its folder.
        local=lambda command: command.replace(shlex.quote(str(store.path)), shlex.quote(name)),
    )
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.render(
        name=name,
        result=result,
        manifest=store.manifest,
        version=__version__,
        thermal=bool(store.thermal),
        pixels=images and store.has_images,
        mean_nme=result.mean_nme,
        nme_words=NME_WORDS,
        coverage=[charts.yaw_pitch_map(angles), charts.angle_histograms(angles)] if len(angles) else [],
        landmark_charts=[(one, charts.landmark_errors(one.per_landmark)) for one in result.evidence],
        curves=[charts.error_curves(result.heads), charts.turn_curves(result.heads)]
        if result.evidence
        else [],
        skips=_skips(store),
        worst=[gallery.card(drawn, row) for row in gallery.worst_rows(result).tolist()],
        typical=[gallery.card(drawn, row) for row in gallery.typical_rows(result).tolist()],
    )
