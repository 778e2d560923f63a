"""Video files: every frame in order, or exactly the frames asked for.

A frame's index is its zero-based position among the decoded frames. It is never derived from a time.
A fault of the file raises `InputError`; one of the moment, such as a file gone, `OSError` or `MemoryError`.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.images import require_memory
from hpe_datasets.io.orientation import display_orientation, turn

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.packet import Packet
    from av.video.frame import VideoFrame
    from av.video.reformatter import VideoReformatter
    from av.video.stream import VideoStream

VIDEO_SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"})
MAX_FRAME_PIXELS = 8192 * 8192
_OPENING_PACKETS = 32  # After a key frame, those that may still name frames from before it.
_FRAMES_IN_DECODER = 4  # In units of what `require_memory` allows for one picture.


@dataclass(frozen=True)
class VideoInfo:
    """What a video's header says, before any turn. `frame_count` is 0 and `fps` is None where it does not say."""

    size_wh: tuple[int, int]
    fps: float | None
    frame_count: int


@dataclass(frozen=True)
class _Timeline:
    """The packets of a video in decoding order, and `shown_pts`, the time stamp of each frame index."""

    pts: NDArray[np.int64]
    dts: NDArray[np.int64]
    is_key: NDArray[np.bool_]
    shown_pts: NDArray[np.int64]
    cut_short: bool


def probe_video(path: Path) -> VideoInfo:
    """Read a video's header. Raises InputError if there is no such file, or it is no readable video."""
    if not path.exists():
        raise InputError(f"{path}: no such video")
    with _open(path) as (_, stream):
        rate = stream.average_rate or stream.guessed_rate
        size_wh = stream.codec_context.width, stream.codec_context.height
        return VideoInfo(size_wh, float(rate) if rate else None, stream.frames)


def frame_clock(path: Path) -> Callable[[int], float]:
    """From a frame's index to its seconds after the first, by the time stamps, since phones vary their rate.

    Where those cannot be told apart it goes by the header's rate, and without one it gives NaN.
    """
    import av

    with _open(path) as (container, stream):
        rate, tick_s = stream.average_rate or stream.guessed_rate, float(stream.time_base or 0)
        if timeline := _timeline_of(path):
            stamps = timeline.shown_pts
        else:
            shown: list[Any] = []
            with suppress(av.InvalidDataError):  # The frames before the damage still have their times.
                shown.extend(each.pts for each in container.demux(stream) if each.size)
            stamps = np.array([] if None in shown or len({*shown}) < len(shown) else sorted(shown), np.int64)

    def seconds(index: int) -> float:
        if tick_s and index < len(stamps):
            return float(stamps[index] - stamps[0]) * tick_s
        return index / float(rate) if rate else float("nan")

    return seconds


def iter_frames(path: Path, start: int = 0, stride: int = 1) -> Iterator[NDArray[Any]]:
    """Every `stride`-th frame from `start` on, upright: (H, W, 3) BGR, or (H, W) with its bit depth if grey.

    Raises InputError at the first damage, because the indices after it would be wrong.
    """
    from av.video.reformatter import VideoReformatter

    if start and (timeline := _timeline_of(path)) and not timeline.cut_short:
        for _, pixels in read_frames(path, range(start, len(timeline.shown_pts), stride)):
            if isinstance(pixels, BadSample):
                raise pixels
            yield pixels
        return
    converter = VideoReformatter()
    for frame in islice(_in_order(path), start, None, stride):
        yield _pixels(frame, converter)


def read_frames(path: Path, indices: Iterable[int]) -> Iterator[tuple[int, NDArray[Any] | BadSample]]:
    """Each of `indices` once, ascending, with its pixels (as `iter_frames`) or the reason there are none.

    The reasons are `unreadable_video`, `short_video` and `damaged_frame`. From an MP4, only the packets
    that the wanted frames can depend on are decoded.
    """
    from av.video.reformatter import VideoReformatter

    wanted, converter = sorted(set(indices)), VideoReformatter()
    done = 0
    try:
        timeline = _timeline_of(path)
        found = _by_counting(path, wanted) if timeline is None else _by_time_stamp(path, timeline, wanted)
        for index, frame in found:
            while wanted[done] < index:
                yield wanted[done], _absent(path, wanted[done], timeline)
                done += 1
            yield index, _pixels(frame, converter)
            done += 1
    except InputError as error:
        yield from ((index, BadSample("unreadable_video", str(error))) for index in wanted[done:])
    else:
        yield from ((index, _absent(path, index, timeline)) for index in wanted[done:])


def write_video(path: Path, frames_bgr: Iterable[NDArray[np.uint8]], fps: float, **x264_options: str) -> None:
    """Write 8-bit BGR frames of one size as H.264. Options go to the encoder, such as `crf="20"`."""
    import av

    with av.open(str(path.resolve()), "w") as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), x264_options)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        for index, pixels in enumerate(frames_bgr):
            if index == 0:
                encoder.height, encoder.width = pixels.shape[:2]
                # Halved colour planes, which every player reads, need even sides.
                encoder.pix_fmt = "yuv444p" if encoder.height % 2 or encoder.width % 2 else "yuv420p"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="bgr24")))
        container.mux(stream.encode(None))


def join_videos(clips: Iterable[Path], path: Path) -> None:
    """Put clips that `write_video` wrote with the same settings end to end, without encoding them again."""
    import av

    with av.open(str(path.resolve()), "w") as joined:
        elapsed, first_dts = 0, None
        for clip in clips:
            with av.open(str(clip.resolve())) as container:
                start, stream = elapsed, container.streams.video[0]
                if not joined.streams:
                    joined.add_stream_from_template(stream)
                for packet in container.demux(stream):
                    if packet.pts is not None and packet.dts is not None:
                        # The lead of decoding over showing is less in a very short clip, and must not jump.
                        first_dts = packet.dts if first_dts is None else first_dts
                        packet.pts, packet.dts = packet.pts + start, first_dts + elapsed
                        packet.stream = joined.streams.video[0]
                        elapsed += packet.duration or 0
                        joined.mux(packet)


@contextmanager
def _open(
    path: Path, *, probe: bool = True, strict: bool = True
) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Opening decodes a frame to `probe` the stream. An MP4's header makes that unnecessary."""
    import av

    # The whitelist keeps a playlist that is named like a video from opening addresses.
    options = {"protocol_whitelist": "file"} | ({} if probe else {"skip_frame": "all"})
    pixel_count = 0
    try:
        with av.open(str(path.resolve()), options=options) as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise InputError(f"{path}: holds no video that can be decoded")
            stream = container.streams.video[0]
            decoder = stream.codec_context
            if (pixel_count := decoder.width * decoder.height) > MAX_FRAME_PIXELS:
                raise InputError(f"{path}: frames of {decoder.width} x {decoder.height} pixels are too large")
            # Without this the decoder paints over damage with pixels from other frames.
            decoder.options = {"err_detect": "explode"} if strict else {}
            decoder.thread_count = 1
            yield container, stream
    except av.FFmpegError as error:
        _require_damage(error, path, pixel_count)
        raise InputError(f"{path}: not a video, or damaged or cut short ({error.strerror})") from error


def _require_damage(error: Exception, path: Path, pixel_count: int) -> None:
    """Raise the fault of the moment behind an error, if there is one. FFmpeg's own codes do not tell."""
    if isinstance(error, MemoryError):
        raise MemoryError(f"no memory to decode {path}") from error
    require_memory(_FRAMES_IN_DECODER * pixel_count)
    try:
        with path.open("rb") as stream:
            while isinstance(error, OSError) and stream.read(1 << 20):
                pass
    except OSError as fault:
        raise OSError(fault.errno, fault.strerror, str(path)) from error


class _Decoder:
    """Decodes a run of packets from a key frame on, and raises `av.InvalidDataError` at damage.

    Just after the key frame of an open GOP, sound H.264 releases frames from before it, and a strict decoder
    objects that it has none. So there, a lenient one is asked whether any pixels had to be made up.
    """

    def __init__(self, path: Path, stream: VideoStream) -> None:
        self._path, self._codec = path, stream.codec_context
        self._opening: list[tuple[Packet[Any], bool]] = []

    def decode(self, packet: Packet[Any], *, wanted: bool = True) -> list[VideoFrame]:
        """The frames that are due. A packet that is not `wanted` is decoded only if others depend on it."""
        import av

        if len(self._opening) <= _OPENING_PACKETS:
            self._opening.append((packet, wanted))
        self._codec.skip_frame = "DEFAULT" if wanted else "NONREF"
        try:
            frames = self._codec.decode(packet)
        except av.InvalidDataError:
            in_opening = self._codec.name == "h264" and len(self._opening) <= _OPENING_PACKETS
            if in_opening and (due := self._second_opinion()) is not None:
                return due
            raise
        if not all(map(_is_whole, frames)):  # Some damage is painted over even by a strict decoder.
            raise av.InvalidDataError(0, "a frame is incomplete")
        return frames

    def finish(self) -> list[VideoFrame]:
        """The frames still held. Another run may follow."""
        frames = self._codec.decode(None)
        self._codec.flush_buffers()
        self._opening.clear()
        return list(takewhile(_is_whole, frames))

    def _second_opinion(self) -> list[VideoFrame] | None:
        """The frames that were due with the last packet, or None if it is damaged."""
        import av

        frames, due = [], []
        with _open(self._path, probe=False, strict=False) as (_, stream):
            lenient = stream.codec_context
            try:
                for packet, wanted in self._opening:
                    shown = av.Packet(bytes(packet))  # Without the flag that would hide its frame from us.
                    shown.pts, shown.dts = packet.pts, packet.dts
                    lenient.skip_frame = "DEFAULT" if wanted else "NONREF"
                    frames += (due := lenient.decode(shown))
                frames += lenient.decode(None)
            except av.InvalidDataError:
                return None
        first, last = self._opening[0][0], self._opening[-1][0]
        is_leading = first.pts is not None and last.pts is not None and last.pts < first.pts
        came_out = is_leading or any(frame.pts == last.pts for frame in frames)
        if not came_out or not all(map(_is_whole, frames)):
            return None
        hidden = {packet.pts for packet, _ in self._opening if packet.is_discard}
        return [frame for frame in due if frame.pts not in hidden]


def _is_whole(frame: VideoFrame) -> bool:
    return not (frame.is_corrupt or frame.decode_error_flags)


def _in_order(path: Path) -> Iterator[VideoFrame]:
    with _open(path) as (container, stream):
        decoder = _Decoder(path, stream)
        for packet in container.demux(stream):
            yield from decoder.decode(packet)


def _pixels(frame: VideoFrame, converter: VideoReformatter) -> NDArray[Any]:
    from av.sidedata.sidedata import SideDataContainer, Type

    name = frame.format.name
    target = "gray" if name == "gray" else "gray16le" if name.startswith("gray") else "bgr24"
    pixels = converter.reformat(frame, format=target, threads=1).to_ndarray()
    # Not `frame.side_data`, which ties the frame into a cycle that outlives it.
    matrix = SideDataContainer(frame).get(Type.DISPLAYMATRIX)  # type: ignore[call-arg]
    if matrix is None:
        return np.ascontiguousarray(pixels)
    return turn(pixels, display_orientation(np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)))


def _absent(path: Path, index: int, timeline: _Timeline | None) -> BadSample:
    if timeline is not None and 0 <= index < len(timeline.shown_pts):
        return BadSample("damaged_frame", f"{path}: frame {index} or one it depends on is damaged")
    return BadSample("short_video", f"{path} ends before frame {index}")


def _timeline_of(path: Path) -> _Timeline | None:
    status = path.stat()
    return _timeline(path, (status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=64)
def _timeline(path: Path, _stamp: tuple[int, int]) -> _Timeline | None:
    """List the packets without decoding them; None where time stamps cannot tell the frames' order."""
    with _open(path, probe=False) as (container, stream):
        if "mp4" not in container.format.name:
            return None
        rows = [
            (packet.pts, packet.dts, packet.is_keyframe, packet.is_discard)
            for packet in container.demux(stream)
            if packet.pts is not None and packet.dts is not None and not packet.is_corrupt
        ]
        cut_short = len(rows) < stream.frames
    pts, dts, is_key, is_hidden = np.array(rows, np.int64).reshape(-1, 4).T
    if not len(pts) or len(np.unique(pts)) < len(pts):
        return None
    if (np.diff(pts) > 0).all():
        # B-frames under rising stamps mean that the file was stamped in decoding order.
        with _open(path) as (_, stream):
            if stream.codec_context.has_b_frames:
                return None
    # A file that was cut at an open GOP starts with frames that cannot be decoded, and are not counted.
    shown = np.sort(pts[(is_hidden == 0) & (pts >= pts[is_key.argmax()])])
    if cut_short:
        # A lost packet may have been shown before some that were kept, which would renumber those.
        shown = shown[shown <= dts[-1]]
    return _Timeline(pts, dts, is_key.astype(bool), shown, cut_short)


def _by_counting(path: Path, wanted: list[int]) -> Iterator[tuple[int, VideoFrame]]:
    chosen = set(wanted)
    frames = enumerate(islice(_in_order(path), max([-1, *wanted]) + 1))
    return ((index, frame) for index, frame in frames if index in chosen)


def _by_time_stamp(path: Path, timeline: _Timeline, wanted: list[int]) -> Iterator[tuple[int, VideoFrame]]:
    import av

    index_of = {int(timeline.shown_pts[i]): i for i in wanted if 0 <= i < len(timeline.shown_pts)}
    needed = _needed_packets(timeline, list(index_of))
    if not needed.any():
        return
    needed_pts = set(timeline.pts[needed].tolist())
    last_pts = timeline.pts[needed][-1]
    intact: dict[int | None, int] = {}
    with _open(path, probe=False) as (container, stream):
        decoder = _Decoder(path, stream)

        def keep(frames: list[VideoFrame]) -> list[tuple[int, VideoFrame]]:
            return [(intact.pop(f.pts), f) for f in frames if f.pts in intact]

        container.seek(int(timeline.dts[needed][0]), stream=stream)
        key_pts = None  # The key frame that the current unbroken run of packets began with.
        for packet in container.demux(stream):
            pts, running = packet.pts, key_pts is not None
            if pts not in needed_pts:
                key_pts = None
            elif key_pts is None and packet.is_keyframe:
                key_pts = pts
            if pts is not None and key_pts is not None and pts >= key_pts:
                try:
                    frames = decoder.decode(packet, wanted=pts in index_of)
                except av.InvalidDataError as error:
                    _require_damage(error, path, stream.codec_context.width * stream.codec_context.height)
                    key_pts, running = None, True
                else:
                    if pts in index_of:
                        intact[pts] = index_of[pts]
                    yield from keep(frames)
            if pts == last_pts or (running and key_pts is None):
                yield from keep(decoder.finish())
            if pts == last_pts:
                return


def _needed_packets(timeline: _Timeline, wanted_pts: list[int]) -> NDArray[np.bool_]:
    """Mark each wanted packet and those between it and the last key frame shown before it."""
    keys = np.flatnonzero(timeline.is_key)
    positions = np.flatnonzero(np.isin(timeline.pts, wanted_pts))
    before = np.searchsorted(timeline.pts[keys], timeline.pts[positions], side="right") - 1
    needed = np.zeros(len(timeline.pts), bool)
    for key, position in zip(before, positions, strict=True):
        if key >= 0:
            needed[keys[key] : position + 1] = True
    return needed
