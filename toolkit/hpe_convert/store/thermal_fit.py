"""How well a thermal store's meshes follow its landmarks."""

from collections.abc import Mapping
from typing import Any

from hpe_convert.metrics import face_size_px, mean_or_none, nme_percent
from hpe_convert.runtime.options import AnyPath
from hpe_convert.store.reader import Store, open_store
from hpe_convert.store.schema import HeadColumns, ThermalColumns
from hpe_datasets.arrays import Floats
from hpe_datasets.errors import InputError
from hpe_datasets.landmarks import CANTHI


def fit_summary(store: AnyPath | Store) -> dict[str, Any]:
    """The manifest's `thermal` entry, with mean errors in percent of the face size, as JSON values."""
    store = open_store(store)
    if "thermal" not in store.manifest:
        raise InputError(f"{store.path} was not written by `hpe-convert thermal`")
    store.load(
        HeadColumns.landmarks,
        HeadColumns.note,
        ThermalColumns.nme,
        ThermalColumns.canthus,
        ThermalColumns.canthus_visible,
        ThermalColumns.landmarks_fit,
    )
    landmarks, thermal = store.column(HeadColumns.landmarks.name), store.thermal
    size_px = face_size_px(landmarks, thermal.landmarks_fit)
    return {
        **store.manifest["thermal"],
        "inner_nme": mean_percent(thermal.nme),
        "canthus_nme": mean_percent(nme_percent(thermal.canthus, landmarks[:, CANTHI], size_px)),
        "hidden_canthi": int((~thermal.canthus_visible).sum()),
        "covered_canthi": None if thermal.canthus_covered is None else int(thermal.canthus_covered.sum()),
        "heads_with_notes": int((store.heads.note != "").sum()),
    }


def mean_percent(errors: Floats) -> float | None:
    mean = mean_or_none(errors)
    return None if mean is None else round(mean, 3)


def describe_fit(summary: Mapping[str, Any]) -> str:
    """The result of `fit_summary` as text."""
    calibration, ring_mm, noted = summary["calibration"], summary["ring_mm"], summary["heads_with_notes"]
    before, canthi, covered = (
        summary.get("before_calibration"),
        summary.get("canthi"),
        summary["covered_canthi"],
    )
    rows = {
        "model": f"{summary['model']}; a ring is " + (f"{ring_mm:g} mm" if ring_mm else "one edge"),
        "canthi": _placement(canthi) if canthi else "",
        "MISPLACED": "; ".join(canthi["mistakes"]) if canthi else "",
        "offsets": "calibration {origin}, from {frames:,} frames of {subjects:,} subjects".format(
            **calibration
        )
        if calibration
        else f"no calibration: {summary['no_calibration']}",
    }
    if calibration:
        rows["mean NME"] = ""
        if before and (text := _errors(before)):
            rows["mean NME"] = f"{text}, before calibration ({before['frames']:,} frames)"
        rows["residual"] = f"{_errors(summary)}, after calibration"
    else:
        rows["mean NME"] = _errors(summary)
    rows |= {
        "hidden": f"{summary['hidden_canthi']:,} canthi",
        "covered": "glasses were not looked for" if covered is None else f"{covered:,} canthi, by glasses",
        "notes": f"{noted:,} heads have one in heads/note" if noted else "",
    }
    return "\n".join(f"  {name:<9} {text}" for name, text in rows.items() if text)


def _errors(entry: Mapping[str, Any]) -> str:
    errors = {"inner points": entry["inner_nme"], "canthi": entry["canthus_nme"]}
    return ", ".join(f"{value:.2f}% on the {name}" for name, value in errors.items() if value is not None)


def _placement(canthi: Mapping[str, Any]) -> str:
    usual = " and ".join(f"{value:.1f}" for value in canthi["from_usual_place_mm"] if value is not None)
    seen_mm = canthi["from_pictures_mm"]
    return (f"{usual} mm from their usual place in a face" if usual else "not checked against faces") + (
        "; not checked against pictures"
        if seen_mm is None
        else f"; {seen_mm:.1f} mm from that in the pictures"
    )
