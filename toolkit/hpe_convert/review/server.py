"""The editor's server: Flask behind Waitress, on loopback, under an address that only its owner is told."""

import logging
import os
import secrets
import threading
import webbrowser
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from flask import Blueprint, Flask, Response, abort, request
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

import dl3dmm
from hpe_convert.cube import UNIT_CUBE, Pose
from hpe_convert.errors import DamagedStore, InputError, JobFailed
from hpe_convert.jobs.validate import validate
from hpe_convert.review.options import ReviewOptions
from hpe_convert.review.session import VIEW_PX, CorrectionsFile, Session
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.store import Store, open_store
from hpe_datasets.records import EDGE_MM

LOOPBACK = "127.0.0.1"
PAGE_HEADS = 50
_MAX_REQUEST_BYTES = 1 << 14
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@takes(ReviewOptions)
def review(store: AnyPath | Store, corrections: AnyPath | None = None, *, options: ReviewOptions) -> Path:
    """Serve the editor until interrupted, and return the path of the corrections file.

    corrections: the file that decisions are kept in, and resumed from; `STORE.corrections.csv` by default.
    """
    session = open_session(store, corrections, options)
    secret = secrets.token_urlsafe(16)
    try:
        # One thread: decisions are then taken one at a time.
        server: Any = create_server(
            make_app(session, secret),
            host=LOOPBACK,
            port=options.port,
            threads=1,
            max_request_body_size=_MAX_REQUEST_BYTES,
        )
    except OSError as error:
        raise JobFailed(
            f"cannot listen on port {options.port}: {error.strerror}. Choose another with --port."
        ) from error
    # It would warn whenever a request has to wait.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    url = f"http://{server.effective_host}:{server.effective_port}/{secret}/"
    try:
        options.on_ready(url, session.file.path)
        if options.browser:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        server.run()
    finally:
        server.close()
    return session.file.path


def open_session(store: AnyPath | Store, corrections: AnyPath | None, options: ReviewOptions) -> Session:
    store = open_store(store)
    folder = store.path.resolve()
    path = Path(f"{folder}.corrections.csv" if corrections is None else corrections).resolve()
    if path.is_relative_to(folder):
        raise InputError(f"{path} is inside the store, which the editor never changes. Use another folder.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"{path} cannot be written. Name another file with --corrections.")
    file = CorrectionsFile(path, store)
    file.read()
    result = validate(
        store,
        labels_only=True,
        workers=options.workers,
        scheduler=options.scheduler,
        progress=options.progress,
    )
    if damage := [finding.message for finding in result.findings if finding.level == "damage"]:
        raise DamagedStore(f"{store.path} is damaged: {damage[0]}. Write it again before reviewing it.")
    if not len(result.worst_first):
        raise InputError(f"{store.path} has only heads that are marked to be ignored")
    return Session(result, file)


def make_app(session: Session, secret: str) -> Flask:
    """Other users of this machine can reach loopback too, so everything lives under `secret`."""
    app = Flask(__name__, static_folder=None)
    app.config["TRUSTED_HOSTS"] = [LOOPBACK, "localhost"]
    app.register_blueprint(_routes(session), url_prefix=f"/{secret}")

    @app.before_request
    def refuse_other_sites() -> None:
        own = request.host_url.rstrip("/")
        site = request.headers.get("Sec-Fetch-Site", "none")
        if request.headers.get("Origin", own) != own or site not in ("none", "same-origin"):
            abort(403, "The editor answers only its own page.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    def explain(error: Exception) -> Response:
        status = (
            error.code if isinstance(error, HTTPException) else 400 if isinstance(error, InputError) else 500
        )
        text = (
            "Not found. Open the whole address that hpe-convert review printed."
            if status == 404
            else str(error)
        )
        return Response(text.encode(errors="backslashreplace"), status, mimetype="text/plain")

    for kind in (HTTPException, InputError, OSError):
        app.register_error_handler(kind, explain)
    return app


def _json(value: Any) -> Response:
    return Response(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY), mimetype="application/json")


def _routes(session: Session) -> Blueprint:
    routes = Blueprint("editor", __name__, static_folder="static")

    @routes.url_value_preprocessor
    def check_rank(_: str | None, values: dict[str, Any] | None) -> None:
        if values and values.get("rank", 0) >= len(session.rows):
            abort(404)

    @routes.get("/")
    def page() -> Response:
        return routes.send_static_file("editor.html")

    @routes.get("/store")
    def overview() -> Response:
        model = dl3dmm.builtin_head()
        return _json(
            {
                "name": session.store.path.resolve().name,
                "file": str(session.file.path),
                "count": len(session.rows),
                "start": session.first_undecided(),
                "page_heads": PAGE_HEADS,
                "view_px": VIEW_PX,
                "faults": [f"{one.message}." for one in session.result.findings if one.level == "fault"],
                # Shapes are in edges from the nose tip.
                "cube": UNIT_CUBE.tolist(),
                "vertices": (model.mean.astype(float) / EDGE_MM).round(4).tolist(),
                "landmarks": (model.mean_landmarks / EDGE_MM).tolist(),
                "triangles": model.triangles.tolist(),
            }
        )

    @routes.get("/heads/from/<int:rank>")
    def heads(rank: int) -> Response:
        return _json([session.entry(one) for one in range(len(session.rows))[rank : rank + PAGE_HEADS]])

    @routes.get("/find")
    def find() -> Response:
        text = request.args.get("id", "").strip().lower()
        return _json(next((rank for rank, key in enumerate(session.keys) if text in key.lower()), None))

    @routes.get("/heads/<int:rank>")
    def head(rank: int) -> Response:
        return _json(session.head(rank) | session.progress())

    @routes.get("/heads/<int:rank>/image")
    def image(rank: int) -> Response:
        return Response(session.view(rank)[0], mimetype="image/jpeg")

    @routes.post("/heads/<int:rank>")
    def decide(rank: int) -> Response:
        try:
            action, given = request.json["action"], request.json.get("pose")
            shapes = zip(Pose._fields, ((3, 3), (2,), ()), strict=True)
            pose = (
                Pose(*(np.array(given[name], float).reshape(shape) for name, shape in shapes))
                if given
                else None
            )
        except KeyError, TypeError, ValueError, OverflowError:
            abort(400, "Expected an action, and a pose with rotation, nose_xy and edge_px.")
        session.decide(rank, action, pose)
        return head(rank)

    @routes.post("/undo")
    def undo() -> Response:
        return head(session.undo())

    return routes
