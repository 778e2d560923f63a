"""The main jobs on generated heads, with nothing to download."""

import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from hpe_convert.runtime.journal import Journal
from hpe_convert.runtime.options import AnyPath
from hpe_convert.runtime.output_dir import Kind, OutputDir, kind_of
from hpe_convert.runtime.stage import files_under

STEPS = ("relabel", "panoptic", "thermal", "synth", "canthus", "export", "report")

# Version 0.1 left this marker and no list of its files, so those are known by their names.
_MARKER = ".hpe-convert-demo"
_RELEASED_NAMES = r"""
    (relabel|panoptic|thermal)/sheet\.png | report/report\.html
  | ((relabel|panoptic|thermal|export)/store | canthus/truth)/
        (\.journal | manifest\.json | skipped\.csv | shard-0000[0-2]\.h5 | model\.npz | calibration\.json)
  | relabel/source/image00(0\d|1[01])\d\.(jpg|mat)
  | panoptic/dome/(calibration_dome\.json | hdVideos/hd_00_0[0-2]\.mp4 | hd\w+/(face|body)\w+0{7}[0-8]\.json)
  | (thermal|canthus)/source/sub0[0-7]_frm000[0-4]\d\.(png|ljson)
  | canthus/(keypoints\.csv | score\.txt)
  | canthus/result/(canthi\.(csv|json) | skipped\.csv | overlays/sub00_frm0000[0-7]\.png\.png)
  | export/(source/labels\.csv | store/splits/default\.csv | yolo/data\.yaml | coco/(train|val|test)\.json)
  | export/(source | (coco|yolo)/(images|labels)/(train|val|test))/images/0[0-3]\d\.(jpg|txt)
  | export/(coco|yolo)/export\.json
"""


def _released(folder: Path) -> Journal | None:
    if not (folder / _MARKER).is_file():
        return None
    files = {name for name in files_under(folder) if re.fullmatch(_RELEASED_NAMES, name, re.VERBOSE)}
    return Journal(_DEMO.name, None, {_MARKER, *files})


_DEMO = Kind("demo", "an earlier demo", released=_released)


def run_demo(out: AnyPath, *, overwrite: bool = False) -> Iterator[tuple[str, list[Path]]]:
    """Run the main jobs under `out`, then yield the name of each and what it wrote.

    An earlier demo there is replaced once this one is ready. `overwrite` allows a folder of other files, which stay.
    """
    overwrite = overwrite or kind_of(Path(out)) == _DEMO.name or Path(out, _MARKER).is_file()
    with OutputDir(out, _DEMO, key="", names=(), inputs=(), overwrite=overwrite).claim() as folder:
        stage = folder.stage.folder
        written = {step: import_module(f"{__name__}.{step}").run(stage) for step in STEPS}
        folder.publish()
    for step, paths in written.items():
        yield step, [folder.path / path.relative_to(stage) for path in paths]
