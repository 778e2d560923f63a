"""The options of the `model` commands."""

from dataclasses import dataclass

from hpe_convert.runtime.options import AnyPath, Options, WriteOptions, option


@dataclass(frozen=True, kw_only=True)
class LearnOptions(WriteOptions):
    landmarks: AnyPath | None = option(
        None,
        "The 68 iBUG vertices: a list, ICT-FaceKit's vertex_indices.json, or a model on this mesh.",
        "PATH",
        recorded=False,
    )
    atoms: int | None = option(
        None, "The most components to learn.  [default: 300]", "K", within=(1, float("inf"))
    )
    sparsity: float | None = option(
        None, "From 0 to below 1; more means fewer atoms per mesh.  [default: 0.02]", "L1", within=(0, 1)
    )
    seed: int = option(0, "Chooses the starting atoms.", "N", within=(0, float("inf")))
    check: AnyPath | None = option(
        None, "Report how well these other meshes are rebuilt.", "MESHES", recorded=False
    )


@dataclass(frozen=True, kw_only=True)
class HeadOptions(Options):
    head: str | None = option(
        None, "A head or image of the store, by id or path.  [default: the first]", "ID", flag="--id"
    )
    model: AnyPath | None = option(
        None, "The model to fit to a landmark file.  [default: the built-in head]", "PATH", recorded=False
    )


@dataclass(frozen=True, kw_only=True)
class ExportHeadOptions(HeadOptions, WriteOptions):
    """Those of `model view`, and whether a file may be replaced."""
