"""The work of one shard: some frames of one sequence, in some of its cameras."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpe_convert.jobs.panoptic import directmhp
from hpe_convert.jobs.panoptic.frames import People, Sightings
from hpe_convert.jobs.panoptic.options import PanopticOptions
from hpe_convert.jobs.panoptic.pictures import Footage, Picture, checked_picture
from hpe_convert.jobs.panoptic.scene import build_scene
from hpe_convert.jobs.panoptic.views import view_scene
from hpe_convert.store import Shard, make_shard
from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample, Skip
from hpe_datasets.io.frames import FrameSource
from hpe_datasets.readers.panoptic import Bodies, Faces, Recording, parse_bodies, parse_faces
from hpe_datasets.readers.panoptic.labels import BODIES, FACES
from hpe_datasets.records import Heads, Item

NO_BODIES_NOTE = "no body data, so torsos were guessed"
_NO_FACES = Faces([], np.empty((0, 70, 3)), np.empty((0, 70), int))
_NO_BODIES = Bodies([], np.empty((0, 19, 3)))


@dataclass(frozen=True)
class ShardTask:
    """Images are numbered camera by camera: image `c * len(frames) + f`.

    `recording` and `pictures` have only this task's cameras and files. Where several tasks cover a frame,
    the one that `reports_bodies` lists a fault in its body file, so that it is counted once.
    """

    options: PanopticOptions
    recording: Recording
    frames: Array
    footage: list[Footage]
    pictures: FrameSource
    excluded: Array  # (C, F)
    path_prefix: str
    reports_bodies: bool

    def items(self) -> list[Item]:
        name = self.recording.name
        return [
            Item(f"{name}/00_{shot.node:02d}/{frame:08d}", self.path_prefix + shot.path(frame), None)
            for shot in self.footage
            for frame in self.frames.tolist()
        ]

    def __call__(self) -> Iterator[Shard]:
        frames = self.frames.tolist()
        seen, unread, skipped = self._label(frames)
        faults = {(camera, row): bad for row, bad in unread.items() for camera in range(len(self.footage))}
        unwanted = [(camera, row) for camera, row in np.argwhere(self.excluded).tolist()]
        faults = seen.dropped | faults | dict.fromkeys(unwanted, BadSample("excluded", "left out on request"))
        shots = _Shots(self.recording, self.items(), seen)
        yield Shard(
            skipped=skipped + [shots.skip(c * len(frames) + f, bad) for (c, f), bad in faults.items()]
        )

        sound = np.ones(self.excluded.shape, bool)
        for place in faults:
            sound[place] = False
        if self.options.images:
            yield from self._with_pictures(shots, sound)
        else:
            yield shots.shard(np.flatnonzero(sound))

    def _label(self, frames: list[int]) -> tuple[Sightings, dict[int, BadSample], list[Skip]]:
        """The heads of every frame, the frames whose faces cannot be read, and the faulty body files."""
        recording, options = self.recording, self.options
        faces, bodies = [_NO_FACES] * len(frames), [_NO_BODIES] * len(frames)
        unread, skipped, bodiless = {}, [], []
        for row, frame in enumerate(frames):
            try:
                faces[row] = parse_faces(recording.faces.read(frame), name := FACES.file_name(frame))
                if not faces[row].ids:
                    raise BadSample("no_people", f"{name} lists nobody")
            except BadSample as bad:
                unread[row] = bad
                continue
            if options.protocol:
                continue
            name = BODIES.file_name(frame)
            try:
                bodies[row] = parse_bodies(recording.bodies.read(frame), name)
            except BadSample as bad:
                bodiless.append(row)
                if self.reports_bodies:
                    skipped.append(
                        Skip(f"{recording.name}/{name}", bad.reason, bad.detail, images=0, heads=0)
                    )
        people = People.from_frames(faces, bodies)
        if options.protocol:
            return directmhp.view_people(people, recording.cameras), unread, skipped
        seen = view_scene(build_scene(people), recording.cameras, camera_frame=options.camera_frame)
        seen.note[~seen.ignore & np.isin(seen.frame, bodiless)] = NO_BODIES_NOTE
        return seen, unread, skipped

    def _with_pictures(self, shots: _Shots, sound: Array) -> Iterator[Shard]:
        """One image at a time, so that decoded frames never pile up. One without heads is not read."""
        decoded, like_directmhp = self.options.crops, bool(self.options.protocol)
        peopled = shots.peopled.reshape(sound.shape)
        yield shots.shard(np.flatnonzero(sound & ~peopled))
        for camera, footage in enumerate(self.footage):
            rows = np.flatnonzero(sound[camera] & peopled[camera])
            frames = footage.frames(self.pictures, self.frames[rows].tolist())
            size_wh = self.recording.cameras.size_wh[camera]
            for image, frame in zip(camera * len(self.frames) + rows, frames, strict=True):
                try:
                    picture = checked_picture(frame, size_wh, decoded=decoded, like_directmhp=like_directmhp)
                except BadSample as bad:
                    yield Shard(skipped=[shots.skip(int(image), bad)])
                else:
                    yield shots.shard(np.array([image]), picture)


class _Shots:
    """A task's sightings, arranged by image."""

    def __init__(self, recording: Recording, items: list[Item], seen: Sightings) -> None:
        cameras = recording.cameras
        self._group, self._items, self._seen = recording.name, items, seen
        frame_count = len(items) // len(cameras)
        self._sizes_wh = np.repeat(cameras.size_wh, frame_count, axis=0)
        self._person = np.array(seen.person, object)
        # Every (camera, person) pair, in the order of their images.
        self._camera = np.repeat(np.arange(len(cameras)), len(seen.frame))
        self._row = np.tile(np.argsort(seen.frame, kind="stable"), len(cameras))
        self._image = self._camera * frame_count + seen.frame[self._row]
        self._kept = (seen.lost == "")[self._camera, self._row]
        self._records = np.bincount(self._image, minlength=len(items)).tolist()
        self.peopled = np.bincount(self._image[self._kept], minlength=len(items)) > 0

    def skip(self, image: int, why: BadSample) -> Skip:
        """The row for an image that is left out with all its heads."""
        return Skip(self._items[image].id, why.reason, why.detail, heads=self._records[image])

    def shard(self, images: Array, picture: Picture = b"") -> Shard:
        """These ascending images with their heads, and a row for each head that is not among them."""
        seen, chosen = self._seen, np.isin(self._image, images)
        skipped = []
        for pair in np.flatnonzero(chosen & ~self._kept).tolist():
            row = self._row[pair]
            reason, detail = seen.lost[self._camera[pair], row], seen.lost_detail[row]
            skipped.append(
                Skip(f"{self._items[self._image[pair]].id}#{seen.person[row]}", reason, detail, images=0)
            )
        pairs = np.flatnonzero(chosen & self._kept)
        at = self._camera[pairs], self._row[pairs]
        heads = Heads(
            item=images.searchsorted(self._image[pairs]),
            group=[self._group] * len(pairs),
            rotation=seen.rotation[at],
            nose_xy=seen.nose_xy[at],
            edge_px=seen.edge_px[at],
            person=self._person[at[1]].tolist(),
            box_xyxy=seen.box_xyxy[at],
            note=seen.note[at].tolist(),
            ignore=seen.ignore[at],
            extra={name: column[at] for name, column in seen.extra.items()},
        )
        items = [self._items[image] for image in images.tolist()]
        return make_shard(items, [picture] * len(items), self._sizes_wh[images], heads, skipped)
