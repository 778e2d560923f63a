"""Load YOLO exports with Ultralytics' own checker, offline, and compare what it accepts with what was written.

Run it with a Python that has `ultralytics`, which the project does not need:

    python benchmarks/ultralytics_check.py EXPORT_FOLDER ...
"""

import json
import os
import sys
import tempfile
from pathlib import Path


def accepted_whole(folder: Path) -> bool:
    from ultralytics.data.dataset import YOLODataset
    from ultralytics.data.utils import check_det_dataset

    data = check_det_dataset(str(folder / "data.yaml"), autodownload=False)
    heads, images, fewest_levels = {}, [], 256
    for role in ("train", "val", "test"):
        if data.get(role):
            dataset = YOLODataset(data[role], data=data, task="pose", augment=False)
            heads[role] = sum(len(label["cls"]) for label in dataset.labels)
            images += dataset.im_files
            fewest_levels = min(fewest_levels, len(dataset[0]["img"].unique()))
    written = sum(json.loads((folder / "export.json").read_text())["heads"].values())
    print(f"{folder.name}: {written} heads written, accepted {heads}; {fewest_levels} or more grey levels")
    return sum(heads.values()) == written and len(set(images)) == len(images)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as settings:
        os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=settings)
        import ultralytics.utils

        ultralytics.utils.SETTINGS.update(sync=False)
        (ultralytics.utils.USER_CONFIG_DIR / "Arial.ttf").touch()  # Else it downloads a font for its plots.
        results = [accepted_whole(Path(folder).absolute()) for folder in sys.argv[1:]]
    sys.exit(not all(results))
