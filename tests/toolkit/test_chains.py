"""Whatever is done to a store, each head keeps its own rotation, frame and group, or the step is refused."""

import itertools

import numpy as np
import pytest
from support.patches import decide, numbers_of, write_people

from hpe_convert import InputError, export, relabel, split
from hpe_datasets.conventions import angles_to_matrix

EXPORTS = {
    "csv": ("300w-lp", "opal", "quaternion-wxyz", "matrix"),
    "jsonl": ("300w-lp", "img2pose"),
    "coco": (None,),
    "directmhp": (None,),
    "opentrack": (None,),
}
FRAMES = ("viewing-ray", "camera")


class Chain:
    def __init__(self, folder, rng):
        self.rng, self.paths = rng, (folder / f"step{number}" for number in itertools.count())
        self.frame, self.truth, self.rejected = rng.choice(FRAMES), {}, set()
        self.store = self.dataset(self.frame)

    def dataset(self, frame):
        table, truth = write_people(next(self.paths), self.rng, len(self.truth))
        self.truth |= truth
        return self.relabel(table, convention="300w-lp", frame=frame)

    def relabel(self, source, **options):
        return relabel(source, next(self.paths), workers=1, progress=False, **options)

    def usable(self):
        return np.array(numbers_of(self.store))[~self.store.heads.ignore].tolist()

    def export_and_import(self):
        format = self.rng.choice(list(EXPORTS))
        convention = self.rng.choice(EXPORTS[format])
        out = export(
            self.store, next(self.paths), format, convention=convention, workers=1, progress=False
        ).path
        if self.rng.random() < 0.5:  # The label file alone must say what it means.
            (out / "export.json").unlink()
        return self.relabel(out)

    def crop(self):
        return self.relabel(self.store, crop=self.rng.uniform(0, 0.3), size=int(self.rng.integers(40, 80)))

    def filter(self):
        if self.rng.random() < 0.5:
            return self.relabel(self.store, within={"yaw": [(-180, -10), (5, 180)]})
        row = self.rng.integers(len(self.store))
        store = self.relabel(self.store, exclude=[self.store.heads.id[row]])
        self.rejected.add(numbers_of(self.store)[row])
        return store

    def merge(self):
        other = self.dataset(self.frame if self.rng.random() < 0.7 else self.rng.choice(FRAMES))
        store = self.relabel([self.store, other][:: self.rng.choice([1, -1])])
        assert other.manifest.rotation_frame == store.manifest.rotation_frame
        return store

    def split(self):
        split(self.store, overwrite=True, seed=int(self.rng.integers(100)))
        parts = self.store.saved_split("default").rows_by_part().values()
        groups = [{self.truth[numbers_of(self.store)[row]].group for row in rows} for rows in parts]
        assert sum(map(len, groups)) == len(set().union(*groups))
        return self.relabel(self.store, split="default", part="train")

    def correct(self):
        """A decision is made, and applied only after another step."""
        number, path = self.rng.choice(self.usable()), next(self.paths).with_suffix(".csv")
        rotation = None if self.rng.random() < 0.4 else angles_to_matrix(self.rng.uniform(-60, 60, 3))
        decide(self.store, path, number, rotation)
        self.take(self.rng.choice(["export_and_import", "crop", "filter", "merge"]))
        store = self.relabel(self.store, corrections=path)
        if rotation is None:
            self.rejected.add(number)
        else:
            self.truth[number] = self.truth[number]._replace(rotation=rotation)
        return store

    def take(self, step):
        try:
            self.store = getattr(self, step)()
        except InputError:
            return False
        assert self.store.manifest.rotation_frame == self.frame.replace("-", "_"), step
        assert self.rejected.isdisjoint(self.usable()), step
        numbers, heads = numbers_of(self.store), self.store.heads
        assert len(set(numbers)) == len(numbers), step
        for row in np.flatnonzero(~heads.ignore):
            np.testing.assert_allclose(
                heads.rotation[row], self.truth[numbers[row]].rotation, atol=1e-4, err_msg=step
            )
            assert heads.group[row] == self.truth[numbers[row]].group, step
        return True


@pytest.mark.parametrize("seed", range(12))
def test_a_random_chain(seed, tmp_path):
    chain = Chain(tmp_path, rng := np.random.default_rng(seed))
    steps = rng.permutation(["export_and_import", "crop", "filter", "merge", "split", "correct"] * 2)[:8]
    assert sum(chain.take(step) for step in steps) >= 3  # Refusing everything would be no answer.
