"""What is known of the tables that other tools write, which the tables themselves do not say."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hpe_datasets.io.tables import Table, column_key
from hpe_datasets.rotation_frames import RotationFrame


@dataclass(frozen=True, kw_only=True)
class Tool:
    """A tool's table has all the columns `header`; an empty name stands for a leading `#`."""

    name: str = ""
    header: tuple[str, ...] = ()
    first_cell: str = ""  # A pattern that the first row's first cell has, too.
    columns: Mapping[str, str] = field(default_factory=dict)  # Ours and theirs, for those that are there.
    convention: str | None = None
    rotation_frame: RotationFrame = "unknown"
    first_frame: int = 0
    first_pixel: int = 0
    # A row failed if the first of these columns that the table has is empty, or below this value.
    least: Mapping[str, float] = field(default_factory=dict)
    # Whether it writes a table for each image or video, under that file's name.
    names_tables: bool = False
    # Its own folder of results. The pictures in there have its drawings on them; the sources are one folder up.
    results_folder: str | None = None


_OPAL = Tool(name="Opal", convention="opal")
_OPAL_ANGLES = ("", "image", "yaw", "pitch", "roll")
_OPAL_CORNERS = (*_OPAL_ANGLES, "tl_x", "tl_y", "br_x", "br_y")
_PY_FEAT = Tool(
    name="py-feat",
    header=("facerectx", "facerecty", "facerectwidth", "facerectheight"),
    columns={"x": "facerectx", "y": "facerecty", "w": "facerectwidth", "h": "facerectheight"},
    convention="py-feat",
    least={"facescore": 1e-6, "facerectwidth": 1e-6},
)
# The first that fits is taken.
TOOLS = (
    Tool(
        name="OpenFace",
        header=("pose_rx", "pose_ry", "pose_rz", "confidence"),
        columns={"yaw": "pose_ry", "pitch": "pose_rx", "roll": "pose_rz"}
        | {"centre_x_mm": "pose_tx", "centre_y_mm": "pose_ty", "centre_z_mm": "pose_tz"},
        convention="openface",
        rotation_frame="camera",
        first_frame=1,
        least={"success": 1, "confidence": 0.725},
        names_tables=True,
        results_folder="processed",
    ),
    # Releases that write a position too differ in their angles' unit and order.
    replace(_PY_FEAT, header=(*_PY_FEAT.header, "x", "y", "z"), convention=None),
    _PY_FEAT,
    replace(_OPAL, header=(*_OPAL_ANGLES, "x_min", "y_min", "w", "h"), rotation_frame="camera"),
    replace(_OPAL, header=_OPAL_CORNERS, first_cell=r"frame_\d+_rgb\.", rotation_frame="depth_camera"),
    replace(_OPAL, header=_OPAL_CORNERS),
    replace(_OPAL, header=(*_OPAL_ANGLES, "pt_67_y"), rotation_frame="viewing_ray", first_pixel=1),
)
# With these, a header is found though it has no column of images.
KEY_COLUMNS = tuple(tool.header[0] for tool in TOOLS if tool.names_tables)


def tool_of(table: Table) -> Tool:
    """The tool that wrote a table, or one of which nothing is known."""
    titles = {column_key(title) for title in table.titles if title}
    first_cell = str(table.frame.iat[0, 0]) if len(table) else ""
    fits = (
        tool for tool in TOOLS if titles.issuperset(tool.header) and re.search(tool.first_cell, first_cell)
    )
    return next(fits, Tool())
