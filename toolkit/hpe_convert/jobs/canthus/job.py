"""`canthus`: a table of canthi and readings for every face of a source."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import dl3dmm
from hpe_convert import __version__
from hpe_convert.finders.trained_faces import TrainedDetector
from hpe_convert.jobs.canthus.keypoints import open_keypoints, pair_keypoints
from hpe_convert.jobs.canthus.locate import Locator
from hpe_convert.jobs.canthus.options import CanthusOptions
from hpe_convert.jobs.canthus.people import people_in
from hpe_convert.jobs.canthus.reading import FACE_CELSIUS
from hpe_convert.jobs.canthus.reference import Setting
from hpe_convert.jobs.canthus.task import Piece, Task, unit_is_wrong
from hpe_convert.runtime.file_names import safe_names
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.runtime.output_dir import OutputDir, fingerprint
from hpe_convert.runtime.processes import run_calls
from hpe_convert.runtime.progress import progress_bar
from hpe_convert.runtime.runner import run_tasks
from hpe_convert.scoring import canthus_result as layout
from hpe_convert.store import Store, is_store
from hpe_convert.store.frames import open_frames
from hpe_datasets.errors import InputError
from hpe_datasets.io.frames import FrameSource
from hpe_datasets.io.radiometric import UNITS, get_unit
from hpe_datasets.io.recordings import Judgement, Recording, find_recordings
from hpe_datasets.io.tables import write_csv

NOTICE = (
    "Skin temperature is not body temperature. This is no medical device, and it gives no verdict on fever."
)
_TASK_IMAGES, _TASK_IMAGES_TO_DETECT = 64, 8

type Finished = list[tuple[Task, dict[str, int]]]


@dataclass(frozen=True)
class CanthusResult:
    """A result's folder, and the contents of its `canthi.json`: options and counts."""

    path: Path
    record: dict[str, Any]

    @property
    def table(self) -> Path:
        return self.path / layout.TABLE

    @property
    def people(self) -> Path:
        return self.path / layout.PEOPLE

    def to_text(self) -> str:
        record = self.record
        lines = [
            str(self.table),
            f"frames {record['frames']:,}, faces {record['faces']:,}, "
            f"readings {record['readings']:,} ({' and '.join(record['units'])})",
        ]
        for key in filter(record.get, ("no_reading", "skipped")):
            counts = ", ".join(f"{count:,} {reason}" for reason, count in record[key].items())
            lines.append(f"{key.replace('_', ' ')}: {counts}")
        if record["people"] < record["faces"]:
            lines.append(
                f"people {record['people']:,}, with a reading {record['people_read']:,}: {self.people}"
            )
        if "intensity" in record["units"]:
            lines.append("An intensity is not a temperature. For radiometric frames, give --unit.")
        return "\n".join([*lines, NOTICE])


@takes(CanthusOptions)
def canthus(source: AnyPath, out: AnyPath, options: CanthusOptions) -> CanthusResult:
    """Locate and read the inner canthi in an image, folder, zip, video or store, and write `out/canthi.csv`
    with a row for each face and `out/people.csv` with one for each person.

    Raises `InputError` if nothing can be read, or if `unit` puts the faces far outside human range.
    """
    if options.unit is not None:
        get_unit(options.unit)
    if options.reference is not None:
        Setting.parse(options.reference)
    store = Store(source) if is_store(Path(source)) else None
    frames = open_frames(source if store is None else store, options.rotate)
    recordings = find_recordings(frames, options.sequences, partial(_on_all_cores, options))
    if not recordings:
        options.refuse("a source without a recording", ["window_s", "fps"])
    network = learnt = None
    if options.network is not None:
        options.refuse("a run with --network, which finds the faces", ["keypoints"])
        detector = TrainedDetector(options.network)
        network, learnt = detector.path, detector.learnt
        options = replace(options, network=network)
    origin, points = ("network", None) if network else open_keypoints(options.keypoints, frames, store)
    if origin == "labels":
        options.refuse("a store's own labels", ["rotate", "pixels"])
    options = replace(options, protocol=options.protocol or "default")
    if options.ring_mm is None and options.protocol != "paper" and store is not None:
        options = replace(options, ring_mm=store.manifest.options.get("ring_mm"))  # So that regions compare.
    model, inputs = options.model, [source, options.keypoints, network]
    if not isinstance(model, dl3dmm.FaceModel):
        inputs.append(model)
        options = replace(options, model=model and os.path.abspath(model))  # Workers may be elsewhere.
        model = dl3dmm.load_model(model)
    ring_mm = Locator(model, options.protocol, options.ring_mm).regions.ring_mm
    record: dict[str, Any] = {
        "format_version": layout.FORMAT_VERSION,
        "tool_version": __version__,
        "source": frames.path.name,
        "options": options.entry() | {"keypoints": origin, "model": model.name, "ring_mm": ring_mm},
    }
    if network:
        record["options"]["network"] = fingerprint([network.read_bytes()])
    key = fingerprint([record, frames.stamp(), model.mean.tobytes(), *(points.stamps if points else ())])

    paired = pair_keypoints(points, frames, store) if points else {}
    ids = [entry.id for entry in frames.entries] if options.overlays else []
    overlays = [f"{layout.OVERLAYS}/{name}" for name in safe_names(ids)]
    tasks, overlay_of = [], dict(zip(ids, overlays, strict=True))
    parts = _parts(frames, recordings, _TASK_IMAGES if points else _TASK_IMAGES_TO_DETECT)
    for number, (part, recording) in enumerate(parts):
        own = (pair for entry in part.entries for pair in paired[entry.id].items())
        people = {frame: points.readers[name] for frame, name in own} if points else None
        drawn = [overlay_of[entry.id] for entry in part.entries] if overlays else []
        tasks.append(Task(str(number), part, recording, people, drawn, options, key))
    pictures = (
        name + (".mp4" if entry.is_video else ".png")
        for name, entry in zip(overlays, frames.entries, strict=False)
    )
    with OutputDir(
        out,
        layout.RESULT,
        key,
        names=chain([layout.TABLE, layout.PEOPLE, layout.SKIPPED, layout.RECORD], pictures),
        inputs=chain(inputs, frames.inputs()),
        overwrite=options.overwrite,
    ).claim() as folder:
        try:
            tally, finished = _run(folder, tasks, options, source)
            pieces = partial(_pieces, folder, finished)
            units = [unit for unit in ("celsius", "intensity") if tally[unit]]
            record["units"] = units or ["celsius" if options.unit else "intensity"]
            # One frame or video may well be given the keypoints of its whole set.
            keys = points.readers if points and len(frames.entries) > 1 else ()
            corrected = options.reference is not None
            header = layout.columns(record["units"], bool(recordings or tally["numbered_frames"]), corrected)
            record["frames"] = tally["frames"]
            record |= _write_tables(folder, header, pieces, keys, paired.values())
            record |= _write_people(folder, layout.people_columns(record["units"], corrected), finished)
            # Faces that the detector doubts, as it does all with glasses, count only where there are no others.
            all_wrong = record["no_reading"].get("wrong_unit") == record["faces"]
            if options.unit and (all_wrong or unit_is_wrong(tally, 1)):
                raise _wrong_unit(source, options)
            if not tally["frames"]:
                details = (skip[2] for piece in pieces() for skip in piece.skipped)
                first, more = next(details, f"{source}: holds no frame"), sum(1 for _ in details)
                raise InputError(first + (f" (and {more:,} more)" if more else ""))
        except InputError:
            folder.discard()
            raise
        record["notice"] = NOTICE
        if learnt:
            folder.stage.write(layout.LEARNT, learnt.to_bytes())
        folder.stage.write(layout.RECORD, json.dumps(record, indent=1).encode(), sync=True)
        folder.publish()
    return CanthusResult(Path(out), record)


def _on_all_cores(options: CanthusOptions, calls: list[Judgement]) -> list[Recording | None]:
    results: dict[int, Recording | None] = {}
    run_calls(calls, options, results.__setitem__)
    return [results[at] for at in range(len(calls))]


def _parts(
    frames: FrameSource, recordings: list[Recording], most_stills: int
) -> Iterator[tuple[FrameSource, Recording | None]]:
    """The source cut up for workers, in order. A recording is a part by itself."""
    waiting = dict(enumerate(recordings))
    place_of = {entry.id: at for at, recording in waiting.items() for entry in recording.entries}
    for at, run in groupby(frames.entries, lambda entry: place_of.get(entry.id)):
        if at is None:
            yield from ((part, None) for part in frames.part(run).parts(most_stills))
        elif recording := waiting.pop(at, None):
            yield frames.part(recording.entries), recording


def _run(
    folder: OutputDir, tasks: list[Task], options: CanthusOptions, source: AnyPath
) -> tuple[Counter[str], Finished]:
    """The tally of all tasks, and each with its own."""
    tally = Counter[str]()

    def count(counts: dict[str, int]) -> None:
        tally.update(counts)
        if options.unit and unit_is_wrong(tally):
            raise _wrong_unit(source, options)

    # A lone task runs in this process, and can show its frames go by.
    by_frame = options.progress and len(tasks) == 1 and not options.scheduler
    with progress_bar("canthus", None, "frame", show=by_frame) as advance:
        calls = {task.name: replace(task, each_frame=advance) if by_frame else task for task in tasks}
        tallies = run_tasks(folder, calls, options, "canthus", "task", count)
    return tally, list(zip(tasks, tallies, strict=True))


def _pieces(folder: OutputDir, finished: Finished) -> Iterator[Piece]:
    return (piece for task, counts in finished for piece in task.pieces(folder.stage, counts))


def _write_people(folder: OutputDir, header: list[str], finished: Finished) -> dict[str, int]:
    counts = {"people": 0, "people_read": 0}

    def rows() -> Iterator[Iterable[object]]:
        for task, tally in finished:
            faces = (row for piece in task.pieces(folder.stage, tally) for row in piece.rows)
            for person in people_in(faces, task.recording and task.recording.name):
                counts["people"] += 1
                counts["people_read"] += not person["reason"]
                yield map(person.get, header)

    write_csv(folder.stage.path(layout.PEOPLE), header, rows())
    return counts


def _write_tables(
    folder: OutputDir,
    header: list[str],
    pieces: Callable[[], Iterator[Piece]],
    keys: Iterable[str],
    paired: Iterable[dict[str, str]],
) -> dict[str, Any]:
    """Write the rows and the skips, among them the `keys` of keypoints without a frame. Gives their counts."""
    reasons, skipped, unused = Counter[str](), Counter[str](), dict.fromkeys(keys)
    key_of = {frame: key for each in paired for frame, key in each.items()}

    def rows() -> Iterator[Iterable[object]]:
        for piece in pieces():
            reasons.update(row["reason"] for row in piece.rows)
            skipped.update(reason for _, reason, _ in piece.skipped)
            for frame in key_of.keys() & piece.ids:
                unused.pop(key_of[frame], None)
            yield from (map(row.get, header) for row in piece.rows)

    write_csv(folder.stage.path(layout.TABLE), header, rows())
    listed = (skip for piece in (pieces() if skipped else ()) for skip in piece.skipped)
    orphans = ((key, "no_image", "keypoints that no frame goes by") for key in unused)
    write_csv(folder.stage.path(layout.SKIPPED), ("id", "reason", "detail"), chain(listed, orphans))
    return {
        "faces": reasons.total(),
        "readings": reasons.pop("", 0),
        "no_reading": dict(reasons.most_common()),
        "skipped": dict((skipped + Counter(no_image=len(unused))).most_common()),
    }


def _wrong_unit(source: AnyPath, options: CanthusOptions) -> InputError:
    low, high = FACE_CELSIUS
    return InputError(
        f"{source}: read as {options.unit}, no face is between {low:g} and {high:g} C, so that is not their unit. "
        f"Choose from {', '.join(UNITS)}, or give none to get intensities."
    )
