"""Several models in one run."""

import re

import numpy as np
import pytest
from scipy.stats import bootstrap
from support import run_cli
from support.scoring import refusal, scores, write_onnx, write_table

from hpe_convert import InputError, compare, write_comparison
from hpe_convert.scoring.comparison import resampled_means


def off_by(path, store, yaw_deg, rows=slice(None)):
    angles = store.heads.euler_deg + np.multiply.outer(yaw_deg, (1, 0, 0))
    return write_table(path, store.heads.id[rows], angles[rows])


def test_a_model_gains_nothing_by_missing_the_hard_heads(tmp_path, labels):
    hard = np.arange(100) >= 80
    whole = off_by(tmp_path / "whole.csv", labels, np.where(hard, 30, 3))
    shy = off_by(tmp_path / "shy.csv", labels, 6, ~hard)
    result = scores(shy, whole, labels.path)
    assert (result["heads"], result["shared"], result["groups"]) == (100, 80, 10)
    first, second = result["models"]
    assert (first["name"], second["name"]) == ("whole.csv", "shy.csv")
    assert [first["mae"], second["mae"], *second["behind_interval"]] == pytest.approx([1, 2, 1, 1], abs=1e-4)
    assert (first["scores"]["mae"], second["scores"]["found"]) == pytest.approx((2.8, 0.8), abs=1e-4)
    text = run_cli("evaluate", shy, whole, labels.path).stdout
    assert re.search(r"shy.csv +80.0% +6.00 +0.00 +0.00 +[\d.]+ +2.00 +2.00 to 2.00 +\+1.00", text)


def test_intervals_are_those_of_groups_and_not_of_heads():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(30), rng.integers(5, 60, 30))
    values = rng.normal(5, 2, 30)[group] + rng.normal(0, 0.1, len(group))
    sums = np.bincount(group, values), np.bincount(group)
    oracle = bootstrap(
        sums, lambda a, b, axis: a.sum(axis) / b.sum(axis), paired=True, method="percentile", rng=1
    )
    ours = np.percentile(resampled_means(values[:, None], group, 0), [2.5, 97.5])
    assert ours == pytest.approx(oracle.confidence_interval, abs=0.08) and np.ptp(ours) > 1


def test_one_group_has_no_interval_and_no_shared_head_no_table(tmp_path, labels):
    first, second = (off_by(tmp_path / f"{n}.csv", labels, 3, slice(n, None, 10)) for n in (0, 1))
    result = compare([first, first], labels)
    assert [model.name for model in result.models] == [f"{first} (1)", f"{first} (2)"]
    assert result.models[0].mae_interval is None and "no intervals" in result.to_text()
    with pytest.raises(InputError, match="no head was found by every model"):
        compare([first, second], labels)


def test_heads_that_one_model_learnt_are_left_out_for_all(tmp_path, labels):
    values = np.c_[labels.heads.euler_deg + 1, np.arange(100) < 30]
    trained = write_table(tmp_path / "trained.csv", labels.heads.id, values, "id,yaw,pitch,roll,learnt")
    other = off_by(tmp_path / "other.csv", labels, 6)
    result = scores(trained, other, labels.path)
    assert (result["shared"], result["learnt"]) == (70, 30)
    assert [model["scores"]["count"] for model in result["models"]] == [70, 70]
    kept = scores(trained, other, labels.path, "--keep-learnt")
    assert kept["shared"] == 100 and [len(model["scores"]["notes"]) for model in kept["models"]] == [1, 0]


def test_each_model_has_its_own_settings(tmp_path, painted):
    write_onnx(tmp_path / "net.onnx")
    (net := tmp_path / "net.toml").write_text('model = "net.onnx"\nchannels = "rgb"\nscaling = "128/1"')
    table = write_table(tmp_path / "p.csv", painted.heads.id, painted.heads.euler_deg * (-1, 1, 1))
    result = scores(net, table, painted.path, "--convention", "opal")
    assert [model["mae"] for model in result["models"]] == pytest.approx([0, 0], abs=1e-3)
    assert "--channels does not apply" in refusal(net, table, painted.path, "--channels", "bgr")


def test_the_page_replaces_nothing_unasked(tmp_path, labels):
    table, page = off_by(tmp_path / "p.csv", labels, 3), tmp_path / "page.html"
    page.write_text("mine")
    assert "--overwrite" in refusal(table, labels.path, "--page", page)
    refusal(table, labels.path, "--page", table, "--overwrite")
    assert "without --page" in refusal(table, labels.path, "--overwrite")
    assert page.read_text() == "mine" and table.read_text().startswith("id,")
    assert scores(table, labels.path, "--page", page, "--overwrite", "--no-images") == scores(
        table, labels.path
    )
    assert "The images are left out" in page.read_text() and str(tmp_path) not in page.read_text()


def test_the_page_in_a_browser(page, nasty, tmp_path):
    negated = write_table(tmp_path / "b.csv", nasty.heads.id, nasty.heads.euler_deg * (-1, 1, 1))
    name = "<b onclick=x>$\\oops$</b>"
    result = compare({name: off_by(tmp_path / "a.csv", nasty, np.arange(20, 0, -1)), "other": negated}, nasty)
    url = write_comparison(result, tmp_path / "page.html").as_uri()
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("tbody th").all_inner_texts() == [name, "other"]
    assert "yaw is negated" in page.inner_text("#verdict")
    assert page.locator("#worst code").first.inner_text() == nasty.heads.id[0]
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 4 + 2 * 8
    assert page.problems == [] and {each for each in page.fetched if not each.startswith("data:")} == {url}
