"""A few numeric variables from a small MATLAB v5 file.

`scipy.io.loadmat` would take over half of a relabelling run. This inflates only the variables asked for.
"""

import struct
import zlib
from collections import deque
from collections.abc import Collection

import numpy as np

from hpe_datasets.arrays import Floats
from hpe_datasets.errors import BadSample
from hpe_datasets.io.files import MAX_LABEL_BYTES

_TYPES = {1: "i1", 2: "u1", 3: "<i2", 4: "<u2", 5: "<i4", 6: "<u4", 7: "<f4", 9: "<f8", 12: "<i8", 13: "<u8"}
_COMPRESSED = 15
_NUMERIC_CLASSES = range(6, 16)
_FILE_HEADER_BYTES = 128
_NAME_END_BYTES = 80  # Holds a variable's header and a name of up to 24 letters.
_TAG = struct.Struct("<II").unpack_from


def read_mat(data: bytes, names: Collection[bytes], file_name: str) -> dict[bytes, Floats]:
    """Those of these variables that the file has, as float64. Raises `BadSample` if it is damaged."""
    if data[124:_FILE_HEADER_BYTES] != b"\x00\x01IM":
        raise BadSample("unreadable_label", f"{file_name}: not a MATLAB v5 to v7 file")
    variables: dict[bytes, Floats] = {}
    try:
        elements = _elements(data)
        # These datasets keep what matters at both ends of the file, around the bulky model parameters.
        while elements and len(variables) < len(names):
            kind, element = elements.popleft() if len(elements) % 2 else elements.pop()
            if inflater := zlib.decompressobj() if kind == _COMPRESSED else None:
                element = inflater.decompress(element[8:], _NAME_END_BYTES)
            _, shape, name_at = _field(element, 24)
            _, name, values_at = _field(element, name_at)
            if name in names and element[16] in _NUMERIC_CLASSES:
                if inflater:
                    element += inflater.decompress(inflater.unconsumed_tail, MAX_LABEL_BYTES)
                    if not inflater.eof:  # Only at its end is the checksum tested.
                        raise ValueError(f"{name.decode()} does not end")
                kind, values, _ = _field(element, values_at)
                dimensions = struct.unpack(f"<{len(shape) // 4}i", shape)
                numbers = np.frombuffer(values, _TYPES[kind]).reshape(dimensions, order="F")
                with np.errstate(invalid="ignore"):  # Damage can make a NaN of the kind that signals.
                    variables[name] = numbers.astype(float)
    except (ValueError, KeyError, struct.error, zlib.error) as error:
        raise BadSample("unreadable_label", f"{file_name}: a damaged MATLAB file ({error})") from error
    return variables


def _elements(data: bytes) -> deque[tuple[int, bytes]]:
    """The type and bytes of each variable."""
    elements: deque[tuple[int, bytes]] = deque()
    at = _FILE_HEADER_BYTES
    while at < len(data):
        kind, size = _TAG(data, at)
        elements.append((kind, data[at : at + 8 + size]))
        at += 8 + size
    if at > len(data):
        raise ValueError("it is cut short")
    return elements


def _field(element: bytes, at: int) -> tuple[int, bytes, int]:
    """A field's type, its bytes and where the next one starts. Up to four bytes share the tag's space."""
    kind, size = _TAG(element, at)
    if kind >> 16:
        return kind & 0xFFFF, element[at + 4 : at + 4 + (kind >> 16)], at + 8
    return kind, element[at + 8 : at + 8 + size], at + 8 + (size + 7) // 8 * 8
