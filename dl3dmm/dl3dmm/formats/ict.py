"""ICT-FaceKit's `FaceXModel` folder: one full OBJ mesh per mode."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from dl3dmm.align import to_head_frame
from dl3dmm.arrays import Bools, Ints
from dl3dmm.errors import ModelError
from dl3dmm.formats.files import assemble, check_size, files_in, reading
from dl3dmm.formats.meshes import read_like, read_mesh
from dl3dmm.formats.npz import builtin_head
from dl3dmm.model import Anchors, FaceModel

INDEX_FILE = "vertex_indices.json"
NEUTRAL_FILE = "generic_neutral_mesh.obj"
N_VERTICES = 26719
PITCH_DEG = 3.5  # What is left against AFLW2000's poses once the landmarks are aligned.
_SKIN, _EYEBALLS = slice(0, 11248), slice(21451, 24591)
_EXPRESSION_PRIOR = 0.3
_CREDIT = "ICT-FaceKit, USC Institute for Creative Technologies (Li et al., CVPR 2020). MIT licence."


def ict_folder(path: Path) -> Path | None:
    """The model's folder, given itself, the repository above it, or its neutral mesh or index."""
    options = (path.parent,) if path.name in (INDEX_FILE, NEUTRAL_FILE) else (path, path / "FaceXModel")
    return next((folder for folder in options if (folder / NEUTRAL_FILE).is_file()), None)


def read_index(path: Path) -> tuple[Ints, list[str]]:
    """The 68 landmark vertices and the names of the expressions."""
    with reading(path):
        index = json.loads(path.read_bytes())
        if not isinstance(index, dict) or "idx_to_landmark_verts" not in index:
            raise ModelError(f"not ICT-FaceKit's {INDEX_FILE}: it lacks idx_to_landmark_verts")
        return np.array(index["idx_to_landmark_verts"], np.int64), list(
            map(str, index.get("expressions", []))
        )


def outer_surface(n_vertices: int) -> tuple[Bools, Bools]:
    """Masks of skin plus eyeballs, and of the eyeballs. The lashes and eye shells would hide the canthi."""
    eyeball = np.zeros(n_vertices, bool)
    eyeball[_EYEBALLS] = True
    surface = eyeball.copy()
    surface[_SKIN] = True
    return surface, eyeball


def load_ict(folder: Path) -> FaceModel:
    """The skin and eyeballs, with the modes whose files are present."""
    landmarks, names = read_index(folder / INDEX_FILE)
    neutral, triangles = read_mesh(folder / NEUTRAL_FILE)
    identities = files_in(folder, "identity*.obj")
    expressions = [file for file in files_in(folder, "*.obj") if file.stem in names]
    with reading(folder):
        check_size((len(identities) + len(expressions)) * neutral.nbytes)
        kept, eyeball = outer_surface(len(neutral))
        modes = read_like(identities + expressions, neutral, folder / NEUTRAL_FILE)[:, kept] - neutral[kept]
        modes[len(identities) :] *= _EXPRESSION_PRIOR
        renumber = np.where(kept, np.cumsum(kept) - 1, -1)
        faces = renumber[triangles[kept[triangles].all(axis=1)]]
        name = (
            f"ICT-FaceKit ({len(identities)} identity modes, {len(expressions)} of {len(names)} expressions)"
        )
        model = assemble(name, neutral[kept], modes, faces, Anchors.from_vertices(renumber[landmarks]))
        expression = np.arange(len(modes)) >= len(identities)
        return to_head_frame(
            replace(model, eyeball=eyeball[kept], expression=expression, credit=_CREDIT),
            builtin_head(),
            PITCH_DEG,
        )
