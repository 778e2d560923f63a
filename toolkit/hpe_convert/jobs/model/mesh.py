"""One fitted head as a coloured mesh: to a file through trimesh, or to a window through Open3D."""

import io
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import cast

import numpy as np
import trimesh
from trimesh.visual import ColorVisuals

import dl3dmm
from dl3dmm.formats.load import model_files
from hpe_convert.errors import JobFailed
from hpe_convert.jobs.model.options import ExportHeadOptions, HeadOptions
from hpe_convert.runtime.extras import require_extra
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.runtime.output_dir import output_file
from hpe_convert.store import Store, open_store
from hpe_convert.store.format import MODEL_FILE
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.errors import InputError
from hpe_datasets.io.files import FileTree
from hpe_datasets.readers.landmarks.containers import read_landmarks

VISIBLE_RGB, HIDDEN_RGB = (225, 205, 185), (70, 85, 125)
RING_RGB = ((230, 20, 20), (255, 110, 0), (200, 200, 0), (20, 190, 40))
_FILE_TYPES = ("ply", "obj")
_TO_VIEWER = (1, -1, -1)  # Mesh viewers have y up and z towards the camera.


def _opened(source: AnyPath | Store, options: HeadOptions) -> Store | Path:
    if isinstance(source, Store) or Path(source).is_dir():
        options.refuse("a store, which keeps the model that it was fitted with", ["model"])
        return open_store(source)
    options.refuse(f"{source}, which is not a store and so has no ids", ["head"])
    return Path(source)


def _head_mesh(source: Store | Path, options: HeadOptions) -> trimesh.Trimesh:
    if isinstance(source, Store):
        return _stored_head(source, options.head)
    tree = FileTree(source)
    if tree.is_zip:
        raise InputError(f"{source}: expected a thermal store or one landmark file, not an archive")
    landmarks = read_landmarks(tree.read(tree.files[0]), str(source), dl3dmm.misfit_mm)
    face = dl3dmm.load_model(options.model)
    fit = dl3dmm.fit_landmarks(face, landmarks)
    if (fault := dl3dmm.judge_landmarks(landmarks[None]).faults.get(0)) or not fit.ok:
        raise InputError(f"{source}: {fault[1] if fault else 'the model has too few of the given points'}")
    return _coloured(face, fit.coefficients, fit.rotation, fit.visible(face), dl3dmm.canthus_regions(face))


@takes(ExportHeadOptions)
def export_head(source: AnyPath | Store, out: AnyPath, options: ExportHeadOptions) -> None:
    """Write a fitted head as PLY or OBJ, by the name of `out`.

    It is in millimetres and posed as its camera saw it, with y up and z towards the camera. Vertices are in the
    model's order. They are pale where visible and dark blue where hidden. The canthus rings go from red to green,
    at half the brightness where hidden.

    source: a thermal store, or a `.pts`, LJSON or JSON landmark file to fit now.
    """
    out = Path(out)
    file_type = out.suffix.lower().removeprefix(".")
    if file_type not in _FILE_TYPES:
        raise InputError(f"{out}: the name must end in .ply or .obj")
    source = _opened(source, options)
    inputs = source.files if isinstance(source, Store) else [source, *model_files(options.model)]
    with output_file(out, inputs=inputs, overwrite=options.overwrite) as draft:
        content = _head_mesh(source, options).export(file_type=file_type)
        draft.write_bytes(content.encode() if isinstance(content, str) else bytes(content))


@takes(HeadOptions)
def view_head(source: AnyPath | Store, options: HeadOptions) -> None:
    """Show the mesh that `export_head` writes in a window, until it is closed."""
    require_extra("open3d")
    mesh = _head_mesh(_opened(source, options), options)
    instead = "`model export` writes the same mesh for any viewer"
    # Without a display Open3D may draw off screen, and wait for ever for that window to be closed.
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise JobFailed(f"there is no display to open a window on; {instead}")
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise JobFailed(f"Open3D lacks a system library ({error}); {instead}") from error

    vectors = open3d.utility
    shown = open3d.geometry.TriangleMesh(
        vectors.Vector3dVector(np.array(mesh.vertices)), vectors.Vector3iVector(np.array(mesh.faces))
    )
    shown.vertex_colors = vectors.Vector3dVector(cast(ColorVisuals, mesh.visual).vertex_colors[:, :3] / 255)
    window = open3d.visualization.Visualizer()
    with redirect_stdout(io.StringIO()) as log:
        opened = window.create_window("hpe-convert", 900, 900)
    if not opened or "offscreen" in log.getvalue():
        raise JobFailed(f"Open3D could not open a window: it needs a display with OpenGL; {instead}")
    window.add_geometry(shown.compute_vertex_normals())
    window.run()
    window.destroy_window()


def _stored_head(store: Store, head: str | None) -> trimesh.Trimesh:
    if not store.thermal or not (store.path / MODEL_FILE).is_file():
        raise InputError(f"{store.path} has no fitted meshes; `hpe-convert thermal` makes a store that does")
    ids, image = store.heads.id, store.heads.image
    names = [ids, store.images.id[image], store.images.path[image]]
    rows = [0] if head is None else np.flatnonzero(np.any([column == head for column in names], axis=0))
    if not len(rows):
        raise InputError(f"{store.path} has no head or image {head!r}; its ids look like {ids[0]!r}")
    fit, rotation = store.thermal.at(rows[0]), store.heads.at(rows[0]).rotation
    coefficients, packed = fit.coefficients, fit.visible
    face = dl3dmm.load_model(store.path / MODEL_FILE)
    if len(coefficients) != face.n_components or not np.isfinite(coefficients).all():
        raise InputError(f"{store.path}: {ids[rows[0]]} was not fitted with the store's {MODEL_FILE}")
    ring_mm = store.manifest.job_entries.get("thermal", {}).get("ring_mm", dl3dmm.RING_MM)
    # Without a width, rings are edges.
    regions = dl3dmm.canthus_regions(face, ring_mm=ring_mm, protocol="paper")
    return _coloured(face, coefficients, rotation, np.unpackbits(packed, count=len(face.mean)) > 0, regions)


def _coloured(
    model: dl3dmm.FaceModel, coefficients: Floats, rotation: Floats, visible: Array, regions: dl3dmm.Regions
) -> trimesh.Trimesh:
    colours = np.where(visible[:, None], VISIBLE_RGB, HIDDEN_RGB).astype(np.uint8)
    for rings in regions.rings:
        for ring, colour in zip(rings[::-1], np.array(RING_RGB[::-1]), strict=True):
            colours[ring] = np.where(visible[ring, None], colour, colour // 2)
    vertices = model.shape(coefficients) @ rotation.T * _TO_VIEWER
    return trimesh.Trimesh(vertices, model.triangles, vertex_colors=colours, process=False)
