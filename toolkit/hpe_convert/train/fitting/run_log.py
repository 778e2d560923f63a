"""What a run does after each epoch: a row of the log, a line on stderr and the checkpoints."""

import math
import sys
import time
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from hpe_convert.errors import JobFailed
from hpe_convert.runtime.output_dir import OutputDir
from hpe_convert.scoring.learnt import Learnt
from hpe_convert.train.checkpoint_paths import MODEL_FILE
from hpe_convert.train.checkpoints import Model, load_state, save_state
from hpe_convert.train.fitting.callbacks import PoseMetrics
from hpe_convert.train.fitting.run_folder import BEST_FILE, LOG_FILE, RESUME_FILE
from hpe_convert.train.options import TrainOptions
from hpe_convert.train.ranks import mean_over_ranks
from hpe_datasets.io.tables import format_csv

_STEP_LOG_INTERVAL_S = 60


class SafeCheckpointIO(TorchCheckpointIO):
    """Has Lightning keep its checkpoints as safetensors, in place of pickles."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        save_state(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return load_state(Path(path))


class RunLog(lightning.Callback):
    """Only the first rank has a `folder`, and writes or prints. The rows survive a resume."""

    def __init__(
        self, folder: OutputDir | None, model: Model, metrics: PoseMetrics | None, options: TrainOptions
    ) -> None:
        self.folder, self.model, self.metrics, self.options = folder, model, metrics, options
        self.rows: list[dict[str, float]] = []

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "learnt": self.model.learnt and self.model.learnt.to_state()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]
        if state_dict.get("learnt"):  # The checkpoint that the run began from may be gone, or have changed.
            self.model.learnt = Learnt.from_state(state_dict["learnt"])

    def on_fit_start(self, *_: Any) -> None:
        self._last_epoch = len(self.rows) + (self.options.stop_after or math.inf)
        if self.rows:  # In case the last run was killed between two of an epoch's files.
            self._publish()

    def on_train_epoch_start(self, trainer: lightning.Trainer, *_: Any) -> None:
        self._sums: dict[str, torch.Tensor] = {}
        self._started = self._said = self._step_ended = time.perf_counter()
        self._cpu_started, self._waited = time.process_time(), 0.0
        self._lr = trainer.optimizers[0].param_groups[0]["lr"]
        if self.metrics:
            self.metrics.summary = {}

    def on_train_batch_start(self, *_: Any) -> None:
        self._waited += time.perf_counter() - self._step_ended

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Any, step: int) -> None:
        self._sums = {name: self._sums.get(name, 0) + value.detach() for name, value in outputs.items()}
        self._step_ended = time.perf_counter()
        if self._step_ended - self._said > _STEP_LOG_INTERVAL_S:
            loss, self._said = float(self._sums["loss"]) / (step + 1), self._step_ended
            self._say(trainer, f"step {step + 1}/{trainer.num_training_batches}, loss {loss:.4f}")

    def on_train_epoch_end(self, trainer: lightning.Trainer, *_: Any) -> None:
        means = mean_over_ranks(torch.stack(list(self._sums.values()))) / trainer.num_training_batches
        epoch, scores = trainer.current_epoch + 1, self.metrics.summary if self.metrics else {}
        row = {
            "epoch": epoch,
            "lr": self._lr,
            **dict(zip(self._sums, means.tolist(), strict=True)),
            "seconds": round(time.perf_counter() - self._started, 2),
            "cpu_seconds": round(time.process_time() - self._cpu_started, 2),
            "data_wait": round(self._waited / (self._step_ended - self._started), 4),
        }
        if not math.isfinite(row["loss"]):
            raise JobFailed(f"the loss is not finite in epoch {epoch}. Lower --lr, or pass --precision 32.")
        self.rows.append(row | scores)
        # Every rank has to call this, and Lightning lets only the first one write.
        trainer.save_checkpoint(self.folder.stage.path(RESUME_FILE) if self.folder else RESUME_FILE)
        self._publish()
        text = f"loss {row['loss']:.4f}, {row['seconds']:.1f} s"
        if scores:
            text += f"; validation: {scores['val_found']:.1%} found"
        if scores.get("val_found"):
            text += f", MAE {scores['val_mae']:.2f}, geodesic {scores['val_geodesic']:.2f}"
        if math.isfinite(scores.get("val_canthus_mm", math.nan)):
            text += f", canthi {scores['val_canthus_mm']:.2f} mm"
        self._say(trainer, text)
        trainer.should_stop = epoch == self._last_epoch

    def _say(self, trainer: lightning.Trainer, text: str) -> None:
        if self.folder and self.options.progress:
            print(f"epoch {trainer.current_epoch + 1}/{trainer.max_epochs}: {text}", file=sys.stderr)

    def _publish(self) -> None:
        if not self.folder:
            return
        self.model.save(self.folder.stage.path(MODEL_FILE))
        if _error_deg(self.rows[-1]) < min(map(_error_deg, self.rows[:-1]), default=math.inf):
            self.model.save(self.folder.stage.path(BEST_FILE))
        header = list({name: None for row in self.rows for name in row})
        table = format_csv(header, ([row.get(name) for name in header] for row in self.rows))
        self.folder.stage.write(LOG_FILE, table, sync=True)
        self.folder.publish()


def _error_deg(row: dict[str, float]) -> float:
    """The mean geodesic error with a missed head counted as 180 degrees; infinite without validation."""
    found = row.get("val_found", 0)
    return found * row["val_geodesic"] + (1 - found) * 180 if found else math.inf
