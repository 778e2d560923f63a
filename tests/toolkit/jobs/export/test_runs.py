"""Adding a format, going on after a stop, and replacing an export of version 0.1."""

import json
import shutil
from pathlib import Path
from pkgutil import resolve_name

import pytest
from support import run_cli
from support.tables import files_under

from hpe_convert import InputError, relabel, split, thermal
from hpe_convert.jobs.export import FORMATS, export
from hpe_convert.jobs.export.base import Exporter
from hpe_convert.runtime import output_dir
from hpe_convert.synth.thermal import write_thermal_set

RELEASED = Path(__file__).parents[3] / "released"
NEW_FORMAT = """
from hpe_convert.jobs.export.base import Exporter

class IdList(Exporter):
    suffix = ".ids"

    def write(self, batch):
        batch.draft("ids", "\\n".join(batch.heads.id).encode())

    def finish(self, part):
        with part.label_path.open("wb") as stream:
            part.join("ids", stream, b"\\n")
"""


@pytest.fixture
def merged(store, faces, tmp_path):
    return relabel([store, faces], tmp_path / "merged", workers=1)


def test_a_new_format_is_one_module_and_one_line(merged, tmp_path, monkeypatch):
    (tmp_path / "id_list.py").write_text(NEW_FORMAT)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(FORMATS, "ids", "id_list:IdList")

    assert run_cli("export", merged.path, tmp_path / "heads.ids", "--workers=1").exit_code == 0
    assert (tmp_path / "heads.ids").read_text().splitlines() == list(merged.heads.id)
    split(merged)
    out = export(merged, tmp_path / "out", "ids", split="default", workers=1).path
    assert (out / "train.ids").read_text().splitlines() == list(
        merged.heads.id[merged.split("default", "train")]
    )
    with pytest.raises(InputError, match="--size does not apply to the ids format"):
        export(merged, tmp_path / "other.ids", size=8)


def test_the_help_names_every_format():
    text = run_cli("export", "--help").stdout
    assert all(name in text and issubclass(resolve_name(where), Exporter) for name, where in FORMATS.items())


@pytest.mark.parametrize("format", ["csv", "coco", "yolo", "fsanet", "opentrack", "webdataset"])
def test_a_stopped_export_writes_no_shard_twice(format, merged, tmp_path, monkeypatch):
    whole = export(merged, tmp_path / "whole", format, workers=1).path
    kind, numbers = resolve_name(FORMATS[format]), []
    write = kind.write

    def stop_at_the_second(self, batch):
        numbers.append(batch.number)
        if len(numbers) == 2:
            raise KeyboardInterrupt
        return write(self, batch)

    monkeypatch.setattr(kind, "write", stop_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        export(merged, tmp_path / "out", format, workers=1)
    assert files_under(export(merged, tmp_path / "out", format, workers=1).path) == files_under(whole)
    assert numbers == [0, 1, 1]


@pytest.mark.parametrize("format", ["coco", "yolo", "webdataset"])
def test_an_export_stopped_while_it_moves_into_place_goes_on(format, merged, tmp_path, monkeypatch):
    whole = export(merged, tmp_path / "whole", format, workers=1).path
    move = output_dir._move

    def stop_after_one(source, target):
        move(source, target)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(output_dir, "_move", stop_after_one)
        export(merged, tmp_path / "out", format, workers=1)
    assert files_under(export(merged, tmp_path / "out", format, workers=1).path) == files_under(whole)


def check_only_its_own_files_go(out, store):
    mine = [folder / name for folder in (out, *out.rglob("*/")) for name in ("my.jpg", "my.txt", "my.json")]
    for path in mine:
        path.write_text("[0]")
    with pytest.raises(InputError, match="holds an export"):
        export(store, out, "csv", images=False)
    export(store, out, "csv", images=False, overwrite=True, workers=1)
    ours = {out / name for name in (".journal", "export.json", "labels.csv")}
    assert {path for path in out.rglob("*") if path.is_file()} == ours.union(mine)


def test_a_released_export_is_replaced_and_a_users_files_stay(store, tmp_path):
    check_only_its_own_files_go(shutil.copytree(RELEASED / "export-1", tmp_path / "out"), store)


@pytest.mark.parametrize("parts", [None, "default"])
@pytest.mark.parametrize("format", FORMATS)
def test_so_is_one_of_any_format_that_has_no_journal(format, parts, store, tmp_path):
    if format == "thermal":
        store = thermal(write_thermal_set(tmp_path / "set", 3), tmp_path / "truth", workers=1)
    (store.path / "splits").mkdir(exist_ok=True)
    listed = "".join(f"{name},{'train' if row else 'val'}\n" for row, name in enumerate(store.images.id[:-1]))
    (store.path / "splits/default.csv").write_text(f"id,part\n{listed}")
    out = export(store, tmp_path / "out", format, split=parts, workers=1).path
    (out / ".journal").unlink()
    check_only_its_own_files_go(out, store)


def test_images_that_old_labels_only_point_to_are_not_the_exports(store, tmp_path):
    out = shutil.copytree(RELEASED / "export-1", tmp_path / "out")
    record = json.loads((out / "export.json").read_text())
    (out / "export.json").write_text(json.dumps(record | {"files": ["test.json", "train.json"]}))
    export(store, out, "csv", images=False, overwrite=True, workers=1)
    assert files_under(out / "images") == files_under(RELEASED / "export-1/images")


def test_an_old_export_with_added_heads_is_left_alone(store, tmp_path):
    out = export(store, tmp_path / "out", "yolo", workers=1).path
    (out / ".journal").unlink()
    shutil.copy(next(out.glob("labels/**/*.txt")), out / "labels/all/mine.txt")
    before = files_under(out)
    with pytest.raises(InputError, match="heads were added"):
        export(store, out, "yolo", overwrite=True, workers=1)
    assert files_under(out) == before
