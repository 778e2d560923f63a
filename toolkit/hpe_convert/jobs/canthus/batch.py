"""One worker's share of a run: some images, or one video."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePosixPath

from hpe_convert.jobs.canthus.meter import CanthusMeter, Measurement
from hpe_convert.jobs.canthus.overlay import draw_canthi
from hpe_convert.jobs.canthus.sources import Entry, Source
from hpe_convert.jobs.canthus.table import Row, as_row
from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.images import encode_image
from hpe_datasets.io.radiometric import one_channel
from hpe_datasets.io.video import iter_frames, probe_video, write_video

_USUAL_FPS = 25.0
_VIDEO_CAPTION_LINES = 4
_PROOF_OF_WRONG_UNIT_FACES = 20


@dataclass(frozen=True)
class Settings:
    """The arguments of `CanthusMeter` in a form that can go to another process, and the window in seconds."""

    unit: str | None
    model: str | None
    protocol: str
    ring: int
    ring_mm: float | None
    max_turn_deg: float
    window_s: float


@lru_cache(maxsize=1)
def meter_for(settings: Settings) -> CanthusMeter:
    """Made once in each process of a run."""
    return CanthusMeter(**{name: value for name, value in vars(settings).items() if name != "window_s"})


@dataclass
class Tally:
    """What came of some frames. `skipped` has an id, a reason and a detail for each frame without a row."""

    rows: list[Row] = field(default_factory=list)
    skipped: list[tuple[str, str, str]] = field(default_factory=list)
    keys_used: set[str | None] = field(default_factory=set)
    frames: int = 0
    clear_faces: int = 0
    wrong_unit_faces: int = 0

    def add(self, other: Tally) -> None:
        self.rows += other.rows
        self.skipped += other.skipped
        self.keys_used |= other.keys_used
        self.frames += other.frames
        self.clear_faces += other.clear_faces
        self.wrong_unit_faces += other.wrong_unit_faces

    def unit_is_wrong(self, least_faces: int = _PROOF_OF_WRONG_UNIT_FACES) -> bool:
        return self.wrong_unit_faces == self.clear_faces >= least_faces


@dataclass(frozen=True)
class Batch:
    """Calling it does the work. Overlays, if wanted, are written under the folder `overlays`."""

    source: Source
    entries: Sequence[Entry]
    settings: Settings
    overlays: Path | None
    each_frame: Callable[[], object] | None = None

    def __call__(self) -> Tally:
        tally = Tally()
        for entry in self.entries:
            try:
                (self._video if entry.is_video else self._still)(entry, tally)
            except BadSample as error:
                named = error.detail if entry.name in error.detail else f"{entry.name}: {error.detail}"
                tally.skipped.append((entry.name, error.reason, named))
        return tally

    def _still(self, entry: Entry, tally: Tally) -> None:
        meter = meter_for(self.settings)
        key, people = self.source.people(entry)
        tally.keys_used.add(key)
        values, unit = self.source.read(entry)
        faces = meter.measure(values, people, unit=unit)
        self._note(entry.name, None, faces, tally)
        if self.overlays:
            picture = draw_canthi(values, faces, meter.ring)
            _overlay_path(self.overlays, entry.name, ".png").write_bytes(encode_image(picture, lossless=True))

    def _video(self, entry: Entry, tally: Tally) -> None:
        path, meter = self.source.video_path(entry), meter_for(self.settings)
        try:
            fps = probe_video(path).fps or _USUAL_FPS
        except InputError as error:
            raise BadSample("unreadable_video", str(error)) from error
        meter.reset()
        meter.window_frames = max(1, round(self.settings.window_s * fps))
        measured = self._video_frames(entry, path, meter, tally)
        if self.overlays:
            pictures = (
                draw_canthi(values, faces, meter.ring, _VIDEO_CAPTION_LINES) for values, faces in measured
            )
            write_video(_overlay_path(self.overlays, entry.name, ".mp4"), pictures, fps, preset="veryfast")
        else:
            deque(measured, maxlen=0)

    def _video_frames(
        self, entry: Entry, path: Path, meter: CanthusMeter, tally: Tally
    ) -> Iterator[tuple[Array, list[Measurement]]]:
        done = 0
        try:
            for index, pixels in enumerate(iter_frames(path)):
                values = one_channel(pixels, entry.name)
                try:
                    key, people = self.source.people(entry, index)
                except BadSample as error:
                    tally.skipped.append((f"{entry.name}#{index}", error.reason, error.detail))
                    faces = meter.update(values, [])
                else:
                    tally.keys_used.add(key)
                    faces = meter.update(values, people)
                    self._note(f"{entry.name}#{index}", index, faces, tally)
                done += 1
                yield values, faces
                if self.each_frame:
                    self.each_frame()
                if tally.unit_is_wrong():
                    raise BadSample("wrong_unit", f"{entry.name}: no face is at a human temperature")
        except InputError as error:
            reason = error.reason if isinstance(error, BadSample) else "damaged_frame"
            tally.skipped.append(
                (f"{entry.name}#{done}", reason, f"{entry.name}, from frame {done} on: {error}")
            )

    @staticmethod
    def _note(name: str, frame: int | None, faces: list[Measurement], tally: Tally) -> None:
        tally.frames += 1
        tally.rows += [as_row(name, frame, face) for face in faces]
        if not faces:
            tally.skipped.append((name, "no_face", ""))
        clear = [
            face for face in faces if face.location and face.location.sure and face.reason != "outside_frame"
        ]
        tally.clear_faces += len(clear)
        tally.wrong_unit_faces += sum(face.reason == "wrong_unit" for face in clear)


def _overlay_path(folder: Path, name: str, suffix: str) -> Path:
    """Names come from zips and stores too, so one that could leave the folder is replaced."""
    parts = PurePosixPath(name).parts
    if (
        not parts
        or name.startswith("/")
        or ".." in parts
        or set(name) & set("\\:\0")
        or max(len(os.fsencode(p)) for p in parts) > 240
    ):
        name = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
    path = folder / (name + suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
