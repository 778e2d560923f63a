"""Helpers that tests of several areas share."""

import os

import numpy as np
import pytest


def require(condition, reason):
    """Skip a test that lacks something on this machine. CI has everything, so there it fails."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def run_cli(*arguments):
    """Run the command line in this process. The result has `exit_code`, `stdout` and `stderr`."""
    from typer.testing import CliRunner

    from hpe_convert.cli import app

    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def assert_same_labels(first, second):
    """Two stores hold the same columns and image bytes, however they are cut into shards."""
    assert first.column_names == second.column_names
    for name in first.column_names:
        np.testing.assert_array_equal(first.column(name), second.column(name), err_msg=name)
    for row in range(first.image_count):
        assert first.image_bytes(row) == second.image_bytes(row)
