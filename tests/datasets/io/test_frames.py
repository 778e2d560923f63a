import io
import os
import pickle
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image
from support.pictures import turned_image, write_turned_video

from hpe_datasets.errors import InputError
from hpe_datasets.io import files
from hpe_datasets.io.frames import FileFrames, Frame, Unread
from hpe_datasets.io.images import decode_image, encode_image

STACK = np.random.default_rng(0).integers(29_000, 31_000, (5, 12, 16), np.uint16)
PNG = encode_image(STACK[0])


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def tiff(pages, **options):
    first, *rest = map(Image.fromarray, pages)
    first.save(stream := io.BytesIO(), "TIFF", save_all=True, append_images=rest, **options)
    return stream.getvalue()


def write(folder, contents):
    for name, data in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def zipped(folder):
    return shutil.make_archive(folder, "zip", folder)


def outcome(source, **options):
    return [(f.entry.id, f.entry.path, getattr(f, "reason", "")) for f in source.frames(**options)]


@pytest.fixture
def mixed(tmp_path):
    contents = {"a.png": PNG, "a.seq": b"FFF", "b/cut.png": PNG[:-20], "one.npy": npy(STACK[0])}
    contents |= {"pages.tif": tiff(STACK[:2]), "twin.png": PNG, "twin.tif": tiff(STACK[:1]), "x.mp4": b"no"}
    folder = write(tmp_path / "in", contents | {"a.json": b"{}", "a.pts": b"", "LICENSE": b"", ".b.png": PNG})
    write_turned_video(folder / "clip.mp4", [np.full((16, 32, 3), 50 * n, np.uint8) for n in range(3)], 6)
    return folder


def test_every_frame_is_given_or_listed_under_one_set_of_names(mixed):
    source = FileFrames(mixed)
    assert outcome(source) == [
        ("a", "a.png", ""),
        ("a.seq", "a.seq", "unsupported_format"),
        ("b/cut", "b/cut.png", "truncated_image"),
        *((f"clip/00000{n}", f"clip.mp4#{n}", "") for n in range(3)),
        ("one", "one.npy", ""),
        *((f"pages/00000{n}", f"pages.tif#{n}", "") for n in range(2)),
        ("twin.png", "twin.png", ""),
        ("twin.tif", "twin.tif", ""),
        ("x", "x.mp4", "unreadable_video"),
    ]
    for frame in source.frames():
        if isinstance(frame, Frame):
            assert frame.size_wh == frame.pixels().shape[1::-1] == frame.thermal().values.shape[::-1]
            assert np.abs(decode_image(frame.encoded()).astype(int) - frame.pixels()).max() <= 2
        else:
            assert str(mixed) not in frame.detail
    assert [source.fps(entry) for entry in source.entries if entry.is_video] == [25, None]
    assert list(source.inputs()) == [mixed / entry.path for entry in source.entries]
    assert source.entries[source.index().find("in\\B\\CUT.PNG")].id == "b/cut"


def test_parts_give_the_same_frames_and_carry_only_their_own_entries(mixed):
    source = FileFrames(mixed)
    parts = [pickle.dumps(part) for part in source.parts(2)]
    assert [row for part in parts for row in outcome(pickle.loads(part))] == outcome(source)
    assert [len(pickle.loads(part).entries) for part in parts] == [2, 1, 1, 2, 2, 1]
    assert b"twin" not in parts[0]


def test_chosen_frames_are_those_of_the_stream(mixed):
    source = FileFrames(mixed)
    frames = [frame for frame in source.frames() if isinstance(frame, Frame)][::2]
    again = list(source.part(frame.entry for frame in frames).frames())
    assert [frame.entry for frame in again] == [frame.entry for frame in frames]
    for first, second in zip(frames, again, strict=True):
        np.testing.assert_array_equal(first.pixels(), second.pixels())
    assert [row[1] for row in outcome(FileFrames(mixed / "clip.mp4"), start=1, stride=2)] == ["clip.mp4#2"]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("s.npy", npy(STACK)),
        ("s.npy", npy(np.asfortranarray(STACK))),
        ("s.npy", npy(STACK.astype(">u2")[..., None])),
        ("s.tif", tiff(STACK)),
        ("s.tif", tiff(STACK, compression="tiff_lzw")),
        ("s.tif", tiff([np.rot90(page) for page in STACK], tiffinfo={0x0112: 6})),
    ],
    ids=range(6),
)
def test_a_stack_keeps_its_values(tmp_path, name, data, packed):
    folder = write(tmp_path / "in", {name: data})
    source = FileFrames(zipped(folder) if packed else folder)
    np.testing.assert_array_equal([frame.thermal().values for frame in source.frames()], STACK, strict=True)
    np.testing.assert_array_equal([frame.pixels() for frame in source.frames(start=3)], STACK[3:])


def test_a_false_array_header_is_a_fault_of_the_file(tmp_path):
    data = npy(STACK).replace(b"(5, 12, 16), }" + b" " * 12, b"(5000000000000, 12, 16), }")
    assert outcome(FileFrames(write(tmp_path, {"s.npy": data}))) == [("s", "s.npy", "broken_image")]


def test_a_turned_still_is_upright_in_every_form(tmp_path):
    (frame,) = FileFrames(write(tmp_path, {"a.png": turned_image(STACK[0], 7, ".png")})).frames()
    assert frame.size_wh == (16, 12)
    for pixels in (frame.pixels(), frame.thermal().values, decode_image(frame.encoded())):
        np.testing.assert_array_equal(pixels, STACK[0])


def test_a_stack_s_frames_never_take_the_id_of_a_still(tmp_path):
    source = FileFrames(write(tmp_path, {"s.npy": npy(STACK[:2]), "s/000001.png": PNG}))
    assert [row[0] for row in outcome(source)] == ["s.npy/000000", "s.npy/000001", "s/000001"]


def test_results_within_a_source_are_not_frames_but_an_export_itself_is(tmp_path):
    contents = {"a.png": PNG, "old/canthi.json": b"{}", "old/overlays/a.png": PNG}
    contents |= {"out/.journal": b'{"kind": "export"}\n', "out/images/b.png": PNG}
    folder = write(tmp_path / "in", contents)
    for path in (folder, zipped(folder)):
        assert [entry.path for entry in FileFrames(path).entries] == ["a.png"]
    assert [entry.path for entry in FileFrames(folder / "out").entries] == ["images/b.png"]
    archive = shutil.make_archive(tmp_path / "export", "zip", folder, "out")
    assert [entry.path for entry in FileFrames(archive).entries] == ["out/images/b.png"]
    with pytest.raises(InputError, match=r"no images or videos \(a.seq is in a format"):
        FileFrames(write(tmp_path / "other", {"a.seq": b"x"}))


def test_the_stamp_follows_the_files_and_not_their_links(mixed, tmp_path):
    stamp = FileFrames(mixed).stamp()
    linked = shutil.copytree(mixed, tmp_path / "linked", copy_function=os.link)
    assert FileFrames(mixed).stamp() == FileFrames(linked).stamp() == stamp
    os.utime(mixed / "a.png", (1, 1))
    assert FileFrames(mixed).stamp() != stamp


@pytest.mark.parametrize("name", ["a.png", "clip.mp4", "one.npy", "pages.tif"])
def test_a_file_that_goes_after_listing_stops_the_reading(mixed, name):
    source = FileFrames(mixed)
    (mixed / name).unlink()
    with pytest.raises(FileNotFoundError) as caught:
        list(source.frames())
    assert caught.value.filename == str(mixed / name)


def test_a_source_that_goes_is_not_a_source_without_files(mixed, tmp_path):
    tree, archive = files.FileTree(mixed), FileFrames(zipped(mixed))
    assert tree.find("absent") is None
    mixed.rename(tmp_path / "away")
    for call in (tree.find, tree.names_in):
        with pytest.raises(FileNotFoundError):
            call("b")
    archive.path.write_bytes(b"being replaced")
    with pytest.raises(OSError, match="changed while"):
        list(archive.frames())


def test_dead_links_are_skips(tmp_path):
    for name in ("a.png", "b.mp4"):
        (tmp_path / name).symlink_to(tmp_path / "nowhere")
    assert [row[2] for row in outcome(FileFrames(tmp_path))] == ["unreadable_file"] * 2


@pytest.mark.parametrize(
    "method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
)
def test_a_part_of_a_zip_needs_no_index_and_a_corrupt_member_is_a_skip(tmp_path, monkeypatch, method):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w", method) as archive:
        archive.writestr("a.png", PNG)
        archive.writestr("b.png", PNG)
    data = path.read_bytes()
    path.write_bytes(data[:100] + bytes(50) + data[150:])
    part = pickle.dumps(FileFrames(path))
    monkeypatch.delattr(files, "_zip_members")
    bad, good = pickle.loads(part).frames()
    assert (type(bad), bad.reason, good.encoded()) == (Unread, "unreadable_file", PNG)


UNDER_A_CAP = """
import resource, cv2, numpy as np, psutil, PIL.WebPImagePlugin, PIL.TiffImagePlugin
from hpe_datasets.io.images import decode_image
pixels = np.zeros((3000, 3000, 3), np.uint8)
forms = {".jpg": [cv2.IMWRITE_JPEG_PROGRESSIVE, 1], ".png": [], ".webp": [], ".tiff": []}
images = {suffix: cv2.imencode(suffix, pixels, options)[1].tobytes() for suffix, options in forms.items()}
for spare_mb in (10, 30, 45, 70, 400):
    for suffix, data in images.items():
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (spare_mb << 20), -1))
        try:
            print(decode_image(data).dtype)
        except MemoryError:
            print("MemoryError")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_a_sound_image_is_never_broken_under_a_memory_cap():
    result = subprocess.run([sys.executable, "-c", UNDER_A_CAP], capture_output=True, text=True)
    assert (result.returncode, set(result.stdout.split())) == (0, {"MemoryError", "uint8"}), result.stderr
