"""A model's predictions for a store, on any number of devices."""

from hpe_convert.scoring.matching import Predictions
from hpe_convert.store import Store
from hpe_convert.train.checkpoints import Model
from hpe_convert.train.devices import Hardware
from hpe_convert.train.fitting.callbacks import PoseMetrics
from hpe_convert.train.fitting.modules import PoseModule, StoreDataModule
from hpe_convert.train.samples import evaluation_set
from hpe_datasets.arrays import Array

_BATCH_PER_DEVICE, _BATCH_PIXELS = 32, 1 << 24


def predict_store(
    model: Model, store: Store, rows: Array, box: str, seed: int, threshold: float, hardware: Hardware
) -> tuple[Predictions, str]:
    """Its predictions for the heads in `rows`, and a phrase that says how they were framed."""
    dataset, phrase = evaluation_set(model, [store], [rows], box, seed)
    metrics = PoseMetrics(dataset)
    per_device = min(_BATCH_PER_DEVICE, _BATCH_PIXELS // dataset.size**2)
    data = StoreDataModule(
        None, dataset, batch_size=per_device * hardware.world, workers=hardware.loader_workers
    )
    with hardware.trainer(callbacks=[metrics]) as trainer:
        trainer.validate(PoseModule(model, threshold=threshold), datamodule=data, verbose=False)
    return metrics.predictions[0], phrase
