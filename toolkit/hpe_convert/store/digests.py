"""Which of a store's images are the same picture."""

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
