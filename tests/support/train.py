"""Small stores and networks for the training tests."""

import numpy as np

from hpe_convert.store import Plan, Provenance, StoreOptions, make_shard, run
from hpe_convert.synth.faces import backdrop, draw_head
from hpe_datasets.io.images import encode_image
from hpe_datasets.records import Heads, Item

_SHARED = {"trunk": "resnet18", "size": 32, "batch_size": 8, "epochs": 2, "validate_every": 1}
TINY = {
    "headposr-cpu": _SHARED | {"stages": 2},
    "cube-cpu": _SHARED | {"stages": 2, "stride": 4, "width": 8, "head_width": 8, "any_size": False},
    "best-cpu": _SHARED | {"stages": 2, "width": 32},
    "landmarks-cpu": _SHARED | {"trunk": "test_resnet", "stages": 2, "size": 64, "window": 32, "width": 32},
}


def tiny_options(preset, **changes):
    """The options of `train` for a network that takes a moment."""
    settings = [f"--set={key}={value}" for key, value in (TINY[preset] | changes).items()]
    return ["--preset", preset, "--weights", "none", "--precision", "32", *settings]


def write_store(out, shards, **plan):
    tasks = [lambda shard=shard: [shard] for shard in shards]
    return run(Plan("test", tasks, Provenance("test", "test"), "", **plan), out, StoreOptions(workers=1))


def scene(number, ignored=()):
    """A shard of one wide picture with one to three heads side by side."""
    rng = np.random.default_rng(number)
    canvas = backdrop((240, 100), rng)
    faces = [
        draw_head(canvas, rng.uniform(-1, 1, 3) * (180, 30, 25), (42 + 78 * place, 50), 48, rng)
        for place in range(1 + number % 3)
    ]
    return shard_of(f"scene/{number:02d}", encode_image(canvas), (240, 100), faces, ignored)


def shard_of(name, image, size_wh, faces, ignored=()):
    heads = Heads(
        np.zeros(len(faces), int),
        [name] * len(faces),
        *(np.array([getattr(face, key) for face in faces]) for key in ("rotation", "nose_xy", "edge_px")),
        person=[str(place) for place in range(len(faces))],
        ignore=np.isin(range(len(faces)), ignored),
        extra={"landmarks": np.array([face.landmarks[:, :2] for face in faces])},
    )
    return make_shard([Item(name, f"{name}.jpg", None)], [image], [size_wh], heads)
