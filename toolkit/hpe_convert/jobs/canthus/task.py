"""One worker's share of a run: some images, or one recording. It is written in pieces, so memory stays flat."""

import json
import os
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice

import numpy as np

from hpe_convert.jobs.canthus.meter import CanthusMeter, Measurement
from hpe_convert.jobs.canthus.options import USUAL_FPS, CanthusOptions, MeterOptions
from hpe_convert.jobs.canthus.overlay import draw_canthi
from hpe_convert.jobs.canthus.table import Row, as_row
from hpe_convert.runtime.stage import DRAFTS, Stage, write_whole
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import BadSample
from hpe_datasets.io.frames import Entry, Frame, FrameSource, Unread
from hpe_datasets.io.images import encode_image
from hpe_datasets.io.radiometric import rescale_points
from hpe_datasets.io.recordings import Cuts, Recording
from hpe_datasets.io.video import join_videos, write_video

PIECE_FRAMES = 250
_VIDEO_CAPTION_LINES = 4
_PROOF_OF_WRONG_UNIT_FACES = 20

type Measured = Iterator[tuple[Entry, Array, list[Measurement]]]


@lru_cache(maxsize=16)
def _meter_for(options: CanthusOptions, _run_key: str, _thread: int) -> CanthusMeter:
    return CanthusMeter(**{name: getattr(options, name) for name in MeterOptions.specs()})


def unit_is_wrong(tally: Counter[str], least_faces: int = _PROOF_OF_WRONG_UNIT_FACES) -> bool:
    return tally["wrong_unit_faces"] == tally["clear_faces"] >= least_faces


@dataclass
class Piece:
    """What came of the frames with these `ids`. `skipped` has a name, reason and detail for each without a row."""

    ids: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    skipped: list[tuple[str, str, str]] = field(default_factory=list)
    ends_video: bool = False

    def skip(self, entry: Entry, reason: str, detail: str) -> None:
        named = detail if entry.name.partition("#")[0] in detail else f"{entry.name}: {detail}"
        self.skipped.append((entry.name, reason, named))


@dataclass(frozen=True)
class Task:
    """Calling it gives a tally: of pieces, frames, and faces of some kinds.

    people: the keypoints of each frame, by its id. None where the detector finds the faces.
    overlays: the file name for each entry's picture, without an extension.
    """

    name: str
    frames: FrameSource
    recording: Recording | None
    people: Mapping[str, Callable[[], Floats]] | None
    overlays: list[str]
    options: CanthusOptions
    run_key: str
    each_frame: Callable[[], object] | None = None

    def __call__(self, stage: Stage) -> Counter[str]:
        is_video, saved = self.frames.entries[0].is_video, stage.drafts / f"{self.name}.json"
        counts, state, last = json.loads(saved.read_bytes()) if saved.exists() else ({}, None, None)
        tally = Counter[str](counts)
        fps = self.options.fps or self.frames.fps(self.frames.entries[0]) or USUAL_FPS
        meter = _meter_for(self.options, self.run_key, threading.get_ident())
        meter.reset(state)
        meter.fps, meter.window_frames = fps, max(1, round(self.options.window_s * fps))
        frames, cuts = self._frames_from(tally["pieces"] * PIECE_FRAMES), Cuts(self.recording, last)
        for first in frames:
            if self.recording and tally["pieces"]:
                write_whole(saved, json.dumps([tally, meter.state(), cuts.state()]).encode())
            piece, draft = Piece(), self._draft(tally["pieces"])
            measured = self._measure(
                chain([first], islice(frames, PIECE_FRAMES - 1)), meter, cuts, piece, tally
            )
            if not self.overlays:
                deque(measured, maxlen=0)
            elif is_video:
                self._draw_video(measured, stage, draft, fps)
            else:
                self._draw_stills(measured, stage)
            stage.write(f"{draft}.json", json.dumps(vars(piece)).encode(), sync=bool(self.recording))
            tally["pieces"] += 1
            if piece.ends_video:
                break
        drawn = [stage.folder / f"{self._draft(number)}.mp4" for number in range(tally["pieces"])]
        if clips := [clip for clip in drawn if clip.exists()]:
            join_videos(clips, stage.path(f"{self.overlays[0]}.mp4"))
        stage.write(self._joined_draft, json.dumps([*meter.joined.items()]).encode())
        return tally

    def pieces(self, stage: Stage, tally: Mapping[str, int]) -> Iterator[Piece]:
        """What the call wrote, with one number for each person."""
        joined = dict(json.loads((stage.folder / self._joined_draft).read_bytes()))
        for number in range(tally.get("pieces", 0)):
            piece = Piece(**json.loads((stage.folder / f"{self._draft(number)}.json").read_bytes()))
            for row in piece.rows:
                row["face"] = joined.get(row["face"], row["face"])
            yield piece

    @property
    def _joined_draft(self) -> str:
        return f"{DRAFTS}/{self.name}-joined.json"

    def _frames_from(self, start: int) -> Iterator[Frame | Unread]:
        if len(self.frames.entries) == 1:
            return self.frames.frames(start=start)
        return self.frames.part(self.frames.entries[start:]).frames()

    def _draft(self, piece_number: int) -> str:
        return f"{DRAFTS}/{self.name}-{piece_number}"

    def _measure(
        self,
        frames: Iterable[Frame | Unread],
        meter: CanthusMeter,
        cuts: Cuts,
        piece: Piece,
        tally: Counter[str],
    ) -> Measured:
        for frame in frames:
            entry = frame.entry
            piece.ids.append(entry.id)
            if isinstance(frame, Unread):
                piece.skip(*frame)
                continue
            try:
                if entry.is_video and unit_is_wrong(tally):
                    raise BadSample("wrong_unit", "no face is at a human temperature")
                values, unit = frame.thermal(self.options.emissivity)
                if self.options.emissivity and not unit:
                    raise BadSample("fixed_emissivity", "only an R-JPEG holds what --emissivity needs")
                people, is_known = self._people(entry, piece)
                on_grid = self.options.pixels == "grid"
                scale_xy = np.ones(2) if on_grid else np.divide(frame.size_wh, values.shape[::-1])
                if people is not None and people.size:
                    people = np.dstack([rescale_points(people[..., :2], 1 / scale_xy), people[..., 2]])
                # A recording's frame without keypoints still counts as time, and is in a video's overlay.
                if self.recording:
                    if cuts.is_cut(values):
                        meter.cut()
                    faces = meter.update(values, people, unit=unit, scale_xy=1 / scale_xy)
                else:
                    faces = (
                        meter.measure(values, people, unit=unit, scale_xy=1 / scale_xy) if is_known else []
                    )
            except BadSample as bad:
                rest = f"{entry.name} and all later frames: " if entry.is_video else ""
                piece.skip(entry, bad.reason, rest + bad.detail.removeprefix(f"{entry.name}: "))
                if entry.is_video:
                    piece.ends_video = True
                    return
                continue
            if is_known:
                number = entry.number
                if number is None and self.recording:
                    number = tally["pieces"] * PIECE_FRAMES + len(piece.ids) - 1
                piece.rows += [as_row(entry.name, number, face, scale_xy) for face in faces]
                _note(entry, faces, piece, tally)
            if is_known or entry.is_video:
                yield entry, values, faces
            if self.each_frame:
                self.each_frame()

    def _people(self, entry: Entry, piece: Piece) -> tuple[Floats | None, bool]:
        """A frame's keypoints, and whether they are usable. If not, it is listed as skipped."""
        try:
            if self.people is not None and entry.id not in self.people:
                raise BadSample("no_keypoints", "no keypoints go by this name")
            return None if self.people is None else self.people[entry.id](), True
        except BadSample as bad:
            piece.skip(entry, bad.reason, bad.detail)
            return np.empty(0), False

    def _draw_stills(self, measured: Measured, stage: Stage) -> None:
        names = dict(
            zip((entry.file or entry.row for entry in self.frames.entries), self.overlays, strict=True)
        )
        for entry, values, faces in measured:
            page = "" if entry.number is None else f"/{entry.number:06d}"
            picture = encode_image(draw_canthi(values, faces, self.options.ring), lossless=True)
            stage.write(f"{names[entry.file or entry.row]}{page}.png", picture)

    def _draw_video(self, measured: Measured, stage: Stage, draft: str, fps: float) -> None:
        ring = self.options.ring
        pictures = (draw_canthi(values, faces, ring, _VIDEO_CAPTION_LINES) for _, values, faces in measured)
        if (first := next(pictures, None)) is not None:
            write_video(path := stage.path(f"{draft}.mp4"), chain([first], pictures), fps, preset="veryfast")
            with path.open("r+b") as stream:
                os.fsync(stream.fileno())


def _note(entry: Entry, faces: list[Measurement], piece: Piece, tally: Counter[str]) -> None:
    if not faces:
        piece.skipped.append((entry.name, "no_face", ""))
    clear = [
        face for face in faces if face.location and face.location.sure and face.reason != "outside_frame"
    ]
    tally.update(
        (face.unit for face in faces),
        frames=1,
        numbered_frames=int(entry.number is not None),
        clear_faces=len(clear),
        wrong_unit_faces=sum(face.reason == "wrong_unit" for face in clear),
    )
