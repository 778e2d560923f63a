"""The demo's last step: validate the relabelled heads, and write the report."""

from pathlib import Path

from hpe_convert.report import write_report


def run(out: Path) -> list[Path]:
    return [write_report(out / "relabel" / "store", out / "report" / "report.html", overwrite=True)]
