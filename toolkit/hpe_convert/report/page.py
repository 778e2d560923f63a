"""Fill the report's template."""

import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpe_convert import __version__
from hpe_convert.coverage import describe_scarce, nose_direction_deg
from hpe_convert.jobs.info.job import describe_options
from hpe_convert.jobs.validate import Validation
from hpe_convert.jobs.validate.findings import reason_words
from hpe_convert.jobs.validate.heads import point_words
from hpe_convert.jobs.validate.job import check_store, open_others
from hpe_convert.jobs.validate.options import CheckOptions
from hpe_convert.jobs.validate.result import NME_WORDS
from hpe_convert.report import charts, gallery
from hpe_convert.report.folders import WithoutFolders
from hpe_convert.report.options import ReportOptions
from hpe_convert.report.templates import page_environment
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.runtime.output_dir import output_file
from hpe_convert.store import Store, open_store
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


class _Skips(NamedTuple):
    """A reason for skips, with the id and detail of an example."""

    reason: str
    entries: int
    id: str = ""
    detail: str = ""


def _skips(store: Store) -> list[_Skips]:
    try:
        first = store.skipped().drop_duplicates("reason").to_numpy()
        examples = {reason: (name, detail) for name, reason, detail in first}
    except InputError:
        examples = {}  # The damage is among the findings.
    return [
        _Skips(reason, count, *examples.get(reason, ()))
        for reason, count in store.manifest.skipped_by_reason.items()
    ]


def _command(store: Store, images: bool, command: str) -> str:
    """A repair as it runs where the report was asked for, or with `STORE` for a path that may not be shown."""
    if images or len(store.path.parts) == 1:
        return command
    return command.replace(f" {shlex.quote(str(store.path))} ", " STORE ", 1)


def _coverage(result: Validation) -> dict[str, Any]:
    heads = result.heads
    directions, angles = nose_direction_deg(heads["rotation"]), heads["euler_deg"]
    rows = ~heads["ignore"] & np.isfinite(np.c_[directions, angles]).all(axis=1)
    if not rows.any():
        return {}
    return {
        "scarce": describe_scarce(directions[rows]),
        "directions": charts.direction_map(directions[rows]),
        "angles": charts.angle_histograms(angles[rows]),
    }


def _render(result: Validation, images: bool) -> str:
    store, skips = result.store, _skips(result.store)
    drawn = result if images else replace(result, store=gallery.WithoutPixels(store.path))
    names = [*result.heads["id"], *(skip.id for skip in skips), store.path.resolve().as_posix()]
    environment = page_environment(str if images else WithoutFolders(names))
    environment.filters.update(
        shown=partial(_command, store, images), point_words=point_words, reason_words=reason_words
    )
    return environment.get_template("report.html").render(
        name=store.path.resolve().name,
        result=result,
        manifest=store.manifest,
        options=describe_options(store.manifest.options),
        version=__version__,
        pixels=images and store.has_images,
        nme_words=NME_WORDS,
        coverage=_coverage(result),
        landmark_charts=[
            (one, *(charts.landmark_errors(one.per_landmark, wide=wide) for wide in (False, True)))
            for one in result.evidence
        ],
        curves=[charts.error_curves(result.heads), charts.turn_curves(result.heads)]
        if result.evidence
        else [],
        skips=skips,
        key=gallery.colour_key(result),
        worst=[gallery.card(drawn, row) for row in gallery.worst_rows(result).tolist()],
        typical=[gallery.card(drawn, row) for row in gallery.typical_rows(result).tolist()],
    )
