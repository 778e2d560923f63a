"""Heads as the page shows them, in JSON values and the pixels of their stored images."""

from functools import cache
from typing import Any

import numpy as np

from hpe_convert.boxes import box2pose
from hpe_convert.cube import Pose
from hpe_convert.metrics import geodesic_deg
from hpe_convert.review import evidence
from hpe_convert.review.catalogue import Catalogue, state_of
from hpe_convert.review.edits import Edit
from hpe_convert.review.pictures import Pictures, thumbnail_view
from hpe_convert.review.ranking import Ranking
from hpe_convert.review.session import Session
from hpe_convert.store import Origin, Shard
from hpe_convert.store.corrections import is_crop
from hpe_convert.store.decision import POINT_COLUMNS
from hpe_datasets.arrays import Array, Floats
from hpe_datasets.conventions import matrix_to_angles


@cache
def shapes() -> dict[str, Any]:
    """The head that the page poses, in edges from the nose tip."""
    import dl3dmm
    from hpe_datasets.records import EDGE_MM

    model = dl3dmm.builtin_head()
    return {
        "vertices": _plain(model.mean / EDGE_MM, 4),
        "landmarks": _plain(model.mean_landmarks / EDGE_MM, 4),
        "triangles": model.triangles.tolist(),
    }


class Details:
    def __init__(self, session: Session, catalogue: Catalogue, pictures: Pictures) -> None:
        self._session, self._store, self._catalogue, self._pictures = (
            session,
            session.store,
            catalogue,
            pictures,
        )

    def card(self, head: int, ranking: Ranking, labels: Shard | None = None) -> dict[str, Any]:
        """What a thumbnail needs."""
        session, own = self._session, (labels or self._session.labels(head)).heads.at(0)
        centre_xy, side_px = thumbnail_view(self.thumbnail_box(head))
        expected_deg = own.expected_error_deg
        return {
            "head": head,
            "id": _text(own.id),
            "revision": session.revision(head),
            "state": state_of(session.decision(head)),
            "ignore": bool(own.ignore),
            "flags": list(ranking.flags.get(head, {})),
            "pose": _pose(own.pose, own.euler_deg),
            "box": _plain(np.nan_to_num(own.box_xyxy)),
            "error_deg": None if expected_deg is None else _plain(expected_deg, 1),
            "view": _plain(np.r_[centre_xy, side_px]),
        }

    def thumbnail_box(self, head: int) -> Floats:
        """The stored box, so that a thumbnail stands still while its cube is corrected."""
        is_stored = head < len(self._store)
        box: Floats = (
            self._store.heads.box_xyxy[head] if is_stored else self._session.labels(head).heads.box_xyxy[0]
        )
        return box

    def head(self, head: int, ranking: Ranking) -> dict[str, Any]:
        """A head with its picture and the others in it."""
        session, image_row = self._session, self._session.image_of(head)
        neighbours = session.heads_in(image_row)
        stored = [one for one in neighbours if one < len(self._store)]
        notes = dict(zip(stored, self._store.heads.at(stored).note, strict=True))
        others = [
            self.card(one, ranking) | {"note": self._ignored_for(one, notes.get(one, ""))}
            for one in neighbours
            if one != head
        ]
        fit = self.fit(head, ranking, None)
        levels = self._pictures.levels(image_row, self.thumbnail_box(head))
        return fit | {
            "note": _text(notes.get(head, "")),
            "comment": _text(session.decision(head).comment),
            "why": self._why(head, ranking, fit, notes.get(head, "")),
            "start": None if fit["pose"] else _pose(box2pose(np.eye(3), fit["box"])),
            "track": self._track(head),
            "picture": {
                "row": image_row,
                "size_wh": self._store.images.size_wh[image_row].tolist(),
                "is_crop": is_crop(self._store.images, image_row),
                "levels": levels and levels._asdict(),
                "others": others,
            },
        }

    def fit(self, head: int, ranking: Ranking, draft: Edit | None) -> dict[str, Any]:
        """All that follows a head's pose and points, after a `draft` that is not saved."""
        labels = self._session.labels(head, points=True, draft=draft)
        points = {
            letter: _plain(labels.columns[name][0])
            for letter, name in POINT_COLUMNS.items()
            if name in labels.columns and np.isfinite(labels.columns[name]).any()
        }
        found = self.card(head, ranking, labels) | {"points": points, "thermal": None, "witness": None}
        if labels.thermal and np.isfinite(labels.thermal.camera).all():
            return found | {"thermal": self._thermal(labels)}
        if points and (witnesses := evidence.witnesses(labels)):
            found["witness"] = self._witness(head, ranking, witnesses, labels, draft)
        return found

    def _witness(
        self,
        head: int,
        ranking: Ranking,
        witnesses: list[evidence.Witness],
        labels: Shard,
        draft: Edit | None,
    ) -> dict[str, Any]:
        """The set of points that is being moved, or else the one that `validate` went by."""
        moved = [
            *(draft.points if draft else ()),
            *(point[0] for point in self._session.decision(head).points),
        ]
        witness = next((one for name in moved for one in witnesses if one.letter == name[0]), None)
        flags = ranking.flags.get(head, {})
        edge_px = np.nan
        if (
            ranking.implied_rotation is not None
            and ranking.implied_edge_px is not None
            and head < len(self._store)
        ):
            implied, edge_px = ranking.implied_rotation[head], ranking.implied_edge_px[head]
            witness = witness or min(
                witnesses, key=lambda one: float(geodesic_deg(one.pose.rotation, implied))
            )
        witness = witness or witnesses[0]
        # The store's rule for sizes is known only once all its heads are ranked.
        edges_px = (edge_px, labels.heads.pose.edge_px[0], witness.pose.edge_px)
        pose = witness.pose._replace(edge_px=np.asarray(next(filter(np.isfinite, edges_px))))
        doubt = evidence.doubt(witness, flags)
        text = doubt or evidence.opinion(witness, witnesses)
        if self._store.manifest.in_camera_frame and not doubt:
            text = (
                f"The {witness.words} show the head along its ray, and the labels are in the camera's frame, "
                "so they cannot give its pose."
            )
        return {
            "words": witness.words,
            "text": text,
            "doubted": bool(doubt),
            "usable": not doubt and not self._store.manifest.in_camera_frame,
            "pose": _pose(pose),
            "fitted": _plain(witness.fitted_xy),
            "strays": witness.strays,
        }

    def _thermal(self, labels: Shard) -> dict[str, Any]:
        from hpe_convert.drawing.thermal import face_mesh

        truth, mesh = labels.thermal.at(0), face_mesh(self._store)
        edges = mesh[0] if mesh else np.zeros((0, 2), int)
        visible = np.unpackbits(truth.visible, count=len(truth.vertices)).astype(bool)
        lines = truth.vertices[edges[visible[edges].all(axis=1)], :2]
        return {
            "lines": _plain(lines.reshape(-1, 4)),
            "canthi": _plain(truth.canthus),
            "visible": truth.canthus_visible.tolist(),
            "covered": truth.behind_glasses.tolist(),
            "hulls": [[_plain(ring[np.isfinite(ring[:, 0])]) for ring in side] for side in truth.hull],
            "nme": _plain(truth.nme),
        }

    def _ignored_for(self, head: int, note: str) -> str:
        """Why a head is ignored, if it is."""
        decision = self._session.decision(head)
        if decision.ignore:
            return "drawn, and not yet accepted" if decision.kind == "add" else "marked in this review"
        return _text(note).replace("_", " ") or "its source says so"

    def _why(self, head: int, ranking: Ranking, card: dict[str, Any], note: str) -> list[str]:
        """Why this head deserves a look, or that nothing speaks against it."""
        reasons = [f"Flagged as stored: {_text(text)}." for text in ranking.flags.get(head, {}).values()]
        if card["ignore"]:
            reasons.append(
                f"Ignored: {self._ignored_for(head, note)}. It is no label, and no background either."
            )
        if card["error_deg"] is not None:
            reasons.append(
                f"Model-labelled: nine in ten such poses are within {card['error_deg']:.0f} degrees."
            )
        elif head < len(self._store) and self._store.heads.origin[head] == Origin.NETWORK:
            reasons.append("Model-labelled.")
        if reasons or head >= len(self._store):
            return reasons
        if not card["points"]:
            return ["It has no points to check the label with: judge by the picture."]
        return ["No check flags this head." if ranking.score is not None else "It has not been checked yet."]

    def _track(self, head: int) -> dict[str, Any] | None:
        if not (heads := self._catalogue.track(head)):
            return None
        at, time_s = heads.index(head), self._store.images.time_s
        return {
            "name": _text(self._store.heads["track"][head]),
            "at": at,
            "count": len(heads),
            "earlier": heads[at - 1] if at else None,
            "later": heads[at + 1] if at + 1 < len(heads) else None,
            "time_s": None if time_s is None else _plain(time_s[self._session.image_of(head)]),
        }


def _pose(pose: Pose, angles_deg: Floats | None = None) -> dict[str, Any] | None:
    """With the angles that the store holds, where it does: one rotation has many."""
    if not all(np.isfinite(part).all() for part in pose):
        return None
    angles_deg = matrix_to_angles(pose.rotation) if angles_deg is None else angles_deg
    return {
        "angles": _plain(angles_deg, 4),
        "nose_xy": _plain(pose.nose_xy, 4),
        "edge_px": _plain(pose.edge_px, 4),
    }


def _plain(values: Array, digits: int = 2) -> Any:
    """Lists of numbers. A single number that is unknown is None; in a list, JSON makes it null."""
    plain = np.asarray(values, float).round(digits).tolist()
    return None if isinstance(plain, float) and np.isnan(plain) else plain


def _text(text: Any) -> str:
    return str(text).encode(errors="backslashreplace").decode()
