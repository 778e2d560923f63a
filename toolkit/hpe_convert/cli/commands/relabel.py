from pathlib import Path
from typing import Annotated, Any

import typer

from hpe_convert.cli import options as shared
from hpe_convert.errors import InputError

app = typer.Typer()


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def _pairs(option: str, form: str, pairs: list[str] | None) -> dict[str, str]:
    if wrong := [pair for pair in pairs or () if "=" not in pair]:
        raise InputError(f"{option} takes {form}, not {wrong[0]!r}")
    return dict(pair.split("=", 1) for pair in pairs or ())


def _range(text: str) -> tuple[float, float]:
    try:
        low, high = text.split(":")
        return float(low or "-inf"), float(high or "inf")
    except ValueError:
        raise InputError(f"--within takes a range such as -90:90 or 40:, not {text!r}") from None


@app.command()
def relabel(
    source: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE", help="A dataset's folder, zip or label file, or a store. Several are merged."
        ),
    ],
    out: shared.Out,
    format: Annotated[
        str | None, _option("NAME", "The source's format.  [default: recognised by itself]")
    ] = None,
    protocol: Annotated[
        str | None, _option("NAME", "fsanet: the published labels, filter and crop box.")
    ] = None,
    convention: Annotated[
        str | None, _option("NAME", "How the source writes rotations: a name such as 300w-lp, or a formula.")
    ] = None,
    column: Annotated[
        list[str] | None, _option("OURS=YOURS", "Name a table's column, as in yaw=Heading. May be repeated.")
    ] = None,
    image_root: Annotated[
        Path | None, _option("FOLDER", "Where a label file's image paths start.  [default: beside it]")
    ] = None,
    exif: Annotated[
        str | None,
        _option("RULE", "Rotated photos were labelled upright (default), or on their stored pixels."),
    ] = None,
    box: Annotated[
        str | None,
        _option(
            "KIND",
            "The source's boxes surround the head (default) or the face. image: heads fill their images.",
        ),
    ] = None,
    edge: Annotated[
        str | None,
        _option("RULE", "metric (default): 200 mm at the head's scale. box: the mean side of its box."),
    ] = None,
    camera_frame: shared.CameraFrame = False,
    repair: Annotated[
        list[str] | None,
        _option("NAME", "swap-xy or swap-sides: mend the landmarks that need it. May be repeated."),
    ] = None,
    only: Annotated[Path | None, _option("LIST", "Keep only the ids in this file.")] = None,
    exclude: Annotated[
        Path | None,
        _option("LIST", "Leave out the ids in this file, or the flagged ones in validate's table."),
    ] = None,
    within: Annotated[
        list[str] | None,
        _option("NAME=LOW:HIGH", "Keep heads with yaw, pitch, roll or edge in this range. May be repeated."),
    ] = None,
    split: Annotated[str | None, _option("NAME", "With --part: keep one part of a store's split.")] = None,
    part: Annotated[str | None, _option("NAME", "The part of --split to keep, such as train.")] = None,
    crop: shared.Crop = None,
    size: shared.Size = None,
    no_images: shared.NoImages = False,
    corrections: shared.Corrections = None,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
) -> None:
    """Turn a labelled dataset into a store of cube labels; crop, filter or merge stores."""
    import hpe_convert

    ranges = _pairs("--within", "NAME=LOW:HIGH, as in yaw=-90:90", within)
    store = hpe_convert.relabel(
        source,
        out,
        format=format,
        protocol=protocol,
        convention=convention,
        columns=_pairs("--column", "OURS=YOURS, as in yaw=Heading", column),
        image_root=image_root,
        exif=exif,
        box=box,
        edge=edge,
        camera_frame=camera_frame,
        repair=repair or (),
        only=only,
        exclude=exclude,
        within={name: _range(text) for name, text in ranges.items()},
        split=split,
        part=part,
        crop=crop,
        size=size,
        images=not no_images,
        corrections=corrections,
        workers=workers,
        scheduler=scheduler,
        overwrite=overwrite,
    )
    shared.print_written(store, as_json)
