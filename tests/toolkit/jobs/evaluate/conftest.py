import numpy as np
import pytest
from support.scoring import FSANET
from support.validate import random_heads, write_store

import hpe_convert
from hpe_datasets.io.images import encode_image


@pytest.fixture(scope="package")
def painted(tmp_path_factory):
    """Twelve plain pictures whose red, green and blue are 128 plus their head's yaw, pitch and roll."""
    heads = random_heads(12)
    heads.edge_px[:], heads.nose_xy = 20, np.full((12, 2), 48.0)
    heads.euler_deg = heads.euler_deg.round()
    heads.rotation, heads.extra = (
        hpe_convert.cube2pose(hpe_convert.euler2cube(heads.euler_deg, (0, 0), 1))[0],
        {},
    )
    pictures = [np.full((96, 96, 3), 128 + angles[::-1], np.uint8) for angles in heads.euler_deg]
    images = [encode_image(picture, lossless=True) for picture in pictures]
    return write_store(tmp_path_factory.mktemp("painted") / "store", heads, images=images)


@pytest.fixture(scope="package")
def labels(tmp_path_factory):
    """A hundred heads in ten groups, with no pictures."""
    return write_store(tmp_path_factory.mktemp("labels") / "store", random_heads(100))


@pytest.fixture(scope="package")
def protocol_heads(samples, tmp_path_factory):
    out = tmp_path_factory.mktemp("protocol") / "store"
    return hpe_convert.relabel(samples / "AFLW2000", out, protocol="fsanet", workers=1)


@pytest.fixture(scope="package")
def fsanet_files(samples):
    return sorted((samples / "other_tools" / "fsanet_onnx").glob("*.onnx"))


@pytest.fixture(scope="package")
def fsanet_deg(fsanet_files, protocol_heads):
    """The two FSA-Net networks' mean for each of the protocol's heads."""
    found = hpe_convert.predict(fsanet_files, protocol_heads.path, boxes=protocol_heads.path, **FSANET).found
    return np.concatenate([heads.euler_deg for heads in found])
