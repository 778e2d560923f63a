"""A landmark network's checkpoint, opened to find faces and their canthi."""

from hpe_convert.runtime.options import AnyPath
from hpe_convert.scoring.learnt import Learnt
from hpe_convert.train.checkpoints import load_model
from hpe_convert.train.networks.landmarks.layers import LandmarkNet
from hpe_datasets.errors import InputError
from hpe_datasets.landmarks import CANTHI


def load_canthus_network(checkpoint: AnyPath) -> tuple[LandmarkNet, Learnt | None]:
    """The network, and its record of the heads that it learnt from."""
    model = load_model(checkpoint)
    network = model.network
    if not isinstance(network, LandmarkNet):
        raise InputError(
            f"{checkpoint}: {network.config.title} gives no landmarks. Train one with --preset landmarks-cpu."
        )
    if not network.knows[list(CANTHI)].all():
        raise InputError(
            f"{checkpoint}: this network has not learnt the inner canthi. Its stores' landmarks lack them, or "
            "nearly all of them are hidden or covered."
        )
    return network, model.learnt
