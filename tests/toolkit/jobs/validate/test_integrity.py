"""Damage, duplicates and overlap."""

import json
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
from support import run_cli
from support.pictures import turned_image
from support.validate import heads_of, random_heads, write_store

from hpe_convert import InputError, relabel
from hpe_convert.jobs.validate import validate
from hpe_convert.report import write_report


def kinds(result):
    return [finding.kind for finding in result.findings]


@pytest.fixture
def copy(rendered, tmp_path):
    return shutil.copytree(rendered.path, tmp_path / "copy")


def test_any_changed_byte_is_found(copy):
    shard = copy / "shard-00000.h5"
    sound = shard.read_bytes()
    for at in [0, len(sound) - 1, *np.random.default_rng(0).integers(len(sound), size=12)]:
        shard.write_bytes(sound[:at] + bytes([sound[at] ^ 0x40]) + sound[at + 1 :])
        run = run_cli("validate", copy, "--json")
        assert run.exit_code == 1
        assert json.loads(run.stdout)["findings"][0]["kind"] == "checksum"


def test_a_lost_shard_leaves_the_others_checked(tmp_path):
    store = write_store(tmp_path / "many", random_heads(60), shards=3)
    store.shard_paths[0].unlink()
    result = validate(store)
    assert kinds(result) == ["unreadable_shard"]
    assert result.counts["checked"] == 40
    page = write_report(result).read_text("utf-8")
    assert "shard-00000.h5" in page
    assert str(tmp_path) not in page


@pytest.mark.parametrize("name", ["manifest.json", "shard-00000.h5"])
def test_a_file_cut_short_exits_with_1(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:200])
    run = run_cli("validate", copy)
    assert run.exit_code == 1
    assert name in run.stdout + run.stderr


@pytest.mark.parametrize(
    "change", [('"rotation_frame"', '"rotation_flame"'), ('"written": 20', '"written": 21')]
)
def test_a_changed_manifest_exits_with_1(copy, change):
    (copy / "manifest.json").write_text((copy / "manifest.json").read_text().replace(*change))
    assert run_cli("validate", copy).exit_code == 1


def test_a_column_of_the_wrong_shape(copy):
    with h5py.File(copy / "shard-00000.h5", "r+") as file:
        del file["heads/cube"]
        file["heads/cube"] = np.zeros((20, 4, 2), "f")
    assert "heads/cube" in validate(copy).findings[-1].message


def test_a_thermal_store_must_follow_from_its_model(thermal_store, tmp_path):
    copy = shutil.copytree(thermal_store.path, tmp_path / "copy")
    with h5py.File(copy / "shard-00000.h5", "r+") as file:
        file["thermal/coefficients"][3] += 1
    assert [flag[:2] for flag in validate(copy).flags] == [(3, "mesh_mismatch")]
    (copy / "model.npz").unlink()
    assert "missing_file" in kinds(validate(copy))


@pytest.mark.parametrize(
    ("column", "change", "kind"),
    [
        ("cube", lambda cube: cube[[1, 0, 2, 3, 4, 5, 6, 7]], "cube_mismatch"),
        ("euler_deg", lambda angles: angles + 1, "angles_mismatch"),
        ("rotation", lambda matrix: matrix * np.nan, "bad_rotation"),
        ("id", lambda _: "h0000#0", "duplicate_id"),
    ],
)
def test_columns_that_contradict_each_other(tmp_path, column, change, kind):
    def edit(columns):
        columns[f"heads/{column}"][7] = change(columns[f"heads/{column}"][7])

    result = validate(write_store(tmp_path, random_heads(20), edit=edit))
    assert kinds(result) == [kind]
    assert list(result.reasons) == [7]
    assert not result.ok


def test_broken_and_repeated_images(rendered, tmp_path):
    images = [rendered.image_bytes(row) for row in range(20)]
    images[5] = images[2]
    result = validate(write_store(tmp_path / "repeated", heads_of(rendered), images=images))
    assert result.reasons == {5: "duplicate_image: the same file as the image of h0002#0"}
    assert result.ok

    def edit(columns):
        columns["images/size_wh"][8] += 1

    images[5] = images[2].replace(b"\xff\xc4", b"\xff\xc4\x00\x04\xff\xff\xff\xc4", 1)  # A bad Huffman table.
    store = write_store(tmp_path / "broken", heads_of(rendered), images=images, edit=edit)
    assert [flag[:2] for flag in validate(store).flags] == [(5, "broken_image"), (8, "broken_image")]
    assert validate(store, labels_only=True).ok


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_an_image_with_an_orientation_tag_is_damage(rendered, tmp_path, suffix):
    images = [turned_image(rendered.image(row), row + 1, suffix) for row in range(8)]
    store = write_store(tmp_path, heads_of(rendered, slice(8)), images=images)
    result = validate(store)
    assert [flag[:2] for flag in result.flags] == [(row, "exif_orientation") for row in range(1, 8)]
    assert (kinds(result), result.verdict) == (["exif_orientation"], "failed")
    assert "Write the store again from the original images" in result.to_text()


def test_workers_give_the_same_result(tmp_path):
    store = write_store(tmp_path, random_heads(60), shards=3)
    assert validate(store, workers=2).to_csv() == validate(store, workers=1).to_csv()


def test_a_lack_of_memory_is_not_damage(rendered, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr("hpe_convert.store.reader._whole", fail)
    run = run_cli("validate", rendered.path)
    assert (run.exit_code, run.stdout, run.stderr) == (1, "", "error: out of memory\n")


def test_a_manifest_without_ids_is_damage(copy):
    (copy / "manifest.json").write_text((copy / "manifest.json").read_text().replace('"heads/id",', ""))
    assert "heads/id" in validate(copy).findings[0].message


@pytest.mark.parametrize(
    "line", ["validate --overwrite", "info --overwrite", "info --count=3", "validate --points=nosuch"]
)
def test_an_option_that_would_do_nothing_is_refused(rendered, line):
    command, option = line.split()
    run = run_cli(command, rendered.path, option)
    assert (run.exit_code, option[2:].partition("=")[0] in run.stderr) == (2, True)


def test_a_finished_validation_takes_no_more_checks(rendered, tmp_path):
    with pytest.raises(InputError, match="--against does not apply"):
        write_report(validate(rendered), tmp_path / "report.html", against=rendered)


@pytest.mark.parametrize("command", [("validate", "--table"), ("report",)])
def test_an_output_is_refused_before_any_check(rendered, copy, tmp_path, monkeypatch, command):
    monkeypatch.delattr("hpe_convert.jobs.validate.job.scan_store")
    (tmp_path / "file").write_text("mine")
    for out in (tmp_path / "file" / "out", copy / "skipped.csv"):
        run = run_cli(command[0], rendered.path, *command[1:], out, "--against", copy, "--overwrite")
        assert run.exit_code == 2, run.stderr


def test_overlap_is_found_by_bytes_by_label_and_by_group(rendered, tmp_path):
    train = relabel(rendered.path, tmp_path / "train", only=list(rendered.images["id"][:12]))
    apart = relabel(rendered.path, tmp_path / "apart", only=list(rendered.images["id"][12:]))
    crops = relabel(rendered.path, tmp_path / "crops", only=list(rendered.images["id"][10:]), size=32)
    renamed = write_store(tmp_path / "renamed", random_heads(1), images=[rendered.image_bytes(3)])
    assert run_cli("validate", train.path, "--against", apart.path).exit_code == 0
    assert run_cli("validate", train.path, "--against", crops.path).exit_code == 1
    assert sorted(validate(train, against=[crops, renamed]).reasons) == [3, 10, 11]

    people = write_store(tmp_path / "people", random_heads(20, 1))
    result = validate(people, against=write_store(tmp_path / "three", random_heads(3, 2)))
    assert kinds(result) == ["shared_groups"]
    assert sorted(result.reasons) == [0, 1, 2, 10, 11, 12]


def test_the_same_names_in_two_datasets_are_no_overlap(tmp_path):
    ids = ["0001", "0002"]
    first, second = (
        write_store(tmp_path / str(n), replace(random_heads(2, n), group=ids), ids) for n in (1, 2)
    )
    assert validate(first, against=second).findings == []
