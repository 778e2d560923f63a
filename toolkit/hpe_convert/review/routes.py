"""What the page can ask of the editor. It names heads and pictures by number, and never a path."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import orjson
from flask import Blueprint, Response, abort, request

from hpe_convert.boxes import box_size
from hpe_convert.cube import UNIT_CUBE
from hpe_convert.review.catalogue import CELL_DEG
from hpe_convert.review.details import shapes
from hpe_convert.review.editor import Editor
from hpe_convert.review.edits import Edit, numbers
from hpe_convert.review.first_pose import first_pose
from hpe_convert.store.anchors import id_key
from hpe_convert.store.decision import UNDECIDED
from hpe_datasets.errors import InputError

MOST_HEADS = 200  # In one request.
_MOST_NAMES = 500
_LEAST_BOX_PX = 4


def _json(value: Any) -> Response:
    data = orjson.dumps(value, default=lambda path: id_key(str(path)), option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(data, mimetype="application/json")


def _body() -> dict[str, Any]:
    if not isinstance(body := request.json, dict):
        raise InputError("expected a JSON object")
    return body


def make_routes(editor: Editor) -> Blueprint:
    routes = Blueprint("editor", __name__, static_folder="static")
    store, session, catalogue, details = editor.store, editor.session, editor.catalogue, editor.details

    def current(route: Callable[..., Any]) -> Callable[..., Response]:
        """One at a time, and on what the file says at this moment."""

        @wraps(route)
        def answer(**values: int) -> Response:
            with editor.lock:
                session.refresh()
                return _json(route(**values))

        return answer

    def known(head: Any) -> int:
        if not (str(head).isdecimal() and int(head) < len(store) + len(session.file.added)):
            raise InputError("The store has no such head.")
        return int(head)

    def shown(head: Any) -> int:
        """In place of an added head that is gone, another in its picture."""
        return int(head) if session.exists(known(head)) else session.file.row_of(int(head))

    @routes.get("/")
    def page() -> Response:
        return routes.send_static_file("editor.html")

    @routes.get("/store")
    @current
    def overview() -> dict[str, Any]:
        return {
            "name": id_key(store.path.resolve().name),
            "file": session.file.path,
            "has_images": store.has_images,
            "has": [name for name in ("expected_error_deg", "source", "track") if name in store.heads],
            "cell_deg": CELL_DEG,
            "cube": UNIT_CUBE.tolist(),
            "state": editor.state(),
        }

    @routes.get("/shapes")
    def head_shapes() -> Response:
        return _json(shapes())

    @routes.get("/state")
    @current
    def state() -> dict[str, Any]:
        editor.checking.start()  # The page asks once it has drawn its first screen.
        return editor.state()

    @routes.get("/choices")
    @current
    def choices() -> dict[str, list[str]]:
        names = {
            name: [id_key(one) for one in catalogue.names(name)[:_MOST_NAMES] if one]
            for name in ("group", "source")
        }
        return names | {
            "flag": sorted({reason for reasons in editor.ranking.flags.values() for reason in reasons})
        }

    @routes.get("/heads")
    @current
    def listed() -> dict[str, Any]:
        return catalogue.select(request.args, editor.ranking)

    @routes.get("/cards")
    @current
    def cards() -> list[dict[str, Any]]:
        heads = map(known, request.args.get("heads", "").split()[:MOST_HEADS])
        return [details.card(head, editor.ranking) for head in heads if session.exists(head)]

    @routes.get("/decided")
    @current
    def decided() -> list[int]:
        return [head for head, decision in session.decisions.items() if decision.kind != UNDECIDED]

    @routes.get("/find")
    @current
    def find() -> int | None:
        text = request.args.get("id", "").strip()
        return catalogue.find(text) if text else None

    @routes.get("/heads/<int:head>")
    @current
    def one_head(head: int) -> dict[str, Any]:
        return details.head(shown(head), editor.ranking)

    @routes.get("/heads/<int:head>/thumbnail")
    def thumbnail(head: int) -> Response:
        with editor.lock:
            head = shown(head)
            image_row, box = session.image_of(head), tuple(details.thumbnail_box(head).tolist())
        return Response(editor.pictures.thumbnail(image_row, box), mimetype="image/jpeg")

    @routes.get("/pictures/<int:row>")
    def picture(row: int) -> Response:
        if row >= store.image_count:
            abort(404)
        given = request.args.get("window")
        black, white = numbers(given.split(), 2).tolist() if given else (0, 0)
        found = editor.pictures.whole(row, (black, white) if given else None)
        return Response(found[0], mimetype=found[1]) if found else Response(status=204)

    @routes.post("/heads/<int:head>/preview")
    @current
    def preview(head: int) -> dict[str, Any]:
        return details.fit(shown(head), editor.ranking, Edit.parse(_body()))

    @routes.post("/decide")
    @current
    def decide() -> dict[str, Any]:
        body = _body()
        if not (isinstance(seen := body.get("seen"), dict) and 0 < len(seen) <= MOST_HEADS):
            raise InputError("expected the heads that were seen, each with its revision")
        revisions = {known(head): revision for head, revision in seen.items()}
        step = session.decide(revisions, str(body.get("action")), Edit.parse(body.get("edit", {})))
        head = (
            details.head(shown(*revisions), editor.ranking)
            if len(revisions) == 1 and "edit" in body
            else None
        )
        return {"step": step, "state": editor.state(), "head": head}

    @routes.post("/heads/<int:head>/neighbours")
    def add(head: int) -> Response:
        box = numbers(_body().get("box"), 4)
        with editor.lock:
            image_row = session.image_of(known(head))
        size_wh = store.images.size_wh[image_row]
        if (box_size(box) < _LEAST_BOX_PX).any():
            raise InputError(f"A head's box must be {_LEAST_BOX_PX} pixels wide and high.")
        if size_wh.all() and np.any((box[2:] < 0) | (box[:2] > size_wh)):
            raise InputError("That box is outside the picture.")
        values, origin = first_pose(editor.pictures.pixels(image_row), box)  # Slow, so not under the lock.
        with editor.lock:
            session.refresh()
            added, step = session.add(head, values)
            return _json({"step": step, "state": editor.state(), "added": added, "origin": origin})

    @routes.post("/undo")
    @current
    def undo() -> dict[str, Any]:
        if not isinstance(step := _body().get("step"), int):
            raise InputError("expected the number of a step")
        return {"heads": [shown(head) for head in session.undo(step)], "state": editor.state()}

    @routes.post("/apply")
    @current
    def apply() -> dict[str, Any]:
        _body()  # Only a script can send JSON, and a form cannot.
        editor.apply()
        return editor.state()

    return routes
