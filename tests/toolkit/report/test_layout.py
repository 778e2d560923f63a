"""The report in a real browser."""

import re

from hpe_convert.report import write_report

# The width of each chart on the screen over the width that it was drawn for.
CHART_SCALES = "[...document.querySelectorAll('.chart img')].map(image => image.width / image.naturalWidth)"
CUT_OFF = """[...document.querySelectorAll('main *')]
    .filter(one => one.getBoundingClientRect().right > innerWidth || one.scrollWidth > one.clientWidth + 1)
    .map(one => one.tagName)"""


def test_charts_are_whole_and_legible_and_no_raw_name_shows(page, thermal_store, tmp_path):
    url = write_report(thermal_store, tmp_path / "report.html").as_uri()
    for width in (1280, 768, 360):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(url)
        assert page.evaluate(CUT_OFF) == []
        scales = page.evaluate(CHART_SCALES)
        assert len(scales) == 5
        assert all(0.75 < scale < 1.7 for scale in scales)
    text = page.inner_text("body")
    for name in thermal_store.heads.id:
        text = text.replace(name, "")
    assert re.findall(r"\w+_\w+|[{}]|\b(?:None|True|False|nan)\b(?! is)", text) == []
    assert page.problems == []
