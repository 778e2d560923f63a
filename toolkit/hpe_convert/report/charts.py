"""The report's charts, as SVG files. Their size does not grow with the number of heads."""

import io
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from hpe_convert.jobs.validate.result import NME_WORDS
from hpe_datasets.arrays import Floats
from hpe_datasets.landmarks import INNER, LANDMARK_COUNT

_INK, _RULE, _BAND = "#3d4654", "#e2e5ea", "#f2f4f7"
_BLUE, _ORANGE, _GREEN, _PURPLE = "#1f66ad", "#e39a35", "#1a8f6e", "#9159a8"
_COLOURS = {"rigid": _ORANGE, "deformed": _BLUE, "held_out": _GREEN, "held_out_canthi": _PURPLE}
_MODEL_COLOURS = (_BLUE, _ORANGE, _GREEN, _PURPLE, "#c8453b", "#5bb8d6", "#7a5c3e", "#d16fa9")
LEAST_IN_BIN = 5
_REGIONS = {"brows": 17, "nose": 27, "eyes": 36, "mouth": 48}
_HALF_INCHES, _WIDE_INCHES = (4.4, 3.0), (9.0, 2.8)
STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "svg.hashsalt": "report",  # The same store then gives the same bytes.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "legend.frameon": False,
    "grid.color": _RULE,
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), _INK),
}


def _figure(inches: tuple[float, float]) -> Figure:
    return Figure(inches, layout="constrained")


def _svg(figure: Figure) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return stream.getvalue()


def _bins(angles_deg: Floats, count: int) -> Floats:
    limit = next(limit for limit in (30, 60, 90, 120, 180, np.inf) if np.abs(angles_deg).max() <= limit)
    return np.linspace(-1, 1, count + 1) * min(limit, 180)


def direction_counts(direction_deg: Floats) -> Floats:
    """Heads in cells of 10 degrees (18, 36), laid out as the picture is: up is up, and left is left."""
    azimuth, elevation = direction_deg.T
    return np.histogram2d(-elevation, -azimuth, (18, 36), ((-90, 90), (-180, 180)))[0]


@mpl.rc_context(STYLE)
def direction_map(direction_deg: Floats) -> bytes:
    counts = direction_counts(direction_deg)
    figure = _figure(_HALF_INCHES)
    axes = figure.subplots()
    mesh = axes.imshow(
        np.ma.masked_equal(counts, 0),
        LinearSegmentedColormap.from_list("heads", ["#b5d1ec", _BLUE, "#0b2340"]),
        LogNorm(1, max(float(counts.max()), 10)),
        aspect="auto",
        interpolation="none",
        extent=(180, -180, -90, 90),
    )
    scale = figure.colorbar(mesh, label="heads", format="{x:,.0f}", aspect=30, pad=0.02)
    scale.ax.yaxis.set_minor_formatter(NullFormatter())
    axes.set_xticks([180, 90, 0, -90, -180], ["away", "left", "camera", "right", "away"])
    axes.set_yticks([-90, -45, 0, 45, 90], ["down", "45°", "level", "45°", "up"])
    axes.grid()
    return _svg(figure)


@mpl.rc_context(STYLE)
def angle_histograms(euler_deg: Floats) -> bytes:
    euler_deg = np.where(np.abs(euler_deg) > 180, (euler_deg + 180) % 360 - 180, euler_deg)
    figure, bins = _figure(_HALF_INCHES), _bins(euler_deg, 72)
    rows = figure.subplots(3, sharex=True)
    for axes, angles, name in zip(rows, euler_deg.T, ("yaw", "pitch", "roll"), strict=True):
        axes.stairs(*np.histogram(angles, bins), fill=True, color=_BLUE)
        axes.text(0.02, 0.95, name, transform=axes.transAxes, va="top")
        axes.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    rows[1].set(ylabel="heads")
    rows[2].set(xlabel="angle (°)", xticks=bins[::12], xlim=bins[[0, -1]])
    return _svg(figure)


@mpl.rc_context(STYLE)
def landmark_errors(nme: Mapping[str, Floats], *, wide: bool) -> bytes:
    """Rigid beside deformed for each scored landmark, with a mark for its error when left out of the fit."""
    figure, points = _figure(_WIDE_INCHES if wide else _HALF_INCHES), np.arange(LANDMARK_COUNT)[INNER]
    axes = figure.subplots()
    for name, shift in (("rigid", -0.2), ("deformed", 0.2)):
        axes.bar(points + shift, np.nan_to_num(nme[name][INNER]), 0.4, color=_COLOURS[name], label=name)
    if "held_out" in nme:
        axes.plot(
            points + 0.2, nme["held_out"][INNER], "D", ms=2.8, color=_GREEN, label="left out of the fit"
        )
    for number, (name, (start, end)) in enumerate(
        zip(_REGIONS, pairwise([*_REGIONS.values(), LANDMARK_COUNT]), strict=True)
    ):
        axes.text((start + end - 1) / 2, 1.02, name, transform=axes.get_xaxis_transform(), ha="center")
        if number % 2 == 0:
            axes.axvspan(start - 0.5, end - 0.5, color=_BAND, zorder=0, linewidth=0)
    axes.set(xlabel="iBUG landmark", ylabel="NME (%)", xticks=points[3 :: 2 if wide else 5])
    axes.set_xlim(points[0] - 0.5, points[-1] + 0.5)
    axes.margins(y=0.22)
    axes.grid(axis="y")
    axes.legend(loc="upper right", ncols=3, columnspacing=1, handlelength=1, handletextpad=0.4)
    return _svg(figure)


def _cumulative(axes: Axes, curves: Mapping[str, tuple[Floats, str]], label: str) -> None:
    shares, limit = np.linspace(0, 100, 401), 0.0
    for name, (values, colour) in curves.items():
        if len(known := values[np.isfinite(values)]):
            axes.plot(np.percentile(known, shares), shares, color=colour, label=name, linewidth=1.8)
            limit = max(limit, 1.15 * float(np.percentile(known, 99)))
    axes.set(xlabel=label, ylabel="heads at or below (%)", xlim=(0, limit or 1), ylim=(0, 101))
    axes.grid()
    axes.legend(loc="lower right")


@mpl.rc_context(STYLE)
def error_curves(heads: Mapping[str, Floats]) -> bytes:
    figure = _figure(_HALF_INCHES)
    columns = {name: "nme" if name == "deformed" else f"nme_{name}" for name in _COLOURS}
    curves = {NME_WORDS[name]: (heads[key], _COLOURS[name]) for name, key in columns.items() if key in heads}
    if "nme_manual" in heads:
        curves["deformed, manual points"] = (heads["nme_manual"], _GREEN)
    _cumulative(figure.subplots(), curves, "NME (%)")
    return _svg(figure)


@mpl.rc_context(STYLE)
def turn_curves(heads: Mapping[str, Floats]) -> bytes:
    figure = _figure(_HALF_INCHES)
    curves = {"landmarks": (heads["turn_deg"], _BLUE)}
    if "turn_deg_manual" in heads:
        curves["manual points"] = (heads["turn_deg_manual"], _GREEN)
    _cumulative(figure.subplots(), curves, "label against implied rotation (°)")
    return _svg(figure)


def model_colour(place: int) -> str:
    return _MODEL_COLOURS[place % len(_MODEL_COLOURS)]


@mpl.rc_context(STYLE)
def error_by_angle(angle_deg: Floats, errors_deg: Sequence[Floats], label: str) -> bytes:
    """Each model's mean error in bins of an angle, over bars for the heads in each. Sparse bins have no mean."""
    figure, bins = _figure(_HALF_INCHES), _bins(angle_deg, 12)
    axes, below = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    counts, centres = np.histogram(angle_deg, bins)[0], (bins[1:] + bins[:-1]) / 2
    heads = np.where(counts >= min(LEAST_IN_BIN, int(counts.max())), counts, np.nan)
    for place, errors in enumerate(errors_deg):
        means = np.histogram(angle_deg, bins, weights=errors)[0] / heads
        axes.plot(centres, means, "o-", ms=3.5, linewidth=1.6, color=model_colour(place), clip_on=False)
    axes.set(ylabel="mean geodesic error (°)", ylim=(0, None))
    axes.grid()
    below.bar(centres, counts, 0.9 * np.diff(bins), color="#b8c0cc")
    below.set(xlabel=f"labelled {label} (°)", ylabel="heads", xticks=bins[::2], xlim=bins[[0, -1]])
    below.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    return _svg(figure)


@mpl.rc_context(STYLE)
def model_curves(errors_deg: Sequence[Floats]) -> bytes:
    """The page has the key, since the models' names are the user's text."""
    axes = (figure := _figure(_HALF_INCHES)).subplots()
    curves = {str(place): (errors, model_colour(place)) for place, errors in enumerate(errors_deg)}
    _cumulative(axes, curves, "geodesic error (°)")
    axes.legend().remove()
    return _svg(figure)
