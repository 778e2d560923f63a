"""ONNX files, functions and settings files as models."""

import json
import subprocess
import sys

import numpy as np
import pytest
from support import run_cli
from support.scoring import refusal, scores, write_onnx, write_table
from support.validate import standard

from hpe_convert import InputError, evaluate, export, predict, relabel
from hpe_convert.synth.faces import write_aflw2000

READS_COLOURS = ("--channels", "rgb", "--scaling", "128/1")
SETTINGS = 'model = "net.onnx"\nchannels = "rgb"\nscaling = "128/1"\n'


def colours(crops):
    return crops.mean(axis=(1, 2)) - 128


@pytest.fixture
def net(tmp_path):
    return write_onnx(tmp_path / "net.onnx")


@pytest.mark.parametrize("shape", [("n", 3, 16, 16), (1, 3, 16, 16), (5, 16, 16, 3), ("n", 3, "h", "w")])
def test_any_batch_layout_and_size(tmp_path, painted, shape):
    result = scores(write_onnx(tmp_path / "net.onnx", shape), painted.path, *READS_COLOURS, "--size", 16)
    assert (result["count"], result["faults"]) == (12, []) and result["mae"] < 1e-3
    assert result["box"].startswith("jitter")


def test_a_wrong_order_is_named_by_a_convention_that_then_fits(net, painted):
    options = (net, painted.path, "--channels", "bgr", "--scaling", "128/1")
    (fault,) = scores(*options)["faults"]
    assert fault["kind"] == "swapped_columns"
    assert scores(*options, "--convention", fault["convention"])["mae"] < 1e-3


def test_files_are_averaged(tmp_path, painted):
    low, high = (write_onnx(tmp_path / f"{gain}.onnx", gain=gain) for gain in (0.75, 1.25))
    assert scores(low, painted.path, *READS_COLOURS)["mae"] > 3
    assert scores(low, high, painted.path, "--average", *READS_COLOURS)["mae"] < 1e-3


def test_an_average_goes_round_180_and_joins_both_euler_solutions(painted):
    def always(*angles):
        return lambda crops: np.tile(angles, (len(crops), 1))

    for pair, mean in [
        ([(170, 0, 0), (-170, 0, 0)], (180, 0, 0)),
        ([(100, 5, 5), (80, -175, -175)], (100, 5, 5)),
    ]:
        found = predict([always(*each) for each in pair], painted.path, boxes=painted.path).found
        np.testing.assert_allclose(standard(found[0].euler_deg), standard([mean]), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "shape", "values"),
    [
        ({}, (224, 224, 3), lambda rgb: rgb),
        ({"channels": "bgr", "scaling": "unit", "size": 8}, (8, 8, 3), lambda rgb: rgb[::-1] / 255),
        ({"scaling": "signed", "size": 8}, (8, 8, 3), lambda rgb: rgb / 127.5 - 1),
        (
            {"channels": "bgr", "scaling": "imagenet", "size": 8, "layout": "nchw"},
            (3, 8, 8),
            lambda rgb: ((rgb / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))[::-1],
        ),
        ({"channels": "grey", "size": 8}, (8, 8, 1), lambda rgb: np.round(rgb @ (0.299, 0.587, 0.114))),
    ],
)
def test_a_function_gets_the_crops_that_it_asks_for(painted, options, shape, values):
    seen = []
    evaluate(lambda crops: seen.append(crops) or np.full((len(crops), 3), np.nan), painted, **options)
    crop = seen[0][0]
    assert crop.shape == shape and crop.dtype == (np.float32 if "scaling" in options else np.uint8)
    pixel = crop[:, 4, 4] if "layout" in options else crop[4, 4]
    np.testing.assert_allclose(pixel, values(128.0 + painted.heads.euler_deg[0]), atol=1e-5)


def _logits(crops):
    return tuple(-((np.arange(66) * 3 - 99 - colours(crops).T[..., None]) ** 2) / 18)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (lambda x: colours(x).tolist(), {}),
        (lambda x: dict(zip(("roll", "pitch", "Yaw"), colours(x).T[::-1], strict=True)), {}),
        (lambda x: (x[:, 0, 0], colours(x)), {"outputs": "1"}),
        (lambda x: np.radians(colours(x)[:, [1, 0, 2]]), {"convention": "pose-para"}),
        (lambda x: standard(colours(x)), {"convention": "matrix"}),
        (_logits, {"bin_deg": 3}),
    ],
)
def test_what_a_function_may_return(painted, function, options):
    assert evaluate(function, painted, size=8, **options).all.mae < 1e-3


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda x: 1 / 0, {}, "ZeroDivisionError"),
        (lambda x: colours(x)[0], {}, "a row for each of 12 crops"),
        (lambda x: None, {}, "a row for each"),
        (lambda x: "yaw", {}, "must return arrays of numbers"),
        (lambda x: standard(colours(x)), {}, "has 3 values a crop"),
        (lambda x: 2 * standard(colours(x)), {"convention": "matrix"}, "not rotations"),
        (colours, {"bin_deg": 3}, "needs as many logits"),
        (colours, {"scaling": "1/0"}, "--scaling takes"),
        (colours, {"threshold": 0.5}, "--threshold does not apply to a function"),
    ],
)
def test_a_function_that_does_not_fit_is_refused(painted, function, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(function, painted, size=8, **options)


def test_a_function_in_a_file_may_print(tmp_path, painted):
    (tmp_path / "mine.py").write_text(
        "def pose(crops):\n    print('hello')\n    return crops.mean((1, 2)) - 128\n"
    )
    assert scores(f"{tmp_path}/mine.py:pose", painted.path, "--size", 8)["mae"] < 1e-3
    assert "no function called other" in refusal(f"{tmp_path}/mine.py:other", painted.path)
    assert "name the function too" in refusal(tmp_path / "mine.py", painted.path)


def test_stretched_crops_are_those_of_the_fsanet_export(tmp_path):
    store = relabel(
        write_aflw2000(tmp_path / "in", 3, size_px=96), tmp_path / "store", protocol="fsanet", workers=1
    )
    export(store, tmp_path / "out", format="fsanet", workers=1)
    seen = []
    evaluate(
        lambda crops: seen.append(crops) or colours(crops), store, size=64, channels="bgr", fit="stretch"
    )
    with np.load(next((tmp_path / "out").glob("*.npz"))) as arrays:
        np.testing.assert_array_equal(np.concatenate(seen), arrays["image"])


def test_margin_and_framing_set_what_is_in_view(painted):
    def share_in_picture(**options):
        seen = []
        evaluate(lambda crops: seen.append(crops) or colours(crops), painted, size=64, **options)
        return np.concatenate(seen).any(3).mean()

    # The picture has 96 pixels a side, a head's box 25 and a face's 13.3.
    assert share_in_picture(margin=4) == pytest.approx((96 / 225) ** 2, rel=0.15)
    assert share_in_picture(margin=4, framing="face") == pytest.approx((96 / 120) ** 2, rel=0.15)


def test_a_settings_file_stands_for_the_options_in_both_commands(tmp_path, net, painted):
    (settings := tmp_path / "net.toml").write_text(SETTINGS.replace("channels", "Channels"), "utf-8-sig")
    assert scores(settings, painted.path) == scores(net, painted.path, *READS_COLOURS)
    assert scores(settings, painted.path, "--channels", "bgr")["mae"] > 5
    table = tmp_path / "poses.csv"
    assert (
        run_cli("predict", settings, painted.path, "--boxes", painted.path, "--table", table).exit_code == 0
    )
    assert scores(table, painted.path)["mae"] < 1e-3


def test_predict_crops_by_a_table_of_boxes(tmp_path, net, painted):
    boxes = write_table(tmp_path / "b.csv", painted.images.id, painted.heads.box_xyxy, "image,x1,y1,x2,y2")
    found = predict(net, painted.path, boxes=boxes, channels="rgb", scaling="128/1").found
    np.testing.assert_allclose([heads.euler_deg[0] for heads in found], painted.heads.euler_deg, atol=1e-3)
    with pytest.raises(InputError, match="--layout does not apply to an ONNX file"):
        predict(net, painted.path, boxes=boxes, channels="rgb", scaling="128/1", layout="nchw")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('model = "evil.py:run"', "never runs code"),
        ('model = ["net.onnx", "evil.py"]', "never runs code"),
        ('model = "net.toml"', "net.toml"),
        ('channels = "rgb"', "expected a line such as model"),
        ("model = net.onnx", "not valid TOML"),
        ('model = "gone.onnx"', "gone.onnx: no such file"),
        (SETTINGS + "sise = 3", "unknown setting 'sise'"),
        (SETTINGS + 'size = "16"', "size must be a whole number"),
        (SETTINGS + "margin = nan", "--margin must be"),
        (SETTINGS + "size = 32", "takes crops of 16 pixels"),
        (SETTINGS + 'layout = "nchw"', "layout does not apply to an ONNX file"),
        (SETTINGS + 'outputs = ["yaw"]', "but it returns pose"),
        ('model = "net.onnx"', "Give --channels (rgb or bgr) and --scaling"),
    ],
)
def test_bad_settings_are_refused_and_run_nothing(tmp_path, net, painted, text, message):
    (tmp_path / "evil.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    (tmp_path / "net.toml").write_text(text)
    assert message in refusal(tmp_path / "net.toml", painted.path)
    assert not (tmp_path / "ran").exists()


def test_bad_files_are_refused(tmp_path, net, painted, labels):
    (tmp_path / "cut.onnx").write_bytes(net.read_bytes()[:40])
    assert "cut.onnx: ONNX Runtime cannot load it" in refusal(tmp_path / "cut.onnx", painted.path)
    assert "square crops" in refusal(write_onnx(tmp_path / "w.onnx", (1, 3, 8, 16)), painted.path)
    damaged = write_onnx(tmp_path / "d.onnx", metadata={"hpe_convert": "{}"})
    assert "is damaged" in refusal(damaged, painted.path)
    assert "holds labels only" in refusal(net, labels.path, *READS_COLOURS)
    assert "can be averaged" in refusal(net, tmp_path / "p.csv", painted.path, "--average")


def test_an_onnx_file_needs_no_torch(tmp_path, net, painted):
    (tmp_path / "net.toml").write_text(SETTINGS)
    code = """if True:
        import json, sys, hpe_convert
        model, store = sys.argv[1:]
        found = hpe_convert.predict(model, store, boxes=store).head_count
        from hpe_convert.train.networks.cube import decode
        print(json.dumps([hpe_convert.evaluate(model, store).all.count, found, "torch" in sys.modules]))
    """
    run = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "net.toml", painted.path], capture_output=True
    )
    assert json.loads(run.stdout) == [12, 12, False], run.stderr


def test_fsanet_scores_what_was_published(fsanet_files, protocol_heads):
    crops = ("--channels", "bgr", "--scaling", "127.5/128", "--fit", "stretch")
    result = scores(*fsanet_files, protocol_heads.path, "--average", *crops)
    assert (result["count"], result["faults"]) == (1475, [])
    assert result["mae"] == pytest.approx(5.13, abs=0.05)
