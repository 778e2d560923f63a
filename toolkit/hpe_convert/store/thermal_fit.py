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
        "inner_nme": _mean_percent(thermal.nme),
        "canthus_nme": _mean_percent(nme_percent(thermal.canthus, landmarks[:, CANTHI], size_px)),
        "hidden_canthi": int((~thermal.canthus_visible).sum()),
        "heads_with_notes": int((store.heads.note != "").sum()),
    }


def _mean_percent(errors: Floats) -> float | None:
    mean = mean_or_none(errors)
    return None if mean is None else round(mean, 3)


def describe_fit(summary: Mapping[str, Any]) -> str:
    """The result of `fit_summary` as text."""
    errors = {"inner points": summary["inner_nme"], "canthi": summary["canthus_nme"]}
    calibration, ring_mm, noted = summary["calibration"], summary["ring_mm"], summary["heads_with_notes"]
    rows = {
        "model": f"{summary['model']}; a ring is " + (f"{ring_mm:g} mm" if ring_mm else "one edge"),
        "offsets": "calibration {origin}, from {frames:,} frames of {subjects:,} subjects".format(
            **calibration
        )
        if calibration
        else f"no calibration: {summary['no_calibration']}",
        "mean NME": ", ".join(
            f"{value:.2f}% on the {name}" for name, value in errors.items() if value is not None
        ),
        "hidden": f"{summary['hidden_canthi']:,} canthi",
        "notes": f"{noted:,} heads have one in heads/note" if noted else "",
    }
    return "\n".join(f"  {name:<9} {text}" for name, text in rows.items() if text)
