"""The DL-3DMM and SLC-3DMM files of Ferrari et al.: a mean, components and triangles in separate `.mat`s."""

from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np

from dl3dmm.align import to_head_frame
from dl3dmm.arrays import Floats, Ints
from dl3dmm.errors import ModelError
from dl3dmm.formats.files import assemble, check_size, files_in, finite, reading
from dl3dmm.formats.npz import builtin_head
from dl3dmm.model import INNER, Anchors, FaceModel

_MEAN, _COMPONENTS, _TRIANGLES = "idxLandmarks3D", "Components", "Tnew"
_PARTS = {_MEAN: "mean face", _COMPONENTS: "set of components", _TRIANGLES: "set of triangles"}
_IBUG_SLOTS = np.delete(np.arange(68), [60, 64])
_PAPER_VERTICES = 6704
# The files' weights give the components' relative sizes only. This is a landmark's spread along one axis.
_LANDMARK_SPREAD_MM = 4.0
_PITCH_DEG = 3.5  # What is left against AFLW2000's poses once the landmarks are aligned.
_MOST_FILES = 200
_CREDIT = (
    "Claudio Ferrari and MICC, University of Florence: DL-3DMM (IEEE TMM 2017) and SLC-3DMM (IEEE TPAMI 2021). "
    "The SLC files are under CC BY-NC-ND 4.0."
)

_Shapes = dict[str, tuple[int, ...]]


def load_matlab(path: Path) -> FaceModel:
    """A folder of the authors' files, or one of them with the others near it."""
    files = _find_parts(path)
    with reading(files[_MEAN]):
        mean = finite("mean", _variable(files[_MEAN], "avgModel"))
        given = _variable(files[_MEAN], _MEAN).ravel().astype(np.int64) - 1
        if len(given) not in (66, 68):
            raise ModelError(f"expected 66 or 68 landmarks in {_MEAN}, got {len(given)}")
        vertices = np.full(68, -1)
        vertices[_IBUG_SLOTS if len(given) == 66 else slice(None)] = given
    components: Floats = np.zeros((0, *mean.shape), np.float32)
    if _COMPONENTS in files:
        components = _components(files[_COMPONENTS], len(mean))
    name = " + ".join(files[part].stem for part in (_MEAN, _COMPONENTS) if part in files)
    with reading(path):
        model = assemble(
            name, mean, components, _triangles(files.get(_TRIANGLES), mean), Anchors.from_vertices(vertices)
        )
        model = to_head_frame(model, builtin_head(), _PITCH_DEG)
    spread = np.sqrt(np.square(model.landmark_components[:, INNER]).sum(axis=0).mean())
    gain = np.float32(_LANDMARK_SPREAD_MM / spread if spread else 1)
    return replace(
        model, components=model.components * gain, credit=_CREDIT, rings_by_edges=len(mean) == _PAPER_VERTICES
    )


def matlab_files(folder: Path) -> list[Path]:
    return [file for pattern in ("*.mat", "*/*.mat", "*/*/*.mat") for file in files_in(folder, pattern)]


def _find_parts(path: Path) -> dict[str, Path]:
    """Which file holds each part, by the variables in it."""
    if path.is_dir():
        found = _choose(path, matlab_files(path), {})
    else:
        variables = _shapes(path)
        if not (named := {part: path for part in _PARTS if part in variables}):
            raise ModelError(
                f"{path}: not a DL-3DMM or SLC file: expected avgModel with {_MEAN}, or {_COMPONENTS}, or "
                f"{_TRIANGLES}, but it holds {', '.join(list(variables)[:8]) or 'nothing'}"
            )
        folder = path.absolute().parent
        found = _choose(path, files_in(folder, "*.mat"), named)
        if _MEAN not in found:  # The authors publish the mean and the components in separate folders.
            found = _choose(path, files_in(folder.parent, "*/avgModel*.mat"), found)
    if _MEAN not in found:
        raise ModelError(
            f"{path}: found no mean face (avgModel with {_MEAN}, as in avgModel_bh_1779_NE.mat); "
            "put it in one folder with the components"
        )
    return found


def _choose(path: Path, files: list[Path], settled: dict[str, Path]) -> dict[str, Path]:
    if len(files) > _MOST_FILES:
        raise ModelError(
            f"{path}: {len(files)} .mat files is too many for a model; give its files a folder of their own"
        )
    shapes = {file: _shapes(file) for file in (*files, *settled.values())}
    found = dict(settled)
    for part in (_COMPONENTS, _MEAN, _TRIANGLES):
        # Files of one name are copies, as where two repositories were cloned side by side.
        options = {file.name: file for file in files if part in shapes[file]}
        if part == _MEAN and _COMPONENTS in found and len(options) > 1:
            sizes = shapes[found[_COMPONENTS]][_COMPONENTS]
            options = {
                n: f for n, f in options.items() if prod(shapes[f].get("avgModel", ())) in sizes
            } or options
        if options and part not in found:
            if len(options) > 1:
                raise ModelError(
                    f"{path}: there is more than one {_PARTS[part]} ({', '.join(options)}); "
                    "name the file to use, or move the others away"
                )
            (found[part],) = options.values()
    return found


def _shapes(path: Path) -> _Shapes:
    """Each variable's MATLAB shape. Version 7.3 files are HDF5, and store arrays transposed."""
    import h5py
    from scipy.io.matlab import MatReadError, whosmat

    with reading(path):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                return {
                    name: item.shape[::-1] for name, item in file.items() if isinstance(item, h5py.Dataset)
                }
        try:
            return {name: tuple(shape) for name, shape, _ in whosmat(str(path))}
        except (MatReadError, ValueError, IndexError, NotImplementedError) as error:
            raise ModelError(f"not a MATLAB file, or cut short ({error})") from error


def _variable(path: Path, name: str) -> Floats:
    import h5py
    from scipy.io import loadmat

    if name not in (shapes := _shapes(path)):
        raise ModelError(f"has no variable {name}")
    check_size(8 * prod(shapes[name]))
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            return np.asarray(file[name], np.float32).T
    return np.asarray(loadmat(str(path), variable_names=[name])[name], np.float32)


def _components(path: Path, n_vertices: int) -> Floats:
    with reading(path):
        columns = finite("components", _variable(path, _COMPONENTS))
        weights = finite("weights", _variable(path, "Weights")).ravel()
        if columns.shape != (3 * n_vertices, len(weights)):
            raise ModelError(
                f"expected {_COMPONENTS} of {3 * n_vertices} x {len(weights)}, to match the mean face and "
                f"Weights, got {' x '.join(map(str, columns.shape))}"
            )
        # The authors' penalty on a coefficient is 1 / weight, which makes the weight a variance.
        return np.asarray((columns * np.sqrt(np.abs(weights))).T.reshape(len(weights), n_vertices, 3))


def _triangles(path: Path | None, mean: Floats) -> Ints:
    """The published triangles or, as in the authors' fitter, the Delaunay mesh of the frontal view."""
    from scipy.spatial import Delaunay

    if path is None:
        return np.asarray(Delaunay(mean[:, :2]).simplices)
    with reading(path):
        triangles = _variable(path, _TRIANGLES).astype(np.int64) - 1
        if triangles.max() + 1 != len(mean):
            raise ModelError(
                f"the triangles are for {triangles.max() + 1} vertices, but the mean face has {len(mean)}"
            )
        return triangles
