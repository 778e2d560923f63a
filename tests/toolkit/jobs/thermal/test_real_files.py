import numpy as np
import pytest
from support.thermal import annotate, listing

from hpe_convert.jobs.thermal import fit_summary, thermal
from hpe_convert.metrics import face_size_px, nme_percent


def test_facedb_is_fitted_closely_without_overfitting(samples, tmp_path):
    store = thermal(samples / "facedb/landmarks_only", tmp_path / "all", images=False, workers=1)
    summary = fit_summary(store)
    assert (len(store), len(set(store.heads["group"]))) == (359, 13)
    assert summary["inner_nme"] <= 0.9
    assert summary["canthus_nme"] <= 1.0
    assert summary["hidden_canthi"] == 0  # No head turns more than 20 degrees.

    given = store.heads["landmarks"]
    without = np.where(np.isin(np.arange(68), (39, 42))[:, None], np.nan, given)
    blind = annotate(tmp_path, dict(zip(store.images["id"], without, strict=True)), calibration=store.path)
    assert nme_percent(blind.thermal["canthus"], given[:, [39, 42]], face_size_px(given)).mean() <= 1.5


def test_menpo_formats_agree_and_other_orders_are_refused(samples):
    items, skipped = listing(samples / "menpo")
    for name in ("lenna_v2", "lenna_v3"):
        np.testing.assert_allclose(
            items[name].label.points[0, :68], items["lenna"].label.points[0, :68], atol=1e-5
        )
    assert ("landmarkerio_james_ibug68", "wrong_order") in skipped


def test_charlotte_keeps_every_frontal_row_and_most_profiles(samples, tmp_path):
    store = thermal(samples / "charlotte", tmp_path / "store", images=False, workers=1)
    profile = np.isnan(store.heads["landmarks"][:, 1, 0])
    assert (~profile).sum() == 606
    assert profile.sum() > 450
    assert set(store.heads["group"]) == {"S1", "S2"}


def test_sftl54_labels_serve_both_palettes(samples, tmp_path):
    store = thermal(samples / "sftl54/labels48.json", tmp_path / "store", workers=1)
    assert (len(store), set(store.heads["group"])) == (12, {"10"})


@pytest.mark.parametrize(
    ("name", "count"),
    [("300w", 2), ("aflw", 2), ("coco_wholebody", 4), ("cofw", 2), ("dlib", 18), ("lapa", 2), ("wflw", 4)],
)
def test_published_landmark_sets_convert_as_they_are(samples, tmp_path, name, count):
    store = thermal(samples / "landmark_sets" / name, tmp_path / "store", workers=1)
    assert (len(store), store.heads["ignore"].any()) == (count, False)


def test_knapiks_clips_are_grouped_by_driver(samples):
    items, _ = listing(samples / "knapik")
    assert len(items) == 1167
    assert {item.label.groups[0] for item in items.values()} == {"1_Man", "1_Woman", "2_Man", "2_Woman"}
