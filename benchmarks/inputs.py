"""Generated inputs of one size for `commands.py`, each made on first use."""

import zipfile
from functools import cached_property

import big_table
import numpy as np
import panoptic
import relabel
import thermal
import trimesh

import dl3dmm
import hpe_convert
from hpe_convert.synth.faces import keypoints_of
from hpe_convert.synth.thermal import thermal_faces
from hpe_datasets.io.tables import write_csv
from hpe_datasets.keypoints import POINTS

# A search of every scale would hide what the commands themselves cost.
ONE_LOOK_NETWORK = {"trunk": "resnet18", "head_layers": 2, "any_size": False, "batch_size": 32}


class Inputs:
    """`count` photographs of 450 x 450 pixels, and other kinds of input in proportion."""

    def __init__(self, folder, count):
        folder.mkdir()
        self.folder, self.count = folder, count

    @cached_property
    def pairs(self):
        relabel.make_source(self.folder / "pairs", self.count)
        return self.folder / "pairs"

    @cached_property
    def archive(self):
        with zipfile.ZipFile(
            self.folder / "pairs.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive:
            for path in sorted(self.pairs.iterdir()):
                archive.write(path, f"AFLW2000/{path.name}")
        return self.folder / "pairs.zip"

    @cached_property
    def store(self):
        return hpe_convert.relabel(self.pairs, self.folder / "store", progress=False).path

    @cached_property
    def table(self):
        """Twenty rows for each photograph."""
        return big_table.write_table(self.folder / "table", 20 * self.count)

    @cached_property
    def predictions(self):
        hpe_convert.open_store(self.store).to_frame().to_csv(self.folder / "poses.csv", index=False)
        return self.folder / "poses.csv"

    @cached_property
    def dome(self):
        """A frame of six people in 31 cameras for every ten photographs."""
        return panoptic.make_labels(self.folder / "dome", self.count // 10)

    @cached_property
    def frames(self):
        """A thermal frame of 1024 x 768 pixels, with landmarks, for every ten photographs."""
        return thermal.write_source(self.folder / "frames", self.count // 10)

    @cached_property
    def thermal_store(self):
        return hpe_convert.thermal(self.frames, self.folder / "thermal", progress=False).path

    @cached_property
    def keypoints(self):
        faces = thermal_faces(
            thermal.PICTURES, subjects=thermal.SUBJECTS, max_yaw_deg=45, size_wh=(1024, 768)
        )
        points = [keypoints_of(face).ravel().tolist() for face in faces]
        rows = (
            [path.name, *points[int(path.name[23:28]) % len(points)]] for path in self.frames.glob("*.png")
        )
        write_csv(
            self.folder / "points.csv", ["image", *(f"{p}_{axis}" for p in POINTS for axis in "xy")], rows
        )
        return self.folder / "points.csv"

    @cached_property
    def head(self):
        dl3dmm.save_model(dl3dmm.builtin_head(), self.folder / "head.npz")
        return self.folder / "head.npz"

    @cached_property
    def meshes(self):
        """A registered mesh for every fifty photographs."""
        model, folder = dl3dmm.builtin_head(), self.folder / "meshes"
        folder.mkdir()
        codes = np.random.default_rng(0).normal(0, 0.5, (self.count // 50, model.n_components))
        for number, vertices in enumerate(model.shape(codes)):
            trimesh.Trimesh(vertices, model.triangles, process=False).export(folder / f"{number:04d}.ply")
        return folder

    @cached_property
    def few_pairs(self):
        """A tenth of the photographs, for the networks."""
        relabel.make_source(self.folder / "few", self.count // 10)
        return self.folder / "few"

    @cached_property
    def few_store(self):
        return hpe_convert.relabel(self.few_pairs, self.folder / "few-store", progress=False).path

    @cached_property
    def network(self):
        from hpe_convert.train import get_recipe
        from hpe_convert.train.checkpoints import make_network

        return make_network(get_recipe("cube-cpu", **ONE_LOOK_NETWORK).network).eval()

    @cached_property
    def checkpoint(self):
        from hpe_convert.train import Model

        Model(self.network).save(self.folder / "cube.safetensors")
        return self.folder / "cube.safetensors"
