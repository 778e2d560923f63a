"""Faces with a known pose, written in each container of landmarks."""

import json

import numpy as np

from hpe_datasets.io.images import encode_image
from support.thermal import face

POSES = [(25, 10, -5), (-15, -12, 8)]
A, B = face(POSES[0]) - (150, 0), np.add(face(POSES[1]), (150, 0))
SIZE_WH = (640, 480)


def picture(size_wh=SIZE_WH):
    return encode_image(np.full(size_wh[::-1], 128, np.uint8))


def format_pts(points_xy):
    """Zero-based points (N, 2) as a `.pts` file."""
    rows = [f"{x:.3f} {y:.3f}\n" for x, y in (np.asarray(points_xy, float) + 1).tolist()]
    return f"version: 1\nn_points: {len(rows)}\n{{\n{''.join(rows)}}}\n".encode()


def triples(points):
    return [value for x, y in points.tolist() for value in ((0, 0, 0) if np.isnan(x) else (x, y, 2))]


def coco(faces, names=(), field="keypoints"):
    """`faces` are pairs of an image's name and points, as for all of these."""
    images = list(dict.fromkeys(image for image, _ in faces))
    document = {
        "images": [
            {"id": 10 + n, "file_name": name, "width": 640, "height": 480} for n, name in enumerate(images)
        ],
        "annotations": [
            {"id": n, "image_id": 10 + images.index(image), "category_id": 1, field: triples(points)}
            for n, (image, points) in enumerate(faces)
        ],
        "categories": [{"id": 1, "name": "face", "keypoints": list(names)}],
    }
    return json.dumps(document)


def imglab(faces):
    """With the parts sorted as text, as imglab sorts names that have no leading zero."""
    body = ""
    for image, points in faces:
        parts = sorted(f"<part name='{n}' x='{x}' y='{y}'/>\n" for n, (x, y) in enumerate(points))
        body += f"<image file='{image}' width='640' height='480'><box>\n{''.join(parts)}</box></image>\n"
    return f"<?xml version='1.0' encoding='ISO-8859-1'?>\n<dataset><images>\n{body}</images></dataset>\n"


def record(image, points):
    return {"imgpath": image, "landmarks": points.tolist()}


def records(faces):
    return json.dumps([record(*one) for one in faces])


def record_lines(faces):
    return "".join(json.dumps(record(*one)) + "\n" for one in faces)


def table(faces, first="image_name", column="part_{n}_{axis}"):
    columns = [(n, axis) for n in range(len(faces[0][1])) for axis in "xy"]
    header = [first, *(column.format(n=n, axis=axis, at=at) for at, (n, axis) in enumerate(columns))]
    rows = [[image, *map(str, points.ravel())] for image, points in faces]
    return "".join(",".join(row) + "\n" for row in [header, *rows])


def numbered_table(faces):
    return table(faces, "", "{at}")


def yolo(*faces):
    return "".join(f"0 0.5 0.5 0.3 0.4 {' '.join(map(str, triples(points / SIZE_WH)))}\n" for points in faces)


def labelme(*faces, order=range(68), prefix="", size_wh=SIZE_WH):
    shapes = [
        {"label": f"{prefix}{n}", "points": [points[n].tolist()], "shape_type": "point", "group_id": group}
        for group, points in enumerate(faces)
        for n in order
    ]
    return json.dumps({"shapes": shapes, "imageWidth": size_wh[0], "imageHeight": size_wh[1]})


LISTS = {
    "coco.json": coco,
    "imglab.xml": imglab,
    "records.json": records,
    "records.jsonl": record_lines,
    "parts.csv": table,
    "numbered.csv": numbered_table,
}
