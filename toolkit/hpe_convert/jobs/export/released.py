"""Which files belong to an export that has no journal, as those of version 0.1 have none.

Its record lists whole folders, to which a user may have added. Only the files that its labels name are its own.
"""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hpe_convert.errors import InputError
from hpe_convert.runtime.journal import Journal
from hpe_convert.runtime.stage import files_under
from hpe_convert.store.export_record import EXPORT_RECORD, ExportRecord
from hpe_datasets.io.tables import read_table
from hpe_datasets.io.text import parse_json

_YOLO_LABELS = re.compile(rb"(0( -?\d+\.\d{6}){4}(( -?\d+\.\d{6}){2} [02]){8}\n)+")
_IMAGE_SUFFIXES = (".jpg", ".png", ".bmp", ".tiff", ".webp", ".ppm")


def unjournalled_files(folder: Path) -> Journal | None:
    if (record := ExportRecord.read(folder)) is None:
        return None
    present = {name for name in files_under(folder) if name.partition("/")[0] in record.files}
    heads: list[list[str]] = []
    for name in present:
        with suppress(
            ValueError, LookupError, TypeError, AttributeError
        ):  # It is not one of the label files.
            heads += list(_files_by_head(folder, name))
    if len(heads) > sum(record.heads.values()):
        raise InputError(
            f"{folder} holds an export to which heads were added, so its own files cannot be told from yours. "
            "Use another folder."
        )
    named = {name for names in heads for name in names}
    return Journal("export", None, {EXPORT_RECORD} | present & named.union(record.files))


def _files_by_head(folder: Path, name: str) -> Iterator[list[str]]:
    """The files that belong to each head in this file."""
    path, (stem, suffix) = folder / name, posixpath.splitext(name)
    match name.split("/")[:-1], suffix:
        case [], ".csv" | ".tsv":
            yield from ([image] for image in read_table(path, ["image"]).text("image"))
        case [], ".jsonl":
            yield from ([parse_json(line)["image"]] for line in path.read_bytes().splitlines())
        case [], ".json":
            coco = parse_json(path.read_bytes())
            files = {image["id"]: image["file_name"] for image in coco["images"]}
            images = f"images/{stem}" if stem != "labels" or (folder / "images/labels").is_dir() else "images"
            yield from ([f"{images}/{files[head['image_id']]}"] for head in coco["annotations"])
        case ["labels", _, *_], ".txt" if _YOLO_LABELS.fullmatch(text := path.read_bytes()):
            twins = [stem.replace("labels", "images", 1) + each for each in _IMAGE_SUFFIXES]
            twins = [twin for twin in twins if (folder / twin).exists()]
            yield from [[name, *twins] if len(twins) == 1 else [name]] * text.count(b"\n")
        case ["annotations", *_], ".json":
            frame = parse_json(path.read_bytes())
            for head in frame["heads"]:
                masks = [region["mask"] for side in head["canthi"].values() for region in side["regions"]]
                yield [name, frame["image"], *masks]
