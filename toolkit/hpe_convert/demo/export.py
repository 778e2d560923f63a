"""The demo's export step: a table of one's own as a store, split, and exported for other trainers."""

from pathlib import Path

from hpe_convert.jobs.export import export
from hpe_convert.jobs.relabel.job import relabel
from hpe_convert.jobs.split.job import split
from hpe_convert.synth.faces import random_faces
from hpe_datasets.io.images import encode_image
from hpe_datasets.io.tables import write_csv

_COLUMNS = ("image", "yaw", "pitch", "roll", "nose_x", "nose_y", "edge", "group")


def run(out: Path) -> list[Path]:
    folder = out / "export"
    (images := folder / "source" / "images").mkdir(parents=True, exist_ok=True)
    rows = []
    for number, face in enumerate(random_faces(40, seed=8, max_yaw_deg=180, size_px=256)):
        (images / f"{number:03d}.jpg").write_bytes(encode_image(face.pixels))
        numbers = (round(float(value), 2) for value in (*face.euler_deg, *face.nose_xy, face.edge_px))
        rows.append([f"images/{number:03d}.jpg", *numbers, f"take{number // 2}"])
    write_csv(table := folder / "source" / "labels.csv", _COLUMNS, rows)

    store = relabel(table, folder / "store", convention="300w-lp", overwrite=True)
    saved = split(store, overwrite=True)
    exports = [
        export(store, folder / name, name, split=saved.name, overwrite=True) for name in ("coco", "yolo")
    ]
    return [table, *saved.paths, *(result.path for result in exports)]
