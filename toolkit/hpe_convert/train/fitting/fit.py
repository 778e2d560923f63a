"""Train a network on stores."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import lightning
import torch
from filelock import FileLock, Timeout
from timm.layers.norm_act import convert_sync_batchnorm

from hpe_convert.errors import JobFailed
from hpe_convert.scoring.heads import framing_of, has_protocol_boxes, split_parts
from hpe_convert.scoring.scores import check_frame
from hpe_convert.store import Store, fingerprint
from hpe_convert.train.checkpoint_paths import MODEL_FILE
from hpe_convert.train.checkpoints import Model, is_checkpoint, load_model, make_network
from hpe_convert.train.data.datasets import HeadCrops, StoreLike, WholeImages, open_stores
from hpe_convert.train.data.loaders import Batches
from hpe_convert.train.devices import Hardware
from hpe_convert.train.fitting import run_folder
from hpe_convert.train.fitting.callbacks import CubePreviews, PoseMetrics
from hpe_convert.train.fitting.modules import PoseModule, StoreDataModule
from hpe_convert.train.networks.pose_net import PoseNet
from hpe_convert.train.networks.recipes import Recipe
from hpe_convert.train.networks.table import get_recipe
from hpe_convert.train.networks.trunks import freeze_unused_weights, load_trunk_weights
from hpe_convert.train.samples import evaluation_set, training_set
from hpe_datasets.errors import InputError


@dataclass(frozen=True)
class TrainingRun:
    """`history` has a row per finished epoch, as in the run's metrics.csv."""

    checkpoint: Path
    epochs: int
    history: list[dict[str, float]]

    @property
    def finished(self) -> bool:
        return len(self.history) == self.epochs


def train(
    stores: StoreLike | Sequence[StoreLike],
    out: str | os.PathLike[str],
    recipe: str | Recipe,
    *,
    split: str | None = None,
    val: StoreLike | None = None,
    mix: Sequence[float] | None = None,
    weights: str | os.PathLike[str] = "imagenet",
    hardware: Hardware | None = None,
    stop_after: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> TrainingRun:
    """Train in the folder `out`, or go on with the same run if it is there.

    recipe: a preset's name, or a `Recipe` such as `get_recipe` gives.
    split: train on the part `train` of this split, and validate on its part `val` if it has one.
    val: a store to validate on, whole, in place of that.
    mix: each store's share of an epoch.
    weights: "imagenet" (from the hub), "none", a hub name or file of timm's, or a checkpoint to fine-tune.
    stop_after: stop after this many more epochs.
    """
    recipe = get_recipe(recipe) if isinstance(recipe, str) else recipe
    out, hardware, opened = Path(out).absolute(), hardware or Hardware(), open_stores(stores)
    torch.manual_seed(recipe.seed)
    kind = (
        "source" if recipe.box == "source" else "protocol" if all(map(has_protocol_boxes, opened)) else "head"
    )
    frame = opened[0].manifest["rotation_frame"]
    margin = recipe.protocol_margin if kind == "protocol" else recipe.margin
    model = Model(make_network(recipe.network), framing_of(opened[0], kind), margin, frame)
    training = training_set(model, opened, recipe, split, mix)
    # Refuses a bad batch size before any work.
    Batches(training, recipe.batch_size, True, world=hardware.world)
    validation = _validation_set(model, opened, split, val)

    settings = {
        "recipe": asdict(recipe),
        "stores": [_identity(*pair) for pair in zip(opened, training.head_rows, strict=True)],
        "mix": mix and list(mix),
        "weights": Path(weights).name,
    }
    metrics = PoseMetrics(validation) if validation else None
    log = run_folder.RunLog(out, model, metrics, stop_after, progress)
    callbacks = [metrics, CubePreviews(out / run_folder.PREVIEWS), log] if metrics else [log]
    data = StoreDataModule(
        training, validation, batch_size=recipe.batch_size, workers=hardware.loader_workers
    )
    options: dict[str, Any] = {
        "max_epochs": recipe.epochs,
        "plugins": [run_folder.SafeCheckpointIO()],
        "default_root_dir": out,
        "limit_val_batches": None if validation else 0,
    }
    schedule = _ValidationSchedule(recipe.validate_every)
    with hardware.trainer(callbacks=[schedule, *callbacks], **options) as trainer, ExitStack() as stack:
        # Every rank decides alike: the first one only removes files where none of them resumes.
        resume = run_folder.check_folder(out, settings, overwrite)
        if not resume:
            _load_weights(model.network, weights)
        if trainer.is_global_zero:
            _hold(out, stack)
            if not resume:
                run_folder.start_folder(out, settings)
        if hardware.world > 1:
            freeze_unused_weights(model.network.trunk, recipe.network)
        if hardware.world > 1 and hardware.on_gpu:
            # Lightning's own conversion would drop the activation that many of timm's norm layers hold.
            convert_sync_batchnorm(model.network)  # type: ignore[no-untyped-call]
        state = out / run_folder.RESUME_FILE if resume else None
        try:
            trainer.fit(PoseModule(model, recipe), datamodule=data, ckpt_path=state)
        except SystemExit:  # Lightning's answer to Ctrl-C and to SIGTERM, for which it would exit with 0.
            raise JobFailed(
                f"stopped after {len(log.rows)} of {recipe.epochs} epochs. Run the same command to go on."
            ) from None
        if trainer.is_global_zero:
            log.write_results()  # In case the last run was killed between its two checkpoints.
    return TrainingRun(out / MODEL_FILE, recipe.epochs, log.rows)


class _ValidationSchedule(lightning.Callback):
    """Validates every few epochs and after the last one, which Lightning's own interval can pass over."""

    def __init__(self, every: int) -> None:
        self.every = every

    def on_train_epoch_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        trainer.check_val_every_n_epoch = 1 if trainer.current_epoch + 1 == trainer.max_epochs else self.every


def _hold(out: Path, stack: ExitStack) -> None:
    out.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(out / ".lock", timeout=2))
    except Timeout:
        raise JobFailed(f"{out}: another run is writing there. Wait for it, or use another folder.") from None


def _identity(store: Store, rows: Any) -> str:
    """Changes with the training data, and not when a store is moved or renamed."""
    digest = fingerprint([*(shard["checksum"] for shard in store.manifest["shards"]), rows.tobytes()])
    return f"{len(rows)} heads of {store.manifest['source']['name']} ({digest[:12]})"


def _validation_set(
    model: Model, stores: list[Store], split: str | None, val: StoreLike | None
) -> HeadCrops | WholeImages | None:
    if val is not None:
        held_out = open_stores(val)
        check_frame(held_out[0], model.rotation_frame)
        return evaluation_set(model, held_out, None, "")[0]
    with_val = [store for store in stores if split and "val" in split_parts(store, split)]
    return evaluation_set(model, with_val, split, "val")[0] if with_val else None


def _load_weights(network: PoseNet, weights: str | os.PathLike[str]) -> None:
    if weights == "none":
        return
    if not (Path(weights).is_dir() or is_checkpoint(Path(weights))):
        load_trunk_weights(network.trunk, network.config, os.fspath(weights))
        return
    try:
        network.load_state_dict(load_model(weights).network.state_dict())
    except RuntimeError as error:
        raise InputError(f"{weights}: its network is not the one that this recipe builds") from error
