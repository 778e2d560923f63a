from pathlib import Path

import pytest

from hpe_convert import __version__
from hpe_convert.store.export_record import EXPORT_RECORD, ExportRecord

RELEASED = Path(__file__).parents[2] / "released" / "export-1"


def test_a_released_record_reads_and_is_written_alike():
    record = ExportRecord.read(RELEASED)
    assert (record.format, record.source.name, record.rotation_frame) == (
        "coco",
        "generated.csv",
        "viewing_ray",
    )
    details = {"euler_angles": "pitch, yaw, roll in degrees; Rx(-pitch) Ry(yaw) Rz(roll)"}
    assert record.to_bytes(details).decode() == (RELEASED / EXPORT_RECORD).read_text().replace(
        "0.1.0", __version__
    )


def test_a_record_speaks_only_for_its_own_files():
    assert ExportRecord.read(RELEASED / "train.json") == ExportRecord.read(RELEASED)
    assert ExportRecord.read(RELEASED / "mine.json") is None
    assert ExportRecord.read(RELEASED / "images") is None


@pytest.mark.parametrize("text", ["", "[]", "3", '{"format": "coco"}'])
def test_another_programs_file_is_no_record(text, tmp_path):
    (tmp_path / EXPORT_RECORD).write_text(text)
    assert ExportRecord.read(tmp_path) is None
