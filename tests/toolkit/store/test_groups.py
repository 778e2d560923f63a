import pytest

from hpe_convert.store.groups import group_by_name

HASH = "0123456789abcdef" * 2


def groups_of(names, groups=None):
    return group_by_name(groups or names, names, names).of_head.tolist()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("ana_frm00000 ben_frm00001 Ana_frm00002 ben_frm00003", "ana_frm ben_frm ana_frm ben_frm"),
        ("01_0001 01_0002 02_0001 02_0002", "01 01 02 02"),
        ("ana1_ir ana2_rgb ben(1) ben(2)", "ana ana ben ben"),
        ("ana/IMG_1 ana/DSC_2 ben/IMG_1 ben/IMG_2", "ana ana ben ben"),
        ("a/000001 a/000002 b/000001 b/000002", "a a b b"),
        ("ana/left ana/right ben/left ben/right", "ana ana ben ben"),
        ("n1/0001_01 n1/0002_01 n2/0001_01 n2/0001_02", "n1 n1 n2 n2"),
        ("sub1_day1_5 sub1_day2_5 sub2/day1/5 sub2/day2/5", "sub1 sub1 sub2 sub2"),
        ("7_1_1_1_134_36_1 7_2_1_3_20_36_1 8_1_1_1_134_36_1 8_1_2_1_9_36_1", "7 7 8 8"),
        ("person_1 person_2 ana_1 ana_2", "person person ana ana"),
        ("train/ana_1 test/ana_2 train/ben_1 val/ben_2", "ana ana ben ben"),
        ("ana_1 ana_2 IMG_1 IMG_2 cy_1", "ana ana IMG_1 IMG_2 cy_1"),
        (f"IMG_1_jpg.rf.{HASH} IMG_1_jpg.rf.{HASH[::-1]} IMG_2_jpg.rf.{HASH}", "IMG_1 IMG_1 IMG_2"),
    ],
)
def test_a_shared_stem_is_a_group(names, expected):
    assert groups_of(names.split()) == expected.split()


@pytest.mark.parametrize(
    "names",
    [
        "shot_1 shot_2 shot_3",
        " ".join(["stray_1", *(f"shot_{n}" for n in range(20))]),
        "IMG_0001 IMG_0002 DSC_0001 DSC_0002",
        "set/image00002 set/image00004 set/7 set/8",
        "2007_007763 2007_007764 2008_001009 2008_001010",
        "IMG_20240131_101500 IMG_20240131_111500 IMG_20240201_101500 IMG_20240201_101501",
        "COCO_train2014_000001 COCO_train2014_000002 COCO_val2014_000001 COCO_val2014_000002",
        f"{HASH}1 {HASH}2 a{HASH}1 a{HASH}2",
        "train/0001 train/0002 test/0003 test/0004",
    ],
)
def test_names_that_tell_nobody_apart_make_no_group(names):
    assert groups_of(names.split()) == names.split()


def test_given_groups_win():
    names, given = ["ana_1", "ana_2", "ben_1", "ben_2"], ["day_1", "day_2", "night_1", "night_2"]
    assert groups_of(names, given) == given
