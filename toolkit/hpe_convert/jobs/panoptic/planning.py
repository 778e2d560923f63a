"""Which frames and cameras of a sequence to label, and how they are cut into shards."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from hpe_convert.jobs.panoptic import directmhp
from hpe_convert.jobs.panoptic.exclusions import Exclusion, excluded_mask
from hpe_convert.jobs.panoptic.options import PanopticOptions
from hpe_convert.jobs.panoptic.pictures import Footage
from hpe_convert.jobs.panoptic.task import ShardTask
from hpe_convert.store import fingerprint
from hpe_datasets.arrays import Array
from hpe_datasets.errors import BadSample, InputError, Skip
from hpe_datasets.io.frames import FileFrames
from hpe_datasets.io.video import probe_video
from hpe_datasets.readers.panoptic import Recording
from hpe_datasets.readers.panoptic.sequence import list_stills, video_name
from hpe_datasets.readers.panoptic.views import HD_FPS

DEFAULT_STRIDE = 60
PICTURES_PER_SHARD = 160  # About 64 MB of HD frames.
LABELLED_IMAGES_PER_SHARD = 4096
MAX_FRAMES_PER_SHARD = 512


@dataclass
class SequencePlan:
    """`fingerprint` changes with any file that the tasks read."""

    tasks: list[ShardTask] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    cameras_by_stride: dict[str, list[int]] = field(default_factory=dict)
    fingerprint: str = ""


def plan_sequence(
    recording: Recording, options: PanopticOptions, exclusions: Sequence[Exclusion], path_prefix: str
) -> SequencePlan:
    """Raises `BadSample` if the choice of cameras or the stride leaves nothing of the sequence."""
    known, nodes, stride = recording.cameras.node.tolist(), options.cameras, options.stride
    if unknown := sorted(set(nodes or ()) - set(known)):
        detail = f"{recording.name} has no HD camera {unknown[0]}; it has {_some(recording.cameras.node)}"
        raise BadSample("unknown_camera", detail)
    rows_by_stride = defaultdict(list)
    usual_stride = stride or (DEFAULT_STRIDE if recording.spacing == 1 else 1)
    for row, node in enumerate(known):
        if nodes is None or node in nodes:
            by_protocol = options.protocol and stride is None
            rows_by_stride[_protocol_stride(recording, node) if by_protocol else usual_stride].append(row)

    faces, bodies = recording.faces, recording.bodies
    expected, has_bodies = recording.expected_frames(), bool(len(bodies.frames))
    plan = SequencePlan(skipped=list(_file_faults(recording, uses_bodies=not options.protocol)))
    digests: list[object] = [value.tobytes() for value in vars(recording.cameras).values()]
    source = FileFrames(recording.folder, entries=())  # Listing it all would go through every label file.
    for step, rows in rows_by_stride.items():
        frames = expected[expected % step == 0]
        if not len(frames):
            continue
        footage, labelled = {}, frames
        for row in rows:
            stills = list_stills(recording.folder, known[row])
            footage[row] = _choose_footage(recording, Footage(known[row], stills), labelled)
            if options.images:  # A still without labels is listed too.
                frames = np.union1d(frames, np.array([frame for frame in stills if frame % step == 0], int))
        for number, (group, per_shard) in enumerate(_camera_groups(recording, footage, options.images)):
            cameras = recording.cameras.take(group)
            excluded = excluded_mask(exclusions, recording.name, cameras.node, frames)
            for start in range(0, len(frames), per_shard):
                part = frames[start : start + per_shard]
                labels = Recording(recording.folder, cameras, faces.only(part), bodies.only(part))
                shots = [footage[row].only(part.tolist()) for row in group]
                pictures = source.part(
                    entry for shot in shots if options.images for entry in shot.entries(source.tree)
                )
                digests.append(pictures.stamp())
                left_out, reports_bodies = excluded[:, start : start + per_shard], has_bodies and number == 0
                plan.tasks.append(
                    ShardTask(options, labels, part, shots, pictures, left_out, path_prefix, reports_bodies)
                )
    if not plan.tasks:
        raise BadSample(
            "stride_selects_nothing",
            f"{recording.name}: a stride of {min(rows_by_stride)} selects nothing, as no labelled frame's number "
            f"is a multiple of it. The frames are {_some(expected)}. --stride 1 takes them all.",
        )
    plan.cameras_by_stride = {
        str(step): [known[row] for row in rows] for step, rows in rows_by_stride.items()
    }
    plan.fingerprint = fingerprint([*digests, faces.rows.tobytes(), bodies.rows.tobytes()])
    return plan


def _some(numbers: Array) -> str:
    if len(numbers) <= 12:
        return ", ".join(map(str, numbers))
    return f"{', '.join(map(str, numbers[:6]))} ... {numbers[-1]} ({len(numbers):,} in all)"


def _protocol_stride(recording: Recording, node: int) -> int:
    """The recipe goes by each video's length. Without the video, the last label stands in for it."""
    try:
        video = probe_video(recording.folder / video_name(node))
        return directmhp.stride_for(video.frame_count, video.fps or HD_FPS)
    except InputError:
        return directmhp.stride_for(recording.faces.frames[-1] + 1, HD_FPS)


def _file_faults(recording: Recording, *, uses_bodies: bool) -> Iterator[Skip]:
    """Rows for what is wrong with the sequence as a whole. They stand for no image or head."""
    for labels in [recording.faces, recording.bodies][: 1 + uses_bodies]:
        name = f"{recording.name}/{labels.kind.folder}"
        if labels.tar_damage:
            yield Skip(f"{name}.tar", "truncated_tar", labels.tar_damage, images=0, heads=0)
        elif not len(labels.frames):
            yield Skip(name, "no_body_data", "heads are labelled from their faces alone", images=0, heads=0)


def _choose_footage(recording: Recording, extracted: Footage, frames: Array) -> Footage:
    """Stills are cheaper to read, but the video wins if it has more of the frames."""
    footage, video = extracted.only(frames.tolist()), Footage(extracted.node, None)
    if not extracted.stills:
        return video
    if (stills := len(footage.stills or ())) == len(frames):
        return footage
    try:
        length = probe_video(recording.folder / video_name(footage.node)).frame_count or np.inf
    except InputError:
        return footage
    return video if (frames < length).sum() > stills else footage


def _camera_groups(
    recording: Recording, footage: dict[int, Footage], images: bool
) -> Iterator[tuple[list[int], int]]:
    """Cameras that share tasks, and the frames in each task. A video is read alone, from start to end."""
    together, with_stills = [], 0
    for row, shot in footage.items():
        if images and shot.stills is None and (recording.folder / video_name(shot.node)).exists():
            yield [row], PICTURES_PER_SHARD
        else:
            together.append(row)
            with_stills += images and shot.stills is not None
    if together:
        per_shard = LABELLED_IMAGES_PER_SHARD // len(together)
        if with_stills:
            per_shard = min(per_shard, PICTURES_PER_SHARD // with_stills)
        yield together, int(np.clip(per_shard, 1, MAX_FRAMES_PER_SHARD))
