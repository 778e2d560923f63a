import io
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial import ConvexHull, Delaunay

from hpe_convert.jobs.export.masks import mask_png


def decoded(png):
    zlib.decompress(png[41:-16])  # Image decoders forgive a wrong checksum, and zlib does not.
    pixels = np.array(Image.open(io.BytesIO(png)))
    np.testing.assert_array_equal(
        cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE), 255 * pixels
    )
    return pixels


@pytest.mark.parametrize("size_wh", [(37, 29), (64, 48), (301, 2000)])
def test_masks_hold_the_pixel_centres_in_the_hull(size_wh):
    rng = np.random.default_rng(0)
    centres = np.indices(size_wh).T
    for _ in range(25 if size_wh[1] < 100 else 3):
        points = rng.uniform(-0.1, 1.1, 2) * size_wh + rng.normal(0, 6, (12, 2))
        hull = points[ConvexHull(points).vertices]
        np.testing.assert_array_equal(
            decoded(mask_png(hull, size_wh)), Delaunay(points).find_simplex(centres) >= 0
        )


def test_tiny_absent_and_outside_regions():
    speck = np.array([(10.2, 3.2), (10.4, 3.2), (10.3, 3.4)])
    assert np.argwhere(decoded(mask_png(speck, (20, 9)))).tolist() == [[3, 10]]
    for hull in (speck[:0], speck + 50, speck - 50):
        assert not decoded(mask_png(hull, (20, 9))).any()
