"""Which head a decision is about. Ids alone cannot say: sorting a table renumbers heads, and merging prefixes them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from hpe_convert import transforms
from hpe_convert.boxes import box_centre, box_side
from hpe_convert.store.moves import known_affine
from hpe_convert.store.schema import HeadColumns, ImageColumns, split_head_id
from hpe_datasets.arrays import Array, Floats

# How far from its anchor a head may be, in sides of its box. Other options for placing it may move it a little.
_REACH_SAME_ID, _REACH_OTHER_ID = 0.4, 0.1
ADDED = "new"  # How the name of a person whom the editor added begins.


class Anchor(NamedTuple):
    """Where a head's nose was, in pixels of the source's whole image, and that image's digest. Each may be unknown."""

    x: float = np.nan
    y: float = np.nan
    digest: int = 0


class Claim(NamedTuple):
    """A decision's anchor, and the nose that it gives, where its head is once it has been applied."""

    anchor: Anchor
    nose_xy: tuple[float, ...]


def id_key(head_id: str) -> str:
    """An id as it comes back from a CSV file."""
    return head_id.encode(errors="backslashreplace").decode().strip()


def _places(heads: HeadColumns, images: ImageColumns, rows: Array) -> tuple[Floats, Floats]:
    """These heads' noses, or else the centres of their boxes, and the boxes' sides, in the source's pixels."""
    own = heads.at(rows)
    affine, nose_xy = known_affine(images.at(own.image).to_source), own.pose.nose_xy
    place_xy = np.where(np.isfinite(nose_xy), nose_xy, box_centre(own.box_xyxy))
    moved_xy = transforms.transform_points(place_xy[:, None], affine)[:, 0]
    return moved_xy, box_side(own.box_xyxy) * transforms.scale_of(affine)


def anchor_of(heads: HeadColumns, images: ImageColumns, row: int) -> Anchor:
    """The anchor of one head of a store."""
    x, y = _places(heads, images, np.array([row]))[0][0].round(1).tolist()
    return Anchor(x, y, 0 if images.digest is None else int(images.digest[heads.image[row]]))


def _spellings(picture: str, is_merged: bool) -> Iterator[str]:
    yield picture
    while is_merged and (picture := picture.partition("/")[2]):
        yield picture


def is_added(head_id: str) -> bool:
    return split_head_id(head_id)[1].startswith(ADDED)


class Found(NamedTuple):
    """A claim's picture: the `rows` of its heads, their `people`, and the `row` that is meant, if one is."""

    key: str
    row: int | None
    rows: list[int]
    people: list[str]


def find_heads(claims: Mapping[str, Claim], heads: HeadColumns, images: ImageColumns) -> Iterator[Found]:
    """Where each claim leads, once for every picture that it fits. `key` is the id that it was made under."""
    claims_in, rows_in = defaultdict(list), defaultdict(list)
    for key in claims:
        claims_in[split_head_id(key)[0]].append(key)
    ids, sources, digests, image_of = heads.id, heads.source, images.digest, heads.image
    for row, head_id in enumerate(ids.tolist()):
        picture = split_head_id(id_key(head_id))[0]
        if picture in claims_in or (sources is not None and sources[row]):
            rows_in[picture].append(row)
    keys_in = {}
    for picture, rows in rows_in.items():
        spellings = _spellings(picture, sources is not None and bool(sources[rows[0]]))
        if keys := [key for spelling in spellings for key in claims_in.get(spelling, ())]:
            keys_in[picture] = keys
    if not keys_in:
        return
    place_xy, side_px = _places(heads, images, np.concatenate([rows_in[picture] for picture in keys_in]))
    end = 0
    for picture, keys in keys_in.items():
        rows = rows_in[picture]
        start, end = end, end + len(rows)
        people = [split_head_id(id_key(ids[row]))[1] for row in rows]
        digest = 0 if digests is None else int(digests[image_of[rows[0]]])
        for key in keys:
            if digest and claims[key].anchor.digest not in (0, digest):
                continue
            person = split_head_id(key)[1]
            if is_added(key):  # Nothing renumbers it, and its place may be all but that of a head behind it.
                at = people.index(person) if person in people else None
            else:
                at = _choose(claims[key], np.array(people) == person, place_xy[start:end], side_px[start:end])
            yield Found(key, None if at is None else rows[at], rows, people)


def _choose(claim: Claim, same_id: Array, place_xy: Floats, side_px: Floats) -> int | None:
    if np.isnan(claim.anchor.x):
        return int(same_id.argmax()) if same_id.any() else None
    for point_xy, reach in ((claim.anchor[:2], _REACH_OTHER_ID), (claim.nose_xy, 0.01)):
        distance = _distance(place_xy, point_xy, side_px)
        if distance[nearest := int((distance - 1e-3 * same_id).argmin())] <= reach:
            return nearest
    distance = _distance(place_xy, claim.anchor[:2], side_px)
    nearest = int(distance.argmin())
    return nearest if same_id[nearest] and distance[nearest] <= _REACH_SAME_ID else None


def _distance(place_xy: Floats, point_xy: tuple[float, ...], side_px: Floats) -> Floats:
    """In sides of each head's box; infinite where either place is unknown."""
    return np.asarray(np.fmin(np.hypot(*(place_xy - point_xy).T) / side_px, np.inf))
