"""Read meshes with their vertices in file order, which is what makes registered meshes comparable."""

import re
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dl3dmm.arrays import Floats, Ints
from dl3dmm.errors import ModelError
from dl3dmm.formats.files import check_size, files_in, finite, read_npz, reading
from dl3dmm.mesh import checked_triangles
from dl3dmm.model import Anchors

_SUFFIXES = ("obj", "ply", "off")
_PLY_OPTIONS: dict[str, Any] = {"fix_texture": False, "skip_materials": True}


class Registered(NamedTuple):
    """`vertices` (N, V, 3), their shared `triangles`, and the iBUG points if the source lists them."""

    vertices: Floats
    triangles: Ints
    landmarks: Anchors | None


def read_mesh(path: Path, *, with_triangles: bool = True) -> tuple[Floats, Ints]:
    """Vertices (V, 3) and triangles (T, 3) of an OBJ, PLY or OFF file. Skipping the triangles is quicker."""
    with reading(path):
        check_size(path.stat().st_size)
        if path.suffix.lower() == ".obj":
            vertices, triangles = _parse_obj(path.read_bytes(), with_triangles)
        else:
            import trimesh

            options = _PLY_OPTIONS if path.suffix.lower() == ".ply" else {}
            # These formats hold one mesh, which `load_mesh` would hash and copy twice.
            parts = trimesh.load_scene(path, process=False, **options).geometry.values()
            mesh = (
                next((part for part in parts if isinstance(part, trimesh.Trimesh)), None) or trimesh.Trimesh()
            )
            vertices, triangles = mesh.vertices, mesh.faces
        if not len(vertices):
            raise ModelError("holds no mesh")
        return finite("vertices", vertices), checked_triangles(triangles, len(vertices))


def mesh_files(source: Path) -> list[Path]:
    """The files of a set of registered meshes."""
    if not source.is_dir():
        return [source]
    return sorted(file for suffix in _SUFFIXES for file in files_in(source, f"**/*.{suffix}"))


def read_registered_meshes(source: str | PathLike[str]) -> Registered:
    """A folder of OBJ, PLY or OFF meshes, or an `.npz` with `vertices`, `triangles` and perhaps `landmark_vertices`."""
    source = Path(source)
    with reading(source):
        source.stat()
        if not source.is_dir():
            if source.suffix.lower() != ".npz":
                raise ModelError(
                    "expected a folder of OBJ, PLY or OFF meshes, or an .npz of vertices and triangles"
                )
            arrays = read_npz(source, ("vertices", "triangles"), "a set of meshes")
            stack = finite("vertices", arrays["vertices"])
            if stack.ndim != 3 or stack.shape[2] != 3:
                raise ModelError(f"expected vertices of shape (N, V, 3), got {stack.shape}")
            listed = arrays.get("landmark_vertices")
            landmarks = None if listed is None else Anchors.from_vertices(listed)
            return Registered(stack, checked_triangles(arrays["triangles"], stack.shape[1]), landmarks)
        files = mesh_files(source)
        if not files:
            raise ModelError("holds no OBJ, PLY or OFF mesh")
        first, triangles = read_mesh(files[0])
        check_size(len(files) * first.nbytes)
    return Registered(read_like(files, first, files[0]), triangles, None)


def read_like(files: list[Path], template: Floats, template_file: Path) -> Floats:
    """The vertices (N, V, 3) of meshes that must have as many as the template."""
    stack = np.empty((len(files), *template.shape), np.float32)
    for file, row in zip(files, stack, strict=True):
        vertices = read_mesh(file, with_triangles=False)[0]
        if vertices.shape != template.shape:
            raise ModelError(
                f"{file}: has {len(vertices)} vertices but {template_file.name} has {len(template)}; "
                "the meshes must be registered to one template"
            )
        row[:] = vertices
    return stack


def _parse_obj(data: bytes, with_triangles: bool) -> tuple[Floats, Ints]:
    """trimesh splits an OBJ's vertices by material and texture seam, which would break the registration."""
    text = b"\n" + data.removeprefix(b"\xef\xbb\xbf")
    rows = re.findall(rb"\n[ \t]*v[ \t]([^\r\n]*)", text)
    vertices = np.loadtxt(rows, np.float32, usecols=(0, 1, 2), ndmin=2) if rows else np.zeros((0, 3))
    fans = []
    for line in re.findall(rb"\n[ \t]*f[ \t]([^\r\n#]*)", text) if with_triangles else ():
        corners = [int(corner.partition(b"/")[0]) for corner in line.split()]
        fans += [(corners[0], corners[i], corners[i + 1]) for i in range(1, len(corners) - 1)]
    triangles = np.array(fans, np.int64).reshape(-1, 3)
    return vertices, np.where(triangles < 0, triangles + len(vertices), triangles - 1)
