"""Compiled loops. Importing Numba takes a while, so import this module where it is used."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from dl3dmm.arrays import Bools, Floats, Ints

_FINE_BINS = 2048

_LANES = 16


def _spiral(count: int) -> Floats:
    """Directions (count, 3) spread evenly over the sphere."""
    z, angle = np.linspace(1, -1, count), np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z], axis=1)


_VIEWS = _spiral(2000)


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    try:
        kernel = numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:  # Neither the install nor the home folder is writable: compile in each process.
        kernel = numba.njit(nogil=True, error_model="numpy")(function)
    return cast(Function, kernel)


@compiled
def draw_triangles(points: Floats, triangles: Ints, attributes: Floats, image: Floats, depth: Floats) -> None:
    """Z-buffer the triangles into `image` (H, W, C) and `depth` (H, W), sampling at pixel centres."""
    height, width = depth.shape
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        ax, ay = points[a, 0], points[a, 1]
        bx, by = points[b, 0], points[b, 1]
        cx, cy = points[c, 0], points[c, 1]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if area == 0 or not np.isfinite(area):
            continue
        left, right = max(np.ceil(min(ax, bx, cx)), 0.0), min(np.floor(max(ax, bx, cx)), width - 1.0)
        top, bottom = max(np.ceil(min(ay, by, cy)), 0.0), min(np.floor(max(ay, by, cy)), height - 1.0)
        if left > right or top > bottom:
            continue
        scale = 1 / area
        for y in range(int(top), int(bottom) + 1):
            for x in range(int(left), int(right) + 1):
                # Neighbours compute their shared edge with opposite signs exactly, so no pixel falls between.
                wa = ((bx - x) * (cy - y) - (by - y) * (cx - x)) * scale
                wb = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) * scale
                wc = ((ax - x) * (by - y) - (ay - y) * (bx - x)) * scale
                if min(wa, wb, wc) < 0:
                    continue
                z = wa * points[a, 2] + wb * points[b, 2] + wc * points[c, 2]
                if z < depth[y, x]:
                    depth[y, x] = z
                    for k in range(attributes.shape[1]):
                        image[y, x, k] = wa * attributes[a, k] + wb * attributes[b, k] + wc * attributes[c, k]


@compiled
def _grid_lines(points: Floats, wanted: Ints, axis: int, side: int, lines: Ints) -> None:
    """Each vertex's grid column (or row), cut so that all hold about as many wanted vertices.

    A face's vertices crowd around the eyes and lips, where an even grid would put hundreds in a cell.
    The first and last lines are for vertices beyond every wanted one.
    """
    low = high = points[wanted[0], axis]
    for v in wanted:
        low, high = min(low, points[v, axis]), max(high, points[v, axis])
    scale = (_FINE_BINS - 4) / max(np.float64(high) - low, 1e-30)
    for v in range(len(points)):
        lines[v] = int(min(max((np.float64(points[v, axis]) - low) * scale + 1.5, 0.0), _FINE_BINS - 1.0))
    table = np.zeros(_FINE_BINS, np.int64)
    for v in wanted:
        table[lines[v]] += 1
    before, per_vertex = 0, (side - 2.001) / len(wanted)
    for k in range(1, _FINE_BINS - 1):
        count = table[k]
        table[k] = 1 + int(before * per_vertex)
        before += count
    table[-1] = side - 1
    for v in range(len(points)):
        lines[v] = table[lines[v]]


@compiled
def mark_visible(meshes: Floats, triangles: Ints, wanted: Ints, tolerance: Floats, visible: Bools) -> None:
    """Sort the wanted vertices into a screen grid, then test each triangle against those under its box.

    They are tested `_LANES` at a time, without branches, so that the compiler uses vector instructions.
    Testing a neighbour too does no harm. A hidden vertex is marked by a depth of minus infinity.
    """
    count = len(wanted)
    rows, columns = 3 + int(0.3 * np.sqrt(count)), 3 + int(np.sqrt(count))
    column, row = np.empty(meshes.shape[1], np.int32), np.empty(meshes.shape[1], np.int32)
    slot = np.empty(count, np.int64)
    # Each block is its x's, then its y's, then its depths.
    blocks = np.zeros(3 * (count + _LANES), np.float32)
    for mesh in range(len(meshes)):
        points = meshes[mesh]
        if not np.isfinite(points).all():
            continue
        _grid_lines(points, wanted, 0, columns, column)
        _grid_lines(points, wanted, 1, rows, row)
        starts = np.zeros(rows * columns + 1, np.int32)
        for v in wanted:
            starts[row[v] * columns + column[v]] += 1
        for cell in range(rows * columns):
            starts[cell + 1] += starts[cell]
        for i, v in enumerate(wanted):
            cell = row[v] * columns + column[v]
            starts[cell] -= 1
            k = slot[i] = starts[cell] // _LANES * 3 * _LANES + starts[cell] % _LANES
            blocks[k], blocks[k + _LANES] = points[v, 0], points[v, 1]
            blocks[k + 2 * _LANES] = points[v, 2] - tolerance[mesh, i]

        for t in range(len(triangles)):
            a, b, c = np.uint32(triangles[t, 0]), np.uint32(triangles[t, 1]), np.uint32(triangles[t, 2])
            left, right = min(column[a], column[b], column[c]), max(column[a], column[b], column[c])
            ax, ay, az = points[a, 0], points[a, 1], points[a, 2]
            bx, by, bz = points[b, 0], points[b, 1], points[b, 2]
            cx, cy, cz = points[c, 0], points[c, 1], points[c, 2]
            for line in range(min(row[a], row[b], row[c]), max(row[a], row[b], row[c]) + 1):
                first, end = (
                    starts[np.uint32(line * columns + left)],
                    starts[np.uint32(line * columns + right + 1)],
                )
                if first == end:
                    continue
                for block in range(first // _LANES, (end - 1) // _LANES + 1):
                    base = np.uint64(block * 3 * _LANES)
                    for lane in range(_LANES):
                        x, y = blocks[base + np.uint64(lane)], blocks[base + np.uint64(lane + _LANES)]
                        z = blocks[base + np.uint64(lane + 2 * _LANES)]
                        wa = (bx - x) * (cy - y) - (by - y) * (cx - x)
                        wb = (cx - x) * (ay - y) - (cy - y) * (ax - x)
                        wc = (ax - x) * (by - y) - (ay - y) * (bx - x)
                        inside = ((wa >= 0) & (wb >= 0) & (wc >= 0)) | ((wa <= 0) & (wb <= 0) & (wc <= 0))
                        ahead = (wa * (z - az) + wb * (z - bz) + wc * (z - cz)) * (wa + wb + wc) > 0
                        blocks[base + np.uint64(lane + 2 * _LANES)] = (
                            np.float32(-np.inf) if inside & ahead else z
                        )
        for i in range(count):
            visible[mesh, i] = blocks[slot[i] + 2 * _LANES] > -np.inf


@compiled
def convex_hulls(points: Floats, hulls: Floats) -> None:
    """Andrew's monotone chain on point sets (B, N, 2) sorted by x and then y, into `hulls` (B, P, 2)."""
    count = points.shape[1]
    chain = np.empty((2 * count, 2))
    for item in range(len(points)):
        if not np.isfinite(points[item]).all():
            continue
        size, floor = 0, 1
        for i in range(2 * count - 1):
            if i == count:
                floor = size  # The way back must leave the way out alone.
            k = min(i, 2 * count - 2 - i)
            x, y = points[item, k, 0], points[item, k, 1]
            while size > floor:
                ax, ay, bx, by = (
                    chain[size - 2, 0],
                    chain[size - 2, 1],
                    chain[size - 1, 0],
                    chain[size - 1, 1],
                )
                if (bx - ax) * (y - ay) > (by - ay) * (x - ax):
                    break
                size -= 1
            chain[size, 0], chain[size, 1] = x, y
            size += 1
        for i in range(min(max(size - 1, 1), count)):
            hulls[item, i, 0], hulls[item, i, 1] = chain[i, 0], chain[i, 1]


@compiled
def _view_fit(m: Floats, x: float, y: float, z: float) -> tuple[float, float]:
    """For a viewing direction: the image variance that the best roll and scale explain, and that scale squared.

    `m` (5, 5) holds the weighted second moments of the model's x, y, z and the image's u, v.
    """
    ux, uy, uz, vx, vy, vz = m[3, 0], m[3, 1], m[3, 2], m[4, 0], m[4, 1], m[4, 2]
    match = ux * ux + uy * uy + uz * uz + vx * vx + vy * vy + vz * vz
    match -= (ux * x + uy * y + uz * z) ** 2 + (vx * x + vy * y + vz * z) ** 2
    match += 2 * (x * (uy * vz - uz * vy) + y * (uz * vx - ux * vz) + z * (ux * vy - uy * vx))
    spread = m[0, 0] * (1 - x * x) + m[1, 1] * (1 - y * y) + m[2, 2] * (1 - z * z)
    spread -= 2 * (m[0, 1] * x * y + m[0, 2] * x * z + m[1, 2] * y * z)
    return match / spread, match / spread**2


@compiled
def _best_view(m: Floats, frontal_mm2: float) -> tuple[float, float, float]:
    """Scan a spiral over the sphere, where a slight preference for the front settles ties, then climb."""
    x, y, z, least = 0.0, 0.0, 1.0, np.inf
    for i in range(len(_VIEWS)):
        explained, scale2 = _view_fit(m, _VIEWS[i, 0], _VIEWS[i, 1], _VIEWS[i, 2])
        unusual = 2 * _VIEWS[i, 1] ** 2 - _VIEWS[i, 2]  # Heads turn further than they nod.
        cost = (m[3, 3] + m[4, 4] - explained) / scale2 + frontal_mm2 * unusual
        if scale2 > 0 and cost < least:
            x, y, z, least = _VIEWS[i, 0], _VIEWS[i, 1], _VIEWS[i, 2], cost
    most, step = _view_fit(m, x, y, z)[0], 0.05
    for _ in range(500):
        before = most
        for way in range(6):
            move = step if way < 3 else -step
            a, b, c = x + move * (way % 3 == 0), y + move * (way % 3 == 1), z + move * (way % 3 == 2)
            unit = 1 / np.sqrt(a * a + b * b + c * c)
            explained = _view_fit(m, a * unit, b * unit, c * unit)[0]
            if explained > most:
                x, y, z, most = a * unit, b * unit, c * unit, explained
        step = min(step * 1.5, 0.05) if most > before else step / 4
        if step < 1e-8:
            break
    return x, y, z


@compiled
def rigid_poses(
    pairs: Floats, weights: Floats, frontal_mm2: float, rotation: Floats, scale: Floats, camera: Floats
) -> None:
    """Least-squares scaled orthographic cameras for point pairs (B, N, 5): model x, y, z and image u, v.

    Roll, scale and shift have closed forms, which leaves a search over the two angles of the viewing
    direction. Outputs are left alone where the points are degenerate.
    """
    for item in range(len(pairs)):
        mean, m, total = np.zeros(5), np.zeros((5, 5)), 0.0
        for n in range(pairs.shape[1]):
            weight, point = weights[item, n], pairs[item, n]
            if weight > 0 and np.isfinite(point[0] + point[1] + point[2] + point[3] + point[4]):
                share = weight / (total + weight)  # West's one-pass update.
                for i in range(5):
                    for j in range(5):
                        m[i, j] += total * share * (point[i] - mean[i]) * (point[j] - mean[j])
                for i in range(5):
                    mean[i] += share * (point[i] - mean[i])
                total += weight
        area = (
            m[0, 0] * m[1, 1]
            + m[0, 0] * m[2, 2]
            + m[1, 1] * m[2, 2]
            - m[0, 1] ** 2
            - m[0, 2] ** 2
            - m[1, 2] ** 2
        )
        if not (area > 1e-6 * (m[0, 0] + m[1, 1] + m[2, 2]) ** 2 and 1e-10 < m[3, 3] + m[4, 4] < 1e30):
            continue
        view = _best_view(m, frontal_mm2)
        size = np.sqrt(_view_fit(m, view[0], view[1], view[2])[1])
        along = m[3, 0] * view[0] + m[3, 1] * view[1] + m[3, 2] * view[2]
        r = rotation[item]
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            r[0, i], r[2, i] = m[3, i] - along * view[i] + m[4, j] * view[k] - m[4, k] * view[j], view[i]
        length = np.sqrt(r[0, 0] ** 2 + r[0, 1] ** 2 + r[0, 2] ** 2)
        for i in range(3):
            r[0, i] /= length
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            r[1, i] = view[j] * r[0, k] - view[k] * r[0, j]
        scale[item] = size
        for axis in range(2):
            camera[item, axis, 3] = mean[3 + axis]
            for i in range(3):
                camera[item, axis, i] = size * r[axis, i]
                camera[item, axis, 3] -= size * r[axis, i] * mean[i]
