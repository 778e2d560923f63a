"""Train a network on stores."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from timm.layers.norm_act import convert_sync_batchnorm

from hpe_convert.errors import InputError, JobFailed
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.runtime.output_dir import fingerprint
from hpe_convert.scoring.heads import scored_rows
from hpe_convert.scoring.learnt import Learnt
from hpe_convert.store import Store
from hpe_convert.train import samples
from hpe_convert.train.checkpoint_paths import FORMAT_VERSION, MODEL_FILE
from hpe_convert.train.checkpoints import is_checkpoint, load_model, model_path
from hpe_convert.train.data.datasets import StoreLike, open_stores
from hpe_convert.train.data.loaders import Batches
from hpe_convert.train.devices import Hardware
from hpe_convert.train.fitting.callbacks import CubePreviews, PoseMetrics
from hpe_convert.train.fitting.modules import PoseModule, StoreDataModule
from hpe_convert.train.fitting.released_runs import released_recipe
from hpe_convert.train.fitting.run_folder import (
    PREVIEWS,
    SETTINGS_FILE,
    read_settings,
    run_output,
    state_to_resume,
)
from hpe_convert.train.fitting.run_log import RunLog, SafeCheckpointIO
from hpe_convert.train.networks.pose_net import PoseNet
from hpe_convert.train.networks.recipes import Recipe
from hpe_convert.train.networks.trunks import freeze_unused_weights
from hpe_convert.train.options import TrainOptions
from hpe_convert.train.parts import Chosen, choose_heads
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
    recipe, recorded = _recipe_to_follow(out, recipe, options.overwrite)
    torch.manual_seed(recipe.seed)
    model = samples.untrained_model(opened, recipe)
    chosen = _begun_with(out, opened, options) or choose_heads(
        opened, options.split, "train", options.all_heads
    )
    training = samples.training_set(model, opened, recipe, [own.rows for own in chosen], options.mix)
    Batches(training, recipe.batch_size, True, world=hardware.world)  # Refuses a bad batch size early.
    settings = {
        "format_version": FORMAT_VERSION,
        "recipe": recorded,
        "stores": list(map(_identity, opened, training.head_rows, strict=True)),
        "mix": options.mix and list(options.mix),
        "weights": Path(options.weights).name,
    }
    state = state_to_resume(out, settings, options.overwrite)
    model.learnt = _learnt_before(options.weights, opened).with_heads(opened, training.head_rows)
    validation, repeats = samples.validation_set(model, opened, chosen, options.val)
    data = StoreDataModule(
        training, validation, batch_size=recipe.batch_size, workers=hardware.loader_workers
    )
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
        if folder and options.progress and not state:
            print(*_describe(opened, chosen, repeats), sep="\n", file=sys.stderr)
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


def _recipe_to_follow(out: Path, asked: Recipe, overwrite: bool) -> tuple[Recipe, dict[str, Any]]:
    """The recipe, and its entry in the run's settings."""
    earlier = None if overwrite else read_settings(out)
    if earlier and (begun := released_recipe(earlier["recipe"], asked)):
        return begun, earlier["recipe"]
    return asked, asdict(asked)


def _begun_with(out: Path, stores: Sequence[Store], options: TrainOptions) -> list[Chosen] | None:
    """The heads of the run in `out`, if it learns whole stores or parts. A split made since then does not stop it."""
    if not options.overwrite and (earlier := read_settings(out)):
        with suppress(InputError):
            whole = [Chosen(options.split, scored_rows(store, options.split, "train")) for store in stores]
            if earlier["stores"] == [
                _identity(store, own.rows) for store, own in zip(stores, whole, strict=True)
            ]:
                return whole
    return None


def _describe(stores: Sequence[Store], chosen: Sequence[Chosen], repeats: int) -> list[str]:
    lines = []
    for store, own in zip(stores, chosen, strict=True):
        part = f"the train part of the split {own.split}" if own.split else "with no split"
        less = f", less {own.withheld:,} that another store holds out" if own.withheld else ""
        lines.append(
            f"{store.path.name}: learning from {len(own.rows):,} of {len(store):,} heads, {part}{less}"
        )
    return lines + [f"validation leaves out {repeats:,} heads that the network learns from"] * bool(repeats)


def _is_run(weights: AnyPath) -> bool:
    return weights not in ("none", "imagenet") and (Path(weights).is_dir() or is_checkpoint(Path(weights)))


def _learnt_before(weights: AnyPath, stores: Sequence[Store]) -> Learnt:
    """What the first weights were learnt from."""
    if not _is_run(weights):
        return Learnt.nothing(stores)
    return load_model(weights).learnt or replace(Learnt.nothing(stores), whole=False)


def _identity(store: Store, rows: Array) -> str:
    """Changes with the training data, and not when a store is moved or renamed."""
    digest = fingerprint([*(shard.checksum for shard in store.manifest.shards), rows.tobytes()])
    return f"{len(rows)} heads of {store.manifest.source.name} ({digest[:12]})"


def _load_weights(network: PoseNet, weights: AnyPath) -> None:
    if not _is_run(weights):
        network.load_pretrained(os.fspath(weights))
        return
    try:
        network.load_state_dict(load_model(weights).network.state_dict())
    except RuntimeError as error:
        raise InputError(f"{weights}: its network is not the one that this recipe builds") from error
