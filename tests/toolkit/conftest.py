import shutil

import pytest
from support import require
from support.validate import NASTY_IDS, heads_of, turned, write_store

from hpe_convert import relabel
from hpe_convert.jobs.thermal import thermal
from hpe_convert.synth.faces import write_aflw2000
from hpe_convert.synth.thermal import write_thermal_set


@pytest.fixture(scope="session")
def rendered(tmp_path_factory):
    """Twenty rendered heads with images, landmarks and manual points."""
    folder = tmp_path_factory.mktemp("rendered")
    return relabel(write_aflw2000(folder / "source", 20, size_px=160), folder / "store", workers=1)


@pytest.fixture(scope="session")
def nasty(rendered, tmp_path_factory):
    """The same heads. The first four have wrong labels, and ids that hold markup or a formula."""
    ids = [*NASTY_IDS, *rendered.images["id"][len(NASTY_IDS) :]]
    images = [rendered.image_bytes(row) for row in range(len(ids))]
    heads = turned(heads_of(rendered), range(len(NASTY_IDS)), 40)
    return write_store(tmp_path_factory.mktemp("nasty") / "store", heads, ids, images)


@pytest.fixture(scope="session")
def thermal_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("thermal")
    write_thermal_set(folder / "source", 10, 0)
    return thermal(folder / "source", folder / "store", workers=1)


@pytest.fixture(scope="session")
def aflw2000(samples, tmp_path_factory):
    return relabel(samples / "AFLW2000", tmp_path_factory.mktemp("aflw2000") / "store", images=False)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    require(shutil.which("chromium"), "chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """A page that keeps its errors in `problems`, and what it fetched in `fetched`."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.problems, page.fetched = [], []
    page.on("console", lambda message: page.problems.append(message.text))
    page.on("pageerror", lambda error: page.problems.append(str(error)))
    page.on("request", lambda request: page.fetched.append(request.url))
    yield page
    page.close()
