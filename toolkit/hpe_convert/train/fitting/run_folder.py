"""A training run's folder: its settings, its log and its checkpoints."""

import json
import math
import sys
import time
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.plugins.io import CheckpointIO

from hpe_convert.errors import JobFailed
from hpe_convert.runtime.outputs import write_whole
from hpe_convert.train.checkpoint_paths import MODEL_FILE
from hpe_convert.train.checkpoints import FORMAT_VERSION, Model, load_state, save_state
from hpe_convert.train.fitting.callbacks import PoseMetrics
from hpe_convert.train.ranks import mean_over_ranks
from hpe_datasets.errors import InputError
from hpe_datasets.io.tables import format_csv

SETTINGS_FILE = "run.json"
RESUME_FILE = "resume.safetensors"
BEST_FILE = "best.safetensors"
LOG_FILE = "metrics.csv"
PREVIEWS = "previews"
_STEP_LOG_INTERVAL_S = 60


def _differences(old: Any, new: Any, name: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [line for key in new for line in _differences(old.get(key), new[key], key)]
    return [] if old == new else [f"{name} was {old}, now {new}"]


def check_folder(out: Path, settings: dict[str, Any], overwrite: bool) -> bool:
    """Whether `out` holds this run to go on with. Raises `InputError` if the run may not write there."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file; a run needs a folder")
    if (out / "manifest.json").exists():
        raise InputError(f"{out} is a store. The last argument is the folder to write the run in.")
    if overwrite or not out.exists() or all(path.name.startswith(".") for path in out.iterdir()):
        return False
    try:
        earlier = json.loads((out / SETTINGS_FILE).read_bytes())
    except OSError, ValueError:
        raise InputError(f"{out} is not empty and is not a training run. Use another folder.") from None
    changes = _differences(earlier, json.loads(json.dumps(settings)))
    if (changes and (out / MODEL_FILE).exists()) or (out / MODEL_FILE).exists() > (
        out / RESUME_FILE
    ).exists():
        cause = f"a run with other settings ({changes[0]})" if changes else f"a model but no {RESUME_FILE}"
        raise InputError(f"{out} holds {cause}. Pass --overwrite to replace it, or use another folder.")
    return not changes and (out / RESUME_FILE).exists()


def start_folder(out: Path, settings: dict[str, Any]) -> None:
    """Remove an earlier run's files, and only those, and record the settings."""
    names = (MODEL_FILE, BEST_FILE, RESUME_FILE, LOG_FILE)
    for path in [*(out / name for name in names), *(out / PREVIEWS).glob("epoch-*.jpg")]:
        path.unlink(missing_ok=True)
    write_whole(
        out / SETTINGS_FILE, json.dumps({"format_version": FORMAT_VERSION} | settings, indent=1).encode()
    )


class SafeCheckpointIO(CheckpointIO):
    """Has Lightning keep its checkpoints as safetensors, in place of pickles."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        save_state(Path(path), checkpoint)

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        return load_state(Path(path))

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)


class RunLog(lightning.Callback):
    """After each epoch: a row of the log, a line on stderr and the checkpoints. The rows survive a resume."""

    def __init__(
        self, out: Path, model: Model, metrics: PoseMetrics | None, stop_after: int | None, show: bool
    ) -> None:
        self.out, self.model, self.metrics, self.stop_after, self.show = out, model, metrics, stop_after, show
        self.rows: list[dict[str, float]] = []
        self._epochs_run = 0

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]

    def _say(self, trainer: lightning.Trainer, text: str) -> None:
        if self.show and trainer.is_global_zero:
            print(
                f"epoch {trainer.current_epoch + 1}/{trainer.max_epochs}: {text}", file=sys.stderr, flush=True
            )

    def on_train_epoch_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        self._sums: dict[str, torch.Tensor] = {}
        self._started = self._said = self._step_ended = time.perf_counter()
        self._cpu_started, self._waited = time.process_time(), 0.0
        self._lr = trainer.optimizers[0].param_groups[0]["lr"]
        if self.metrics:
            self.metrics.summary = {}

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self._waited += time.perf_counter() - self._step_ended

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._sums = {name: self._sums.get(name, 0) + value.detach() for name, value in outputs.items()}
        self._step_ended = time.perf_counter()
        if self._step_ended - self._said > _STEP_LOG_INTERVAL_S:
            loss, self._said = float(self._sums["loss"]) / (batch_idx + 1), self._step_ended
            self._say(trainer, f"step {batch_idx + 1}/{trainer.num_training_batches}, loss {loss:.4f}")

    def on_train_epoch_end(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        means = mean_over_ranks(torch.stack(list(self._sums.values()))) / trainer.num_training_batches
        row = {"epoch": trainer.current_epoch + 1, "lr": self._lr} | dict(
            zip(self._sums, means.tolist(), strict=True)
        )
        if not math.isfinite(row["loss"]):
            raise JobFailed(
                f"the loss is not finite in epoch {row['epoch']}. Lower --lr, or pass --precision 32."
            )
        row |= {
            "seconds": round(time.perf_counter() - self._started, 2),
            "cpu_seconds": round(time.process_time() - self._cpu_started, 2),
            "data_wait": round(self._waited / (self._step_ended - self._started), 4),
        }
        scores = self.metrics.summary if self.metrics else {}
        best = min(map(_rank, self.rows), default=math.inf)
        self.rows.append(row | scores)
        trainer.save_checkpoint(self.out / RESUME_FILE)
        if trainer.is_global_zero:
            self.write_results(is_best=_rank(scores) < best)
        text = f"loss {row['loss']:.4f}, {row['seconds']:.1f} s"
        if scores:
            text += f"; validation: {scores['val_found']:.1%} found"
        if scores.get("val_found"):
            text += f", MAE {scores['val_mae']:.2f}, geodesic {scores['val_geodesic']:.2f}"
        self._say(trainer, text)
        self._epochs_run += 1
        if self._epochs_run == self.stop_after:
            trainer.should_stop = True

    def write_results(self, is_best: bool = False) -> None:
        for name in (MODEL_FILE, BEST_FILE) if is_best else (MODEL_FILE,):
            self.model.save(self.out / name)
        header = list({name: None for row in self.rows for name in row})
        write_whole(
            self.out / LOG_FILE, format_csv(header, ([row.get(name) for name in header] for row in self.rows))
        )


def _rank(row: dict[str, float]) -> float:
    """The mean geodesic error with a missed head counted as 180 degrees; infinite without validation."""
    found = row.get("val_found", 0)
    return found * row["val_geodesic"] + (1 - found) * 180 if found else math.inf
