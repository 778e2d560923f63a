"""What all readers of model and mesh files share: limits, checks and errors that name the file."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dl3dmm.arrays import Floats
from dl3dmm.errors import ModelError
from dl3dmm.mesh import checked_triangles
from dl3dmm.model import Anchors, FaceModel, derive_keypoints

LARGEST_BYTES = 2 << 30  # Unpacked. The largest public face models take half of this.


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a broken file causes into a `ModelError` that names it."""
    try:
        yield
    except OSError as error:
        raise ModelError(f"{path}: cannot be read: {error.strerror or error}") from error
    except (ValueError, TypeError, LookupError, EOFError, MemoryError, BadZipFile, zlib.error) as error:
        if isinstance(error, ModelError) and str(error).startswith(str(path)):
            raise
        raise ModelError(f"{path}: {error}") from error


def check_size(n_bytes: int) -> None:
    if n_bytes > LARGEST_BYTES:
        raise ModelError(
            f"holds {n_bytes / 2**30:.1f} GiB of numbers; the limit is {LARGEST_BYTES >> 30} GiB"
        )


def read_npz(path: Path, required: tuple[str, ...], kind: str) -> dict[str, NDArray[np.generic]]:
    """Every array of an `.npz`, which must hold those named. Nothing is unpickled."""
    if not is_zipfile(path):
        raise ModelError("not an .npz archive, or cut short")
    with ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
    with np.load(path, allow_pickle=False) as arrays:
        if missing := [name for name in required if name not in arrays]:
            raise ModelError(
                f"not {kind}: it lacks {', '.join(missing)}, and holds {', '.join(arrays.files[:8])}"
            )
        return {name: np.asarray(array) for name, array in arrays.items()}


def files_in(folder: Path, pattern: str) -> list[Path]:
    """Matching files in name order, whatever their letter case, without hidden files and archive litter."""
    found = (path for path in folder.glob(pattern, case_sensitive=False) if path.is_file())
    return sorted(
        p
        for p in found
        if not any(part.startswith((".", "__MACOSX")) for part in p.relative_to(folder).parts)
    )


def assemble(
    name: str, mean: ArrayLike, components: ArrayLike, triangles: ArrayLike, landmarks: Anchors
) -> FaceModel:
    """A model from untrusted arrays, checked, and still in their axes and units."""
    points = finite("mean", mean)
    if points.ndim != 2 or points.shape[1] != 3:
        raise ModelError(f"expected a mean of shape (V, 3), got {points.shape}")
    modes = finite("components", components)
    if modes.shape[1:] != points.shape:
        raise ModelError(f"expected components of shape (K, {len(points)}, 3), got {modes.shape}")
    faces = checked_triangles(triangles, len(points))
    if not len(faces):
        raise ModelError("the mesh has no triangles")
    check_anchors("landmark", landmarks, 68, len(points))
    no_eyes, no_expressions = np.zeros(len(points), bool), np.zeros(len(modes), bool)
    return FaceModel(
        name, points, modes, faces, landmarks, derive_keypoints(landmarks), no_eyes, no_expressions, np.eye(3)
    )


def check_anchors(kind: str, anchors: Anchors, count: int, n_vertices: int) -> None:
    vertices, weights = anchors.vertices, anchors.weights
    if (
        vertices.ndim != 2
        or len(vertices) != count
        or weights.shape != vertices.shape
        or vertices.dtype.kind not in "iu"
    ):
        raise ModelError(
            f"expected {count} {kind}s as whole vertex numbers with weights, got {vertices.shape} and {weights.shape}"
        )
    if not 0 <= vertices.min() <= vertices.max() < n_vertices:
        raise ModelError(
            f"{kind}s use vertices {vertices.min()} to {vertices.max()}, but there are {n_vertices}"
        )
    if not np.allclose(weights[anchors.valid].sum(axis=1), 1, atol=1e-3):
        raise ModelError(f"each {kind}'s weights must add up to 1, or all be 0")


def finite(name: str, values: ArrayLike) -> Floats:
    array = np.ascontiguousarray(values, np.float32)
    if not np.isfinite(array).all():
        raise ModelError(f"NaN or infinity in the {name}")
    return array
