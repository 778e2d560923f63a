"""Train a network on stores."""

import json
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from timm.layers.norm_act import convert_sync_batchnorm

from hpe_convert.errors import InputError, JobFailed
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.runtime.output_dir import fingerprint
from hpe_convert.store import Store
from hpe_convert.train import samples
from hpe_convert.train.checkpoint_paths import MODEL_FILE
from hpe_convert.train.checkpoints import FORMAT_VERSION, is_checkpoint, load_model, model_path
from hpe_convert.train.data.datasets import StoreLike, open_stores
from hpe_convert.train.data.loaders import Batches
from hpe_convert.train.devices import Hardware
from hpe_convert.train.fitting.callbacks import CubePreviews, PoseMetrics
from hpe_convert.train.fitting.modules import PoseModule, StoreDataModule
from hpe_convert.train.fitting.run_folder import PREVIEWS, SETTINGS_FILE, run_output, state_to_resume
from hpe_convert.train.fitting.run_log import RunLog, SafeCheckpointIO
from hpe_convert.train.networks.pose_net import PoseNet
from hpe_convert.train.networks.recipes import Recipe
from hpe_convert.train.networks.trunks import freeze_unused_weights, load_trunk_weights
from hpe_convert.train.options import TrainOptions
from hpe_datasets.arrays import Array


@dataclass(frozen=True)
class TrainingRun:
    """`history` has a row per finished epoch, as in the run's metrics.csv."""

    checkpoint: Path
    epochs: int
    history: list[dict[str, float]]

    @property
    def finished(self) -> bool:
        return len(self.history) == self.epochs


@takes(TrainOptions)
def train(
    stores: StoreLike | Sequence[StoreLike], out: AnyPath, recipe: str | Recipe, options: TrainOptions
) -> TrainingRun:
    """Train by a preset's name or a `Recipe` in the folder `out`, or go on with the same run if it is there."""
    recipe, out, opened = options.applied_to(recipe), Path(out).absolute(), open_stores(stores)
    hardware = Hardware(*(getattr(options.hardware or options, name) for name in Hardware.specs()))
    torch.manual_seed(recipe.seed)
    model = samples.untrained_model(opened, recipe)
    training = samples.training_set(model, opened, recipe, options.split, options.mix)
    Batches(training, recipe.batch_size, True, world=hardware.world)  # Refuses a bad batch size early.
    validation = samples.validation_set(model, opened, options.split, options.val)
    data = StoreDataModule(
        training, validation, batch_size=recipe.batch_size, workers=hardware.loader_workers
    )
    settings = {
        "format_version": FORMAT_VERSION,
        "recipe": asdict(recipe),
        "stores": list(map(_identity, opened, training.head_rows, strict=True)),
        "mix": options.mix and list(options.mix),
        "weights": Path(options.weights).name,
    }
    state = state_to_resume(out, settings, options.overwrite)
    output = run_output(out, settings, [model_path(options.weights)], options.overwrite)
    limits = {"max_epochs": recipe.epochs, "limit_val_batches": None if validation else 0}
    with (
        hardware.trainer([SafeCheckpointIO()], default_root_dir=out, **limits) as trainer,
        output.claim() if trainer.is_global_zero else nullcontext() as folder,
    ):
        if not state and options.weights != "none":
            _load_weights(model.network, options.weights)
        if hardware.world > 1:
            freeze_unused_weights(model.network.trunk, recipe.network)
        if hardware.world > 1 and hardware.on_gpu:
            # Lightning's own conversion would drop the activation that many of timm's norm layers hold.
            convert_sync_batchnorm(model.network)  # type: ignore[no-untyped-call]
        metrics = PoseMetrics(validation) if validation else None
        log = RunLog(folder, model, metrics, options)
        trainer.callbacks += [metrics, log] if metrics else [log]
        if folder:
            folder.stage.write(SETTINGS_FILE, json.dumps(settings, indent=1).encode(), sync=True)
            trainer.callbacks.append(CubePreviews(folder.stage.folder / PREVIEWS))
        try:
            trainer.fit(PoseModule(model, recipe), datamodule=data, ckpt_path=state)
        except SystemExit:  # Lightning's answer to Ctrl-C, and to SIGTERM, for which it would exit with 0.
            if not trainer.received_sigterm:
                raise
            again = "it without --overwrite" if options.overwrite and log.rows else "the same command"
            raise JobFailed(
                f"stopped after {len(log.rows)} of {recipe.epochs} epochs. Run {again} to go on."
            ) from None
    return TrainingRun(out / MODEL_FILE, recipe.epochs, log.rows)


def _identity(store: Store, rows: Array) -> str:
    """Changes with the training data, and not when a store is moved or renamed."""
    digest = fingerprint([*(shard.checksum for shard in store.manifest.shards), rows.tobytes()])
    return f"{len(rows)} heads of {store.manifest.source.name} ({digest[:12]})"


def _load_weights(network: PoseNet, weights: AnyPath) -> None:
    if not (Path(weights).is_dir() or is_checkpoint(Path(weights))):
        load_trunk_weights(network.trunk, network.config, os.fspath(weights))
        return
    try:
        network.load_state_dict(load_model(weights).network.state_dict())
    except RuntimeError as error:
        raise InputError(f"{weights}: its network is not the one that this recipe builds") from error
