import io

import numpy as np
import pytest
from matplotlib.path import Path as Polygon
from PIL import Image
from scipy import ndimage

from hpe_convert import pixels, transforms
from hpe_datasets.errors import BadSample

ROWS, COLUMNS = np.mgrid[:192, :256]
RAMPS = np.dstack([COLUMNS, ROWS, 0 * ROWS]).astype(np.uint8)  # Blue is x and green is y.


def jpeg_of(bgr, **options):
    Image.fromarray(bgr[..., ::-1]).save(stream := io.BytesIO(), "JPEG", quality=98, subsampling=0, **options)
    return stream.getvalue()


def test_every_kind_of_image_becomes_bgr8():
    assert pixels.to_bgr8(RAMPS) is RAMPS
    assert pixels.to_bgr8(np.array([[3, 9]], np.uint8)).tolist() == [[[3] * 3, [9] * 3]]
    assert pixels.to_bgr8(np.array([[[0, 200, 1000]]], np.uint16)).tolist() == [[[0, 51, 255]]]
    assert pixels.to_bgr8(np.array([[[np.nan, 0.4, 2]]], np.float32)).tolist() == [[[0, 51, 255]]]
    thermal = pixels.to_bgr8((30_000 + COLUMNS).astype(np.uint16))
    assert (thermal.shape, thermal.dtype) == (RAMPS.shape, np.uint8)
    np.testing.assert_allclose(thermal[..., 1], COLUMNS, atol=3)


@pytest.mark.parametrize("shrink", [1, 2, 4, 8])
def test_a_reduced_jpeg_holds_block_means_as_stored(shrink):
    turned = Image.Exif()
    turned[0x0112] = 6
    small = pixels.decode_jpeg(jpeg_of(RAMPS, exif=turned), shrink)
    means = RAMPS.reshape(192 // shrink, shrink, 256 // shrink, shrink, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(small, means, atol=3)
    np.testing.assert_allclose(pixels.shrink_pixels(RAMPS, shrink), means, atol=0.5)


def test_a_broken_jpeg_is_named():
    broken = b"\xff\xd8 and no more"
    assert pixels.is_jpeg(broken) and not pixels.is_jpeg(RAMPS)
    with pytest.raises(BadSample, match=r"a\.jpg"):
        pixels.decode_jpeg(broken, 2, "a.jpg")


def test_images_shrink_only_as_far_as_their_views_allow():
    affines = transforms.crop_affine((0, 0), np.array([10, 64, 127, 128, 255, 256, 2000]), 64)
    assert pixels.shrink_factors(affines).tolist() == [1, 1, 1, 2, 2, 4, 16]
    # The first pixel of an image that is four times smaller has its centre at 1.5 in the whole one.
    np.testing.assert_allclose(
        transforms.transform_points([(0, 0), (1, 2)], pixels.from_shrunk(affines, 4)),
        transforms.transform_points([(1.5, 1.5), (5.5, 9.5)], affines),
    )


@pytest.mark.parametrize("side_px", [10, 24, 32, 50, 100])
def test_each_pixel_of_a_view_comes_from_where_its_transform_says(side_px):
    crop = transforms.crop_affine((120.3, 97.6), side_px, 16)
    affine = transforms.compose(crop, transforms.turn_affine(25, (7.5, 7.5)), transforms.flip_affine(16))
    view = pixels.warp_pixels(RAMPS.astype(np.float32), affine, 16)
    sources = transforms.transform_points(np.dstack([COLUMNS, ROWS])[:16, :16], transforms.invert(affine))
    np.testing.assert_allclose(view[..., :2], sources, atol=0.1)


def test_a_view_matches_scipy_s_and_does_not_alias():
    noise = np.random.default_rng(0).random((192, 256), np.float32)
    affine = transforms.turn_affine(30, (40, 60))
    x, y = np.moveaxis(
        transforms.transform_points(np.dstack([COLUMNS, ROWS])[:80, :80], transforms.invert(affine)), 2, 0
    )
    expected = ndimage.map_coordinates(noise, [y, x], order=1, mode="grid-constant", cval=2)
    np.testing.assert_allclose(pixels.warp_pixels(noise, affine, 80, outside=2), expected, atol=0.06)
    stripes = (COLUMNS % 2).astype(np.float32)
    np.testing.assert_allclose(
        pixels.warp_pixels(stripes, transforms.crop_affine((128, 96), 80, 16), 16), 0.5
    )


def test_a_square_is_cut_as_pillow_cuts_it():
    for left, top in (5, 9), (-7, -3), (240, 180):
        expected = Image.fromarray(RAMPS).crop((left, top, left + 30, top + 30))
        np.testing.assert_array_equal(pixels.cut_square(RAMPS, left, top, 30, 30), expected)
        np.testing.assert_allclose(pixels.cut_square(RAMPS, left, top, 30, 10), expected.reduce(3), atol=1)
    with pytest.raises(BadSample, match="does not touch"):
        pixels.cut_square(RAMPS, -30, 0, 30, 30)


def test_a_hull_fills_its_inside_and_at_most_a_pixel_more():
    hull = np.array([(20.3, 10.6), (90.1, 30.2), (70.8, 95.5), (-12.4, 60.9)])
    mask = np.zeros(ROWS.shape, np.uint8)
    pixels.fill_hull(mask, np.full((3, 2), np.nan))
    assert not mask.any()
    pixels.fill_hull(mask, np.vstack([hull, np.full((3, 2), np.nan)]))
    inside = Polygon(hull).contains_points(np.dstack([COLUMNS, ROWS]).reshape(-1, 2)).reshape(ROWS.shape)
    assert mask[inside].all() and not mask[~ndimage.binary_dilation(inside, np.ones((3, 3)))].any()
