"""`hpe-convert thermal` against the paper's per-frame recipe, as whole processes on a set of FaceDB's size.

python benchmarks/thermal.py [FRAMES] [FRAMES_FOR_THE_RECIPE]
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import CLI, print_table, run_process, timed

import dl3dmm
from hpe_convert.jobs.thermal import thermal
from hpe_convert.synth.thermal import thermal_faces
from hpe_datasets.io.images import encode_image
from hpe_datasets.readers.landmarks.files import format_ljson

RECIPE = Path(__file__).with_name("thermal_recipe.py")
PICTURES, SUBJECTS = 90, 90


def like_facedb(centikelvin):
    """8 bits from 25 to 37 degrees, so the background is black and a file has FaceDB's 120 kB or so."""
    return ((centikelvin - 29815.0) * 255 / 1200).clip(0, 255).astype(np.uint8)


def write_source(folder, frames):
    """8-bit PNGs of 1024 x 768 under FaceDB's names. Pictures repeat; every frame has its own landmarks."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    faces = thermal_faces(min(frames, PICTURES), subjects=SUBJECTS, max_yaw_deg=45, size_wh=(1024, 768))
    pictures = [
        (encode_image(like_facedb(face.pixels), lossless=True), face.landmarks[:, :2]) for face in faces
    ]
    for number in range(frames):
        png, landmarks = pictures[number % PICTURES]
        stem = f"irface_sub{number % SUBJECTS:03d}_seq07_frm{number:05d}.jpg_lfb"
        (folder / f"{stem}.png").write_bytes(png)
        (folder / f"{stem}.ljson").write_bytes(format_ljson(landmarks + rng.normal(0, 2, (68, 2))))
    return folder


def main(work, frames=2935, recipe_frames=400):
    source, single, out = write_source(work / "source", frames), write_source(work / "one", 1), work / "out"
    dl3dmm.save_model(dl3dmm.builtin_head(), work / "head.npz")
    print(f"{frames} frames, {sum(path.stat().st_size for path in source.iterdir()) / 1e6:.0f} MB")

    def clear():
        shutil.rmtree(out, ignore_errors=True)

    def ours(folder, *options, repeats=3):
        return run_process(CLI, "thermal", folder, out, *options, repeats=repeats, before=clear)

    def recipe(workers, count):
        return run_process(
            sys.executable, RECIPE, source, out, work / "head.npz", workers, count, before=clear
        )

    def whole_recipe(workers):
        """Measured on all frames, or else on a few and on `recipe_frames`, and extended along that line."""
        if recipe_frames >= frames:
            return recipe(workers, frames)
        (start, _), (part, peak) = recipe(workers, workers), recipe(workers, recipe_frames)
        return start + (part - start) * (frames - workers) / (recipe_frames - workers), peak

    os.environ["NUMBA_CACHE_DIR"] = str(work / "kernels")
    rows = {
        "one frame, first run (compiles)": ours(single, repeats=1),
        "one frame": ours(single),
        "thermal, 2 workers": ours(source, "--workers", 2),
        "the recipe, 2 processes": whole_recipe(2),
        "thermal, 1 worker": ours(source, "--workers", 1, repeats=2),
        "the recipe, 1 process": whole_recipe(1),
        "thermal --no-images, 2 workers": ours(source, "--workers", 2, "--no-images"),
    }
    rows["thermal() in a running Python, 2 workers"] = (
        timed(lambda: thermal(source, out, workers=2, overwrite=True)),
        "",
    )
    print_table(["Run", "Seconds", "Peak MB a process"], [(name, *row) for name, row in rows.items()])
    for name in ("2 processes", "1 process"):
        print(
            f"{rows[f'the recipe, {name}'][0] / rows['thermal, 2 workers'][0]:.1f} times the recipe in {name}"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *map(int, sys.argv[1:]))
