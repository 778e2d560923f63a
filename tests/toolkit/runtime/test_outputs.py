import pytest

from hpe_convert import InputError
from hpe_convert.runtime.outputs import drafting, free_path, write_whole


def test_a_file_is_replaced_only_when_asked(tmp_path):
    write_whole(free_path(tmp_path / "new" / "a.csv", overwrite=False), b"old")
    with pytest.raises(InputError, match="--overwrite"):
        free_path(tmp_path / "new" / "a.csv", overwrite=False)
    with pytest.raises(InputError, match="is a folder"):
        free_path(tmp_path / "new", overwrite=True)


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    write_whole(tmp_path / "a.csv", b"old")
    with pytest.raises(OSError, match=r"full.*a\.csv"), drafting(tmp_path / "a.csv") as draft:
        draft.write_bytes(b"ha")
        raise OSError(28, "full")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
