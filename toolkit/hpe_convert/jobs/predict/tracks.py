"""Follow each person through a video's drafts, and smooth their pose along the track."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from hpe_convert.boxes import box_centre, box_side, head_box
from hpe_convert.finders.heads import FoundHeads
from hpe_convert.finders.tracker import Sighting, Tracker
from hpe_convert.jobs.predict.drafts import Part, read_drafts, write_drafts
from hpe_convert.metrics import geodesic_deg
from hpe_convert.runtime.options import ParallelOptions
from hpe_convert.runtime.output_dir import OutputDir
from hpe_convert.runtime.runner import run_tasks
from hpe_convert.runtime.stage import Stage
from hpe_datasets.arrays import Floats
from hpe_datasets.conventions import angles_to_matrix, matrix_to_angles
from hpe_datasets.io.frames import Unread
from hpe_datasets.io.video import frame_clock
from hpe_datasets.rotations import nearest_rotation

_SIGMA_S = 0.07  # Keeps nine tenths of a shake of the head once a second.
_WINDOW_S, _MOST_NEIGHBOURS = 2.5 * _SIGMA_S, 16
_STRAY_DEG = (
    40.0  # From the neighbours' middle pose: a head taken for its own back, or a cut to someone else.
)
_DOUBTFUL_WEIGHT = 0.1
_REACH_SIDES = 0.8

type Results = Iterator[FoundHeads | Unread]


def follow_videos(parts: list[Part], smooth: bool, out: OutputDir, options: ParallelOptions) -> list[Part]:
    """The same parts, with tracks and times in the drafts of each video."""
    videos = [at for at, part in enumerate(parts) if part.source.entries[0].is_video and part.found]
    tasks = {f"tracks-{at}": partial(_follow, f"tracks-{at}", parts[at], smooth) for at in videos}
    followed = list(parts)
    for at, done in zip(videos, run_tasks(out, tasks, options, "tracks", "video"), strict=True):
        drafts = {out.stage.folder / name: count for name, count in done.items()}
        followed[at] = parts[at]._replace(drafts=drafts)
    return followed


def _follow(name: str, part: Part, smooth: bool, stage: Stage) -> dict[str, int]:
    clock = frame_clock(next(part.source.inputs()))
    results = tracked(read_drafts(part.drafts), part.source.entries[0].path, clock)
    return write_drafts(smoothed(results) if smooth else results, name, stage)


def tracked(results: Iterable[FoundHeads | Unread], video: str, clock: Callable[[int], float]) -> Results:
    """One video's results, in order, each with its time and its heads' tracks."""
    tracker = Tracker()
    for heads in results:
        if isinstance(heads, Unread):
            tracker.update([])
            yield heads
            continue
        boxes = head_box(*heads.pose)
        places = zip(box_centre(boxes).tolist(), (_REACH_SIDES * box_side(boxes)).tolist(), strict=True)
        people = tracker.update([Sighting(xy, reach_px) for xy, reach_px in places])
        names = [f"{video}#t{person}" for person in people]
        yield heads._replace(track=names, time_s=clock(heads.entry.number or 0))


def smoothed(results: Iterable[FoundHeads | Unread]) -> Results:
    """Tracked results with each pose drawn towards those just before and after it. It holds a few frames."""
    before, ahead = deque[FoundHeads](maxlen=_MOST_NEIGHBOURS), deque[FoundHeads | Unread]()

    def next_result() -> FoundHeads | Unread:
        if isinstance(heads := ahead.popleft(), Unread):
            return heads
        others = [each for each in (*before, *ahead) if isinstance(each, FoundHeads)]
        before.append(heads)
        return _smooth(heads, [each for each in others if abs(each.time_s - heads.time_s) <= _WINDOW_S])

    for result in results:
        ahead.append(result)
        if len(ahead) > _MOST_NEIGHBOURS:
            yield next_result()
    while ahead:
        yield next_result()


def _smooth(heads: FoundHeads, neighbours: Sequence[FoundHeads]) -> FoundHeads:
    assert heads.track and heads.expected_error_deg is not None and heads.landmarks is not None
    frames = [heads, *neighbours]
    tracks = np.concatenate([each.track or () for each in frames])
    offset_s = np.concatenate([[each.time_s - heads.time_s] * len(each.person) for each in frames])
    euler_deg, nose_xy, edge_px, error_deg, ignore = (
        np.concatenate([getattr(each, name) for each in frames])
        for name in ("euler_deg", "nose_xy", "edge_px", "expected_error_deg", "ignore")
    )
    rotation = angles_to_matrix(euler_deg)
    values = np.column_stack([rotation.reshape(-1, 9), nose_xy, edge_px])
    weight = np.exp(-0.5 * (offset_s / _SIGMA_S) ** 2) * np.where(ignore, _DOUBTFUL_WEIGHT, 1) / error_deg**2
    fitted, errors, landmarks = [], heads.expected_error_deg.copy(), heads.landmarks.copy()
    for own, track in enumerate(heads.track):
        rows = np.flatnonzero(tracks == track)
        apart_deg = geodesic_deg(rotation[rows, None], rotation[rows])
        rows = rows[apart_deg[(apart_deg @ weight[rows]).argmin()] < _STRAY_DEG]
        if rows[0] != own:
            errors[own], landmarks[own] = error_deg[[own, *rows]].max(), np.nan
        fitted.append(_line_at_zero(offset_s[rows], weight[rows]) @ values[rows])
    turn, nose_xy, edge_px = np.split(np.array(fitted), [9, 11], axis=1)
    # At the end of a track a line may overshoot, which must not leave a cube without size.
    edge_px = edge_px[:, 0].clip(heads.edge_px / 2, heads.edge_px * 2)
    euler_deg = matrix_to_angles(nearest_rotation(turn.reshape(-1, 3, 3)))
    return heads._replace(
        euler_deg=euler_deg, nose_xy=nose_xy, edge_px=edge_px, expected_error_deg=errors, landmarks=landmarks
    )


def _line_at_zero(offset_s: Floats, weight: Floats) -> Floats:
    """The shares of values that give their weighted straight line at no offset. A mean would lag at a track's ends."""
    share = weight / weight.sum()
    mean_s = share @ offset_s
    spread = share @ (offset_s - mean_s) ** 2 + 1e-6
    return np.asarray(share * (1 - mean_s * (offset_s - mean_s) / spread))
