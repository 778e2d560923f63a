"""`canthus`: a table of canthi and readings for every face of a source."""

import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from hpe_convert import __version__
from hpe_convert.finders.weights import require_detector
from hpe_convert.jobs.canthus.batch import Batch, Settings, Tally, meter_for
from hpe_convert.jobs.canthus.reading import FACE_CELSIUS, MAX_TURN_DEG
from hpe_convert.jobs.canthus.sources import DETECTOR, Entry, Source, open_source
from hpe_convert.runtime.processes import run_all
from hpe_convert.runtime.progress import progress_bar
from hpe_convert.scoring import canthus_result as table
from hpe_convert.store import Store
from hpe_datasets.errors import InputError
from hpe_datasets.io.radiometric import UNITS
from hpe_datasets.io.tables import write_csv

NOTICE = (
    "Skin temperature is not body temperature. This is no medical device, and it gives no verdict on fever."
)
_OWN = (table.OVERLAYS, table.SKIPPED, table.RECORD, table.TABLE)
_BATCH_IMAGES, _BATCH_IMAGES_TO_DETECT = 64, 4
_MAX_WINDOW_S = 60


@dataclass(frozen=True)
class CanthusResult:
    """A result's folder, and the contents of its `canthi.json`: options and counts."""

    path: Path
    record: dict[str, Any]

    @property
    def table(self) -> Path:
        return self.path / table.TABLE

    def to_text(self) -> str:
        record = self.record

        def listed(counts: dict[str, int]) -> str:
            return ", ".join(f"{count:,} {reason}" for reason, count in counts.items())

        lines = [
            str(self.table),
            f"frames {record['frames']:,}, faces {record['faces']:,}, "
            f"readings {record['readings']:,} ({' and '.join(record['units'])})",
        ]
        lines += [
            f"{title}: {listed(record[key])}"
            for title, key in (("no reading", "no_reading"), ("skipped", "skipped"))
            if record[key]
        ]
        if "intensity" in record["units"]:
            lines.append("An intensity is not a temperature. For radiometric frames, give --unit.")
        return "\n".join([*lines, NOTICE])


def canthus(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    keypoints: str | os.PathLike[str] | None = None,
    unit: str | None = None,
    model: str | os.PathLike[str] | None = None,
    protocol: str | None = None,
    ring: int = 4,
    ring_mm: float | None = None,
    max_turn_deg: float = MAX_TURN_DEG,
    window_s: float = 1.0,
    overlays: bool = False,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> CanthusResult:
    """Locate and read the inner canthi in an image, folder, zip, video or store, and write `out/canthi.csv`.

    keypoints: OpenPose JSON (a file or folder), a table, "detector", or "labels" for a thermal store's own
        landmarks. By default the source's `*_keypoints.json` files if it has any, and else the detector.
    window_s: how long a stretch of a video its window reading is the median of.
    overlays: also draw every frame, under `out/overlays`.

    The other keywords are those of `CanthusMeter`. Raises `InputError` if nothing can be read, or if `unit`
    puts the faces far outside human range.
    """
    if not 0 < window_s <= _MAX_WINDOW_S:
        raise InputError(f"the window must be above 0 and at most {_MAX_WINDOW_S} seconds, not {window_s}")
    out, protocol = Path(out), (protocol or "default").lower()
    _check_out(out, [source, keypoints, model], overwrite)
    frames, entries, origin = open_source(source, keypoints)
    if origin == DETECTOR:
        require_detector()
    if ring_mm is None and protocol != "paper" and isinstance(frames.place, Store):
        ring_mm = frames.place.manifest["options"].get("ring_mm")  # So that regions can be compared.
    model_path = None if model is None else os.fspath(model)
    settings = Settings(unit, model_path, protocol, ring, ring_mm, max_turn_deg, window_s)
    meter_for.cache_clear()
    locator = meter_for(settings).locator

    with _scratch_in(out) as scratch:
        batches = [
            Batch(frames, some, settings, scratch / table.OVERLAYS if overlays else None)
            for some in _split(entries, _BATCH_IMAGES_TO_DETECT if origin == DETECTOR else _BATCH_IMAGES)
        ]
        tally = _run(batches, workers, progress)
        _refuse_if_useless(tally, source, unit)
        _note_unused_keypoints(frames, tally)
        units = sorted({row["unit"] for row in tally.rows}) or ["celsius" if unit else "intensity"]
        header = table.columns(units, recording=any(entry.is_video for entry in entries))
        write_csv(scratch / table.TABLE, header, (map(row.get, header) for row in tally.rows))
        write_csv(scratch / table.SKIPPED, ("id", "reason", "detail"), tally.skipped)
        reasons = Counter(row["reason"] for row in tally.rows)
        chosen = {"keypoints": origin, "model": locator.model.name, "ring_mm": locator.regions.ring_mm}
        record = {
            "format_version": table.FORMAT_VERSION,
            "tool_version": __version__,
            "source": Path(source).absolute().name,
            "options": vars(settings) | chosen,
            "units": units,
            "frames": tally.frames,
            "faces": len(tally.rows),
            "readings": reasons.pop("", 0),
            "no_reading": dict(reasons.most_common()),
            "skipped": dict(Counter(reason for _, reason, _ in tally.skipped).most_common()),
            "notice": NOTICE,
        }
        (scratch / table.RECORD).write_text(json.dumps(record, indent=1))
    return CanthusResult(out, record)


def _check_out(out: Path, inputs: list[str | os.PathLike[str] | None], overwrite: bool) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file; the result needs a folder")
    present = [out / name for name in _OWN if (out / name).exists()]
    if present and not (out / table.RECORD).exists():
        raise InputError(
            f"{present[-1]} is in the way and is not part of a canthus result. Use another folder."
        )
    if present and not overwrite:
        raise InputError(
            f"{out} holds a result already. Pass --overwrite to replace it, or use another folder."
        )
    for given in filter(None, inputs):
        if any(Path(given).resolve().is_relative_to(path.resolve()) for path in present):
            raise InputError(f"{given} is part of the result that would be replaced. Use another folder.")


@contextmanager
def _scratch_in(out: Path) -> Iterator[Path]:
    """A folder whose files replace the result's once all are written. A failed run leaves nothing behind."""
    is_new = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as scratch:
            yield Path(scratch)
            with suppress(FileNotFoundError):
                (out / table.OVERLAYS).rename(Path(scratch) / "old")
            for name in _OWN:
                if (Path(scratch) / name).exists():
                    shutil.move(Path(scratch) / name, out / name)
    finally:
        if is_new and not any(out.iterdir()):
            out.rmdir()


def _split(entries: list[Entry], most_images: int) -> Iterator[list[Entry]]:
    for is_video, group in groupby(entries, lambda entry: entry.is_video):
        alike, size = list(group), 1 if is_video else most_images
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def _run(batches: list[Batch], workers: int | None, progress: bool) -> Tally:
    parts, seen = {}, Tally()
    one_video = len(batches) == 1 and batches[0].entries[0].is_video
    total, unit = (None, "frame") if one_video else (len(batches), "task")
    with progress_bar("canthus", total, unit, show=progress) as advance:
        calls = [replace(batches[0], each_frame=advance)] if one_video else batches
        with closing(run_all(calls, workers)) as results:
            for position, part in results:
                parts[position] = part
                seen.add(part)
                advance()
                if seen.unit_is_wrong():
                    return seen
    tally = Tally()
    for position in sorted(parts):
        tally.add(parts[position])
    return tally


def _refuse_if_useless(tally: Tally, source: str | os.PathLike[str], unit: str | None) -> None:
    # Faces that the detector doubts, as it does all with glasses, count only where there are no others.
    reasons = {row["reason"] for row in tally.rows}
    if unit and (tally.unit_is_wrong(least_faces=1) or reasons == {"wrong_unit"}):
        low, high = FACE_CELSIUS
        raise InputError(
            f"{source}: read as {unit}, no face is between {low:g} and {high:g} C, so that is not their unit. "
            f"Choose from {', '.join(UNITS)}, or give none to get intensities."
        )
    if not tally.frames:
        others = f" (and {len(tally.skipped) - 1:,} more)" if len(tally.skipped) > 1 else ""
        raise InputError((tally.skipped[0][2] if tally.skipped else f"{source}: holds no frame") + others)


def _note_unused_keypoints(frames: Source, tally: Tally) -> None:
    if frames.keypoints and not frames.alone:
        unused = [key for key in frames.keypoints.keys if key not in tally.keys_used]
        failed = tuple(detail for _, reason, detail in tally.skipped if reason == "bad_keypoints")
        tally.skipped += [
            (key, "no_image", "keypoints that no frame goes by")
            for key in unused
            if not any(detail.startswith(key) for detail in failed)
        ]
