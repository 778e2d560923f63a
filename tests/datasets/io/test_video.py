import av
import cv2
import numpy as np
import pytest
from support.pictures import OPEN_GOP_FRAMES, copy_video_from, write_open_gop_video, write_turned_video

from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io.video import iter_frames, probe_video, read_frames, write_video

COUNT = 130
B_FRAMES = "keyint=40:min-keyint=40:scenecut=0:bframes=3:b-adapt=0"
TEXTURE = cv2.resize(np.random.default_rng(0).integers(0, 255, (12, 60, 3), np.uint8), (480, 96))


def numbered(index):
    """A moving texture under eight blocks that spell the index in binary."""
    frame = TEXTURE[:, index : index + 128].copy()
    frame[:16] = np.repeat(255 * (index >> np.arange(8) & 1), 16)[None, :, None]
    return frame


def number_of(frame):
    return int((frame[8, 8::16, 1] > 127) @ (1 << np.arange(8)))


def make(path, params=B_FRAMES):
    write_video(path, map(numbered, range(COUNT)), 30000 / 1001, **{"x264-params": params})
    return path


def remux(source, target, shift_frames=0, **options):
    with av.open(source) as old, av.open(target, "w", options=options) as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in old.demux(video=0):
            if packet.dts is not None:
                packet.pts -= shift_frames * packet.duration
                packet.dts -= shift_frames * packet.duration
                packet.stream = stream
                new.mux(packet)
    return target


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return make(tmp_path_factory.mktemp("video") / "clip.mp4")


def test_header_and_plain_iteration(video):
    info = probe_video(video)
    assert (info.size_wh, info.frame_count) == ((128, 96), COUNT)
    assert info.fps == pytest.approx(29.97, abs=0.001)
    assert [number_of(frame) for frame in iter_frames(video)] == list(range(COUNT))
    with av.open(video) as container:
        assert sum(f.pict_type == av.video.frame.PictureType.B for f in container.decode(video=0)) > 80


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("closed.mp4", B_FRAMES),
        ("open.mp4", B_FRAMES + ":open-gop=1"),
        ("deep.mp4", "keyint=250:bframes=8:b-adapt=0:ref=6"),
        ("intra.mp4", "keyint=1"),
        ("no_b.mp4", "keyint=25:bframes=0"),
        ("other.mkv", B_FRAMES),
        ("other.avi", B_FRAMES),
    ],
)
def test_picked_frames_equal_a_full_decode_at_any_stride(tmp_path, name, params):
    path = make(tmp_path / name, params)
    every = list(iter_frames(path))
    rng = np.random.default_rng(1)
    choices = [range(0, COUNT, stride) for stride in (1, 2, 3, 7, 39, 60)]
    choices += [[index] for index in (38, 39, 40, 41, COUNT - 1)]
    choices += [rng.choice(COUNT, 5).tolist() for _ in range(10)]
    for wanted in choices:
        picked = list(read_frames(path, wanted))
        assert [index for index, _ in picked] == sorted(set(wanted))
        for index, frame in picked:
            assert number_of(frame) == index
            np.testing.assert_array_equal(frame, every[index])


def test_frames_hidden_by_an_edit_list_are_not_counted(video, tmp_path):
    path = remux(video, tmp_path / "trimmed.mp4", shift_frames=5)
    assert number_of(next(iter_frames(path))) == 5
    assert [number_of(frame) for _, frame in read_frames(path, [0, 1, 50, 124])] == [5, 6, 55, 129]


def test_time_stamps_in_decoding_order_are_not_trusted(video, tmp_path):
    with av.open(video) as old, av.open(tmp_path / "restamped.mp4", "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for number, packet in enumerate(list(old.demux(video=0))[:-1]):
            packet.pts = packet.dts = number * packet.duration
            packet.stream = stream
            new.mux(packet)
    picked = read_frames(tmp_path / "restamped.mp4", range(0, COUNT, 3))
    assert [number_of(frame) for _, frame in picked] == list(range(0, COUNT, 3))


def test_short_missing_and_unreadable_videos(video, tmp_path):
    last, past = (frame for _, frame in read_frames(video, [COUNT - 1, COUNT]))
    assert (number_of(last), past.reason) == (COUNT - 1, "short_video")
    (tmp_path / "cut.mp4").write_bytes(video.read_bytes()[:5000])
    (tmp_path / "empty.mp4").touch()
    for name in ("cut.mp4", "empty.mp4"):
        assert [f.reason for _, f in read_frames(tmp_path / name, [0, 9])] == ["unreadable_video"] * 2
        with pytest.raises(InputError, match=name):
            probe_video(tmp_path / name)
    with pytest.raises(FileNotFoundError, match=r"missing\.mp4"):
        list(read_frames(tmp_path / "missing.mp4", [0]))
    with pytest.raises(InputError, match=r"missing\.mp4"):
        probe_video(tmp_path / "missing.mp4")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_turned_and_mirrored_videos_are_upright(tmp_path, orientation, suffix):
    path = write_turned_video(tmp_path / f"clip{suffix}", map(numbered, range(6)), orientation)
    assert [number_of(frame) for frame in iter_frames(path)] == list(range(6))
    ((_, frame),) = read_frames(path, [4])
    assert np.abs(frame.astype(int) - numbered(4)).mean() < 3


@pytest.fixture(scope="module")
def open_gop(tmp_path_factory):
    return write_open_gop_video(tmp_path_factory.mktemp("open") / "clip.mp4", map(numbered, range(60)))


def test_each_frame_of_an_open_gop_can_be_read_by_itself(open_gop):
    for index, expected in enumerate(iter_frames(open_gop)):
        ((_, frame),) = read_frames(open_gop, [index])
        np.testing.assert_array_equal(frame, expected)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("key_frame", [1, 2, 3])
def test_a_copy_cut_at_an_open_gop_gives_what_a_player_shows(open_gop, tmp_path, key_frame, suffix):
    path = copy_video_from(open_gop, tmp_path / f"end{suffix}", key_frame)
    with av.open(path) as container:
        shown = [number_of(frame.to_ndarray(format="bgr24")) for frame in container.decode(video=0)]
    assert shown == list(range(OPEN_GOP_FRAMES * key_frame, 60))
    assert [number_of(frame) for frame in iter_frames(path)] == shown
    assert [number_of(frame) for _, frame in read_frames(path, range(len(shown)))] == shown


@pytest.mark.parametrize("filler", [0, 255])
def test_damage_in_an_open_gop_is_still_caught(open_gop, tmp_path, filler):
    with av.open(open_gop) as container:
        packets = [
            (p.pos, p.size, round(25 * p.pts * p.time_base)) for p in container.demux(video=0) if p.size
        ]
    # What is left of a packet of a few bytes may well be valid.
    large = [packet for packet in packets[1:40] if packet[1] > 100]
    assert len(large) > 6
    for start, size, index in large:
        data = bytearray(open_gop.read_bytes())
        data[start + size // 3 : start + size] = bytes([filler]) * (size - size // 3)
        (path := tmp_path / f"{start}.mp4").write_bytes(data)
        with pytest.raises(InputError):
            list(iter_frames(path))
        assert next(read_frames(path, [index]))[1].reason == "damaged_frame"


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_reading_goes_on_from_any_frame(tmp_path, name):
    path = make(tmp_path / name)
    for start, stride in ((0, 50), (39, 1), (41, 7), (COUNT, 1)):
        assert [number_of(frame) for frame in iter_frames(path, start, stride)] == list(
            range(start, COUNT, stride)
        )


def test_a_cut_download_never_renumbers_frames(video, tmp_path):
    data = remux(video, tmp_path / "fast.mp4", movflags="faststart").read_bytes()
    for size in range(len(data) // 2, len(data) - 1, len(data) // 31):
        path = tmp_path / f"{size}.mp4"
        path.write_bytes(data[:size])
        picked = dict(read_frames(path, range(COUNT)))
        good = [index for index, frame in picked.items() if not isinstance(frame, BadSample)]
        assert len(good) > 20
        assert [number_of(picked[index]) for index in good] == list(range(len(good)))
        assert picked[COUNT - 1].reason == "short_video"


def test_damage_costs_only_the_frames_up_to_the_next_key_frame(video, tmp_path):
    with av.open(video) as container:
        packet = list(container.demux(video=0))[45]
        start, size = packet.pos, packet.size
    data = bytearray(video.read_bytes())
    data[start : start + size] = bytes(size)
    (tmp_path / "bad.mp4").write_bytes(data)
    every = list(iter_frames(video))
    for index, frame in read_frames(tmp_path / "bad.mp4", range(COUNT)):
        if 45 <= index < 80:
            assert frame.reason == "damaged_frame"
        else:
            np.testing.assert_array_equal(frame, every[index])
    with pytest.raises(InputError, match=r"bad\.mp4"):
        list(iter_frames(tmp_path / "bad.mp4"))


def test_sixteen_bit_grey_keeps_its_counts(tmp_path):
    counts = np.arange(30000, 30000 + 32 * 48, dtype=np.uint16).reshape(32, 48)
    with av.open(tmp_path / "thermal.mkv", "w") as container:
        stream = container.add_stream("ffv1", 9, width=48, height=32, pix_fmt="gray16le")
        container.mux(stream.encode(av.VideoFrame.from_ndarray(counts, format="gray16le")))
        container.mux(stream.encode(None))
    np.testing.assert_array_equal(next(iter_frames(tmp_path / "thermal.mkv")), counts)
