import numpy as np
import pytest
from support.pictures import turned_image

from hpe_convert import relabel
from hpe_convert.errors import JobFailed
from hpe_datasets.errors import InputError
from hpe_datasets.io.orientation import orientation_of
from hpe_datasets.readers import formats
from hpe_datasets.records import Heads, Item, Listing, Reader

UPRIGHT = np.random.default_rng(0).integers(0, 255, (30, 40), np.uint8)


class Plain(Reader):
    name, expects = "plain", "a.pose"

    @classmethod
    def recognises(cls, tree):
        return True

    def list_items(self):
        return Listing(
            [Item(name, f"{name}.png", self.image_tree.find(f"{name}.png")) for name in ("a/1", "b/1")]
        )

    def read_heads(self, items, sizes_wh):
        count = len(items)
        rotation = np.tile(np.eye(3), (count, 1, 1))
        return Heads(
            np.arange(count), ["g"] * count, rotation, np.full((count, 2), 9.0), np.full(count, 9.0)
        ), []


class OwnImages(Plain):
    takes = Reader.takes | {"image_root"}

    def read_image(self, item):
        return self.image_tree.read(item.image), (30, 40)


@pytest.fixture
def convert(tmp_path, monkeypatch):
    for folder in "ab":
        (tmp_path / "in" / folder).mkdir(parents=True)
        (tmp_path / "in" / folder / "1.png").write_bytes(turned_image(UPRIGHT, 6, ".png"))
    (tmp_path / "labels").mkdir()

    def run(reader, source="in", **options):
        monkeypatch.setattr(formats, "_added_readers", lambda failures: [reader])
        return relabel(tmp_path / source, tmp_path / "out", workers=1, **options)

    return run


@pytest.mark.parametrize("reader", [Plain, OwnImages])
@pytest.mark.parametrize(("exif", "expected"), [(None, UPRIGHT), ("stored", np.rot90(UPRIGHT))])
def test_no_reader_stores_a_tag(convert, reader, exif, expected):
    store = convert(reader, exif=exif)
    np.testing.assert_array_equal(store.image(0), expected)
    assert (orientation_of(store.image_bytes(0)), *store.images["size_wh"][0]) == (1, *expected.shape[::-1])


def test_a_reader_gets_the_options_that_it_takes(convert, tmp_path):
    with pytest.raises(InputError, match=r"--image-root does not apply to this source \(plain\)"):
        convert(Plain, "labels", image_root=tmp_path / "in")
    assert len(convert(OwnImages, "labels", image_root=tmp_path / "in")) == 2


def test_a_listed_name_must_mean_one_image(convert):
    with pytest.raises(InputError, match="may be a/1 or b/1"):
        convert(Plain, exclude=["1.png"])
    store = convert(Plain, only=["data\\B\\1.PNG", "c/1"])
    assert store.images["id"].tolist() == ["b/1"]
    assert store.manifest["skipped_by_reason"] == {"not_listed": 1, "not_in_source": 1}


def test_a_source_that_goes_stops_the_job_and_the_next_run_reads_it_all(convert, tmp_path):
    class Vanishing(Plain):
        def list_items(self):
            listing = super().list_items()
            (tmp_path / "in" / "b").rename(tmp_path / "away")
            return listing

    with pytest.raises((JobFailed, OSError), match=r"No such file"):
        convert(Vanishing)
    (tmp_path / "away").rename(tmp_path / "in" / "b")
    assert convert(Plain).images["id"].tolist() == ["a/1", "b/1"]
