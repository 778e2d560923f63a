"""The editor's server: Flask behind Waitress, on loopback, under an address that only its owner is told."""

import logging
import secrets
import threading
import webbrowser
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from hpe_convert.errors import InputError, JobFailed
from hpe_convert.review.editor import Editor
from hpe_convert.review.options import ReviewOptions
from hpe_convert.review.routes import make_routes
from hpe_convert.review.session import Stale
from hpe_convert.runtime.options import AnyPath, takes
from hpe_convert.store import Store

LOOPBACK = "127.0.0.1"
_MAX_REQUEST_BYTES = 1 << 15
_THREADS = 6  # A browser's connections to one host, so that no decision waits for thumbnails.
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
    editor = Editor(store, corrections, options)
    secret, path = secrets.token_urlsafe(16), editor.session.file.path
    try:
        server: Any = create_server(
            make_app(editor, secret),
            host=LOOPBACK,
            port=options.port,
            threads=_THREADS,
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
        options.on_ready(url, path)
        if options.browser:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        server.run()
    finally:
        server.close()
    return path


def make_app(editor: Editor, secret: str) -> Flask:
    """Other users of this machine can reach loopback too, so everything lives under `secret`."""
    app = Flask(__name__, static_folder=None)
    app.config["TRUSTED_HOSTS"] = [LOOPBACK, "localhost"]
    app.register_blueprint(make_routes(editor), url_prefix=f"/{secret}")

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
        statuses = ((Stale, 409), (InputError, 400), (OSError, 500))
        status = error.code if isinstance(error, HTTPException) else None
        status = status or next(code for kind, code in statuses if isinstance(error, kind))
        text = (
            "Not found. Open the whole address that hpe-convert review printed."
            if status == 404
            else str(error)
        )
        return Response(text.encode(errors="backslashreplace"), status, mimetype="text/plain")

    for kind in (HTTPException, InputError, OSError):
        app.register_error_handler(kind, explain)
    return app
