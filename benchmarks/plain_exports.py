"""Each export as a competent user would write it with the usual libraries: fewer labels, and no checks."""

import json

import cv2
import h5py
import numpy as np


def samples(store):
    """Each head's id, encoded image and labels, through plain h5py."""
    for path in store.shard_paths:
        with h5py.File(path) as file:
            data, offsets = file["images/bytes"][()], file["images/offsets"][()]
            labels = {name: file["heads"][name][()].tolist() for name in ("cube", "box_xyxy", "euler_deg")}
            for row, name in enumerate(file["images/id"].asstr()[()]):
                image = data[offsets[row] : offsets[row + 1]]
                yield name.replace("/", "_"), image, {key: values[row] for key, values in labels.items()}


def plain_coco(store, out):
    images, annotations = [], []
    for number, (name, image, labels) in enumerate(samples(store)):
        (out / f"{name}.jpg").write_bytes(image)
        images.append({"id": number, "file_name": f"{name}.jpg"})
        annotations.append({"id": number, "image_id": number, **labels})
    (out / "labels.json").write_text(json.dumps({"images": images, "annotations": annotations}))


def plain_csv(store, out):
    for name, image, _ in samples(store):
        (out / f"{name}.jpg").write_bytes(image)
    store.to_frame().to_csv(out / "labels.csv")


def plain_yolo(store, out):
    for name, image, labels in samples(store):
        (out / f"{name}.jpg").write_bytes(image)
        numbers = np.r_[labels["box_xyxy"], np.ravel(labels["cube"])] / 450
        (out / f"{name}.txt").write_text("0 " + " ".join(f"{number:.6f}" for number in numbers))


def plain_webdataset(store, out):
    import webdataset

    with webdataset.ShardWriter(str(out / "%06d.tar"), verbose=0) as writer:
        for name, image, labels in samples(store):
            writer.write({"__key__": name, "jpg": image.tobytes(), "json": labels})


def plain_fsanet(store, out):
    crops, poses = [], []
    for _, image, labels in samples(store):
        left, top, right, bottom = np.clip(labels["box_xyxy"], 0, None).astype(int)
        crops.append(cv2.resize(cv2.imdecode(image, cv2.IMREAD_COLOR)[top:bottom, left:right], (64, 64)))
        poses.append(labels["euler_deg"])
    np.savez(out / "labels.npz", image=np.array(crops), pose=np.array(poses), img_size=64)


def plain_opentrack(store, out):
    with h5py.File(out / "labels.h5", "w") as file:
        images = file.create_dataset("images", (len(store),), h5py.vlen_dtype(np.uint8))
        for row, (_, image, _) in enumerate(samples(store)):
            images[row] = image
        file["rois"] = store.heads["box_xyxy"]
