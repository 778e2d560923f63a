"""Where and how a network runs: devices, precision and loader workers."""

import logging
import os
import signal
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from hpe_convert.train.options import HardwareOptions
from hpe_datasets.errors import InputError

_MOST_WORKERS = 16


@dataclass(frozen=True)
class Hardware(HardwareOptions):
    """`device="auto"` takes CUDA GPUs when there are some. `precision="auto"` is mixed where that is fast."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.on_gpu and self.devices > torch.cuda.device_count():
            raise InputError(
                f"--devices is {self.devices}, and PyTorch sees {torch.cuda.device_count()} GPUs"
            )
        if self.precision == "fp16" and not self.on_gpu:
            raise InputError("fp16 needs a GPU. On the CPU, choose bf16 or 32.")

    @property
    def on_gpu(self) -> bool:
        return self.device == "cuda" or (self.device == "auto" and torch.cuda.is_available())

    @property
    def world(self) -> int:
        return self.devices * self.nodes

    @property
    def _cores_per_device(self) -> int:
        return max((os.process_cpu_count() or 1) // self.devices, 1)

    @property
    def loader_workers(self) -> int:
        usual = min(self._cores_per_device, _MOST_WORKERS) if self.on_gpu else 0
        return usual if self.workers is None else self.workers

    def _lightning_precision(self) -> str:
        precision = self.precision
        if precision == "auto" and self.on_gpu:
            precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        elif precision == "auto":
            precision = "bf16" if torch.cpu._is_avx512_bf16_supported() else "32"
        return {"32": "32-true", "bf16": "bf16-mixed", "fp16": "16-mixed"}[precision]

    @contextmanager
    def trainer(self, plugins: Sequence[Any] = (), **options: Any) -> Iterator[Any]:
        """A Lightning trainer for this hardware, which keeps its advice to itself."""
        import lightning
        from lightning.fabric.utilities.warnings import PossibleUserWarning
        from lightning.pytorch.strategies import DDPStrategy

        from hpe_convert.train.launch import cluster_environment

        for name in ("lightning.pytorch", "lightning.fabric"):
            logging.getLogger(name).setLevel(logging.WARNING)
        if self.devices > 1 and not self.on_gpu and "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(self._cores_per_device)
        with warnings.catch_warnings(), _ctrl_c_as_usual():
            warnings.filterwarnings("ignore", category=PossibleUserWarning)
            # Lightning 2.6 uses a name that torch has deprecated.
            warnings.filterwarnings("ignore", r"`isinstance\(treespec, LeafSpec\)`", FutureWarning)
            yield lightning.Trainer(
                accelerator="cuda" if self.on_gpu else "cpu",
                devices=self.devices,
                num_nodes=self.nodes,
                # Batch statistics are shared, so the ranks' buffers agree without a broadcast.
                strategy=DDPStrategy(forward_sync_buffers=False) if self.world > 1 else "auto",
                precision=self._lightning_precision(),  # type: ignore[arg-type]
                benchmark=self.on_gpu,
                plugins=[*plugins, cluster_environment(self.nodes, self.devices)],
                use_distributed_sampler=False,
                logger=False,
                enable_checkpointing=False,
                enable_model_summary=False,
                enable_progress_bar=False,
                num_sanity_val_steps=0,
                **options,
            )


@contextmanager
def _ctrl_c_as_usual() -> Iterator[None]:
    """Lightning answers Ctrl-C by ignoring that signal from then on, and by exiting with 1."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as error:
        if not isinstance(error.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, handler)
        raise KeyboardInterrupt from None
