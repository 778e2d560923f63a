"""The editor, served from this process and driven in a page."""

import threading
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect
from werkzeug.serving import WSGIRequestHandler, make_server

from hpe_convert import relabel
from hpe_convert.review.editor import Editor
from hpe_convert.review.options import ReviewOptions
from hpe_convert.review.server import make_app
from hpe_convert.store.corrections import load_corrections

expect.set_options(timeout=30_000)


def app_of(store, file, pictures=0):
    return make_app(
        Editor(store.path, file, ReviewOptions(workers=1, progress=False, pictures=pictures)), "key"
    )


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


@contextmanager
def serving(store, file):
    """Gives the page's address."""
    server = make_server("127.0.0.1", 0, app_of(store, file), threaded=True, request_handler=_Quiet)
    thread = threading.Thread(target=server.serve_forever, args=(0.02,))
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}/key/"
    finally:
        server.shutdown()
        thread.join()


class Driver:
    """Every step waits until the page has done all that it was asked to."""

    def __init__(self, page, store, file):
        self.page, self.store, self.file = page, store, file

    def visit(self, url):
        self.page.goto(url)
        self.settle()

    def settle(self, status="All saved"):
        self.page.wait_for_function(
            "text => document.getElementById('status').textContent === text", arg=status, polling=10
        )

    def press(self, *keys, status="All saved"):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle(status)

    def click(self, selector, **options):
        self.page.click(selector, **options)
        self.settle()

    def enter(self, **fields):
        for name, text in fields.items():
            self.page.fill(f"#{name}", str(text))
            self.press("Enter")

    def text(self, name):
        return self.page.inner_text(f"#{name}")

    def listed(self):
        return self.page.locator("#grid .id").all_inner_texts()

    def drag(self, start_xy, end_xy):
        self.page.mouse.move(*start_xy)
        self.page.mouse.down()
        self.page.mouse.move(*end_xy, steps=2)
        self.page.mouse.up()
        self.settle()

    def on_screen(self, points_xy):
        """Where pixels of the store's first picture, or one of its size, are while the whole of it is shown."""
        box, size_wh = self.page.locator("#view").bounding_box(), self.store.images.size_wh[0]
        corner, extent = np.array([box["x"], box["y"]]), np.array([box["width"], box["height"]])
        return (
            corner + extent / 2 + (np.add(points_xy, 0.5) - size_wh / 2) * (extent / size_wh).min()
        ).tolist()

    def decisions(self):
        return load_corrections(self.file).decisions if self.file.exists() else {}

    def kinds(self):
        return {name: decision.kind for name, decision in self.decisions().items()}

    def result(self):
        """The store that the corrections file leads to."""
        out = self.file.with_name("result")
        return relabel(self.store.path, out, corrections=self.file, workers=1, overwrite=True, progress=False)


def head_of(store, name):
    return store.heads.at(store.heads.id.tolist().index(name))
