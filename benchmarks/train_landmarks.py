"""`landmarks-cpu` on three of Knapik's four drivers, and on the fourth beside the stock detector.

Usage: python benchmarks/train_landmarks.py KNAPIK FOLDER [PERSON]    (a rerun goes on from what FOLDER holds)

Set OMP_NUM_THREADS=1 for the times of one core. The preset was chosen on 2_Woman, without 1_Woman.
"""

import sys
import time
from pathlib import Path

import numpy as np
from harness import print_table

import hpe_convert
from hpe_convert.jobs.canthus import CanthusMeter
from hpe_convert.train import train
from hpe_datasets.io.images import decode_image
from hpe_datasets.landmarks import CANTHI
from hpe_datasets.records import EDGE_MM

SAME_FACE_MM = 30


def agreement(meter, store, rows):
    """What `canthus` finds in each frame as a still. Glasses are told by the clips' names."""
    labels, mm_per_px = store.heads.landmarks[:, CANTHI], EDGE_MM / store.heads.pose.edge_px
    errors_mm, counts, started = [], [], time.process_time()
    for row in rows:
        faces = meter.measure(decode_image(store.image_bytes(store.heads.image[row])))
        gaps = [np.linalg.norm(face.location.canthi - labels[row], axis=1).mean() for face in faces]
        errors_mm.append(min(gaps, default=np.inf) * mm_per_px[row])
        counts.append(len(faces))
    milliseconds = 1000 * (time.process_time() - started) / len(rows)
    errors_mm = np.array(errors_mm)
    found, bare = errors_mm < SAME_FACE_MM, np.array(["NoGlasses" in name for name in store.heads.id[rows]])
    shares = (f"{found[part].sum()} of {part.sum()}" for part in (bare, ~bare))
    canthi_mm = errors_mm[found & bare]
    return *shares, sum(counts) - found.sum(), canthi_mm.mean(), np.percentile(canthi_mm, 95), milliseconds


def main(source, folder, person="1_Woman"):
    path, run = Path(folder, "store"), Path(folder, person)
    store = hpe_convert.open_store(path) if path.exists() else hpe_convert.thermal(source, path)
    parts = np.where(store.heads.group == person, "test", "train")
    (path / "splits").mkdir(exist_ok=True)
    lines = (f"{name},{part}\n" for name, part in zip(store.heads.id, parts, strict=True))
    (path / "splits" / f"{person}.csv").write_text("id,part\n" + "".join(lines))

    history = train(store, run, "landmarks-cpu", split=person).history
    print(f"trained in {sum(epoch['cpu_seconds'] for epoch in history) / 60:.1f} CPU minutes")
    print(hpe_convert.evaluate(run, store, split=person).to_text(), flush=True)
    meters = {"stock detector": CanthusMeter(), "--network": CanthusMeter(network=run)}
    print_table(
        ["faces from", "bare eyes", "glasses", "false finds", "canthi, mm", "95th percentile", "ms a frame"],
        [(name, *agreement(meter, store, store.split(person, "test"))) for name, meter in meters.items()],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
