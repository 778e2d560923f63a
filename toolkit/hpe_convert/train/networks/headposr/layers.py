"""HeadPosr: a trunk's features as tokens through a transformer encoder, to one rotation per crop."""

import torch
from torch import Tensor, nn

from hpe_convert.train.networks.blocks import rows_to_rotation
from hpe_convert.train.networks.headposr import HeadPosrConfig
from hpe_convert.train.networks.pose_net import PoseNet


def _sine_embedding(side: int, width: int) -> Tensor:
    """(side * side, width): sines and cosines of each token's row and column."""
    rates = 10000.0 ** -(torch.arange(width // 4) / (width // 4))
    cells = torch.cartesian_prod(torch.arange(side), torch.arange(side))
    phases = (cells[..., None] * rates).flatten(1)
    return torch.cat([phases.sin(), phases.cos()], 1)


class HeadPosr(PoseNet[HeadPosrConfig]):
    """RGB crops (B, 3, size, size), uint8, to yaw, pitch, roll in degrees (B, 3) or rotations (B, 3, 3)."""

    def __init__(self, config: HeadPosrConfig) -> None:
        super().__init__(config)
        self.output_names = ["euler_deg" if config.output == "euler" else "rotation"]
        (channels, side), width = self.map_shapes[-1], config.width
        self.connector = nn.Conv2d(channels, width, 1)
        if config.position == "learnable":
            self.position = nn.Parameter(torch.randn(side * side, width) * 0.02)
        else:
            fixed = _sine_embedding(side, width) if config.position == "sine" else torch.zeros(())
            self.register_buffer("position", fixed, persistent=False)
        self.encoder = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    width,
                    config.heads,
                    config.feedforward,
                    config.dropout,
                    config.activation,
                    batch_first=True,
                )
                for _ in range(config.layers)
            )
        )
        outputs = 3 if config.output == "euler" else 6
        if config.head == "linear":
            self.head: nn.Module = nn.Sequential(
                nn.Flatten(), nn.Linear(width * side * side, 128), nn.ReLU(), nn.Linear(128, outputs)
            )
        else:
            self.head = nn.Conv2d(width, outputs, side if config.head == "conv" else 1)

    def forward(self, images: Tensor) -> Tensor:
        features = self.connector(self.features(images)[-1])
        tokens = self.encoder(features.flatten(2).transpose(1, 2) + self.position)
        # Half precision would round an angle to half a degree.
        with torch.autocast(images.device.type, enabled=False):
            values: Tensor = self.head(tokens.transpose(1, 2).reshape(features.shape).float())
            if self.config.head != "linear":
                values = values.sum((2, 3))
            if self.config.output == "euler":
                return values
            return rows_to_rotation(values.view(-1, 2, 3) + torch.eye(2, 3, device=values.device))

    def loss(self, output: Tensor, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """L1 on the angles in degrees, or on the entries of the matrix."""
        if self.config.output == "euler":
            return {"angles": (output - batch["euler_deg"]).abs().mean()}
        return {"rotation": (output - batch["rotation"]).abs().mean()}
