"""The templates of the pages, and the filters that they share."""

import base64
from collections.abc import Callable

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def page_environment(hide: Callable[[str], str]) -> Environment:
    """Every text that the template shows goes through `hide`, but for markup, which is the template's own."""
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: (
            hide(value) if isinstance(value, str) and not hasattr(value, "__html__") else value
        ),
    )
    environment.filters.update(
        base64=_base64,
        count="{:,}".format,
        hide=hide,
        number=lambda value, digits=2: f"{value:z.{digits}f}" if np.isfinite(value) else "\N{EN DASH}",
        sentence=lambda text: f"{text[:1].upper()}{text[1:]}.",
    )
    return environment
