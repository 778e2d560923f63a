"""Which of a store's images are the same picture, and which heads must therefore stay together."""

import numpy as np

from hpe_convert.store.format import image_digest
from hpe_convert.store.reader import Store
from hpe_datasets.arrays import Array


def image_digests(store: Store) -> Array:
    """`images.digest`, taken from the stored bytes where the store lacks it. 0 for an image that is not stored."""
    stored = store.images.digest
    digests = np.zeros(store.image_count, np.uint64) if stored is None else stored.copy()
    for row in np.flatnonzero(digests == 0).tolist() if store.has_images else ():
        digests[row] = image_digest(store.image_bytes(row))
    return digests


def head_units(store: Store, groups: Array) -> tuple[Array, int]:
    """For each head, the number of the smallest set of heads that cannot be cut: groups, joined by shared pictures.

    Also how many images repeat another.
    """
    import pandas as pd
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    image = np.arange(store.image_count)
    if store.is_cropped:  # Crops of one picture overlap.
        image = pd.factorize(store.images.path)[0]
    digests = image_digests(store)
    known = np.flatnonzero(digests)
    _, first, same = np.unique(digests[known], return_index=True, return_inverse=True)
    copy, original = image[known], image[known[first[same]]]
    group = pd.factorize(groups)[0] + store.image_count
    ends, nodes = (np.r_[group, copy], np.r_[image[store.heads.image], original]), group.max() + 1
    links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(nodes, nodes))
    unit = pd.factorize(connected_components(links, directed=False)[1][group])[0]
    return unit, len(np.unique(copy[copy != original]))
