"""The editor's server, through Flask's test client."""

from dataclasses import replace

import numpy as np
import pytest
from support import run_cli
from support.validate import random_heads, standard, write_store

from hpe_convert import InputError, cube2pose, relabel
from hpe_convert.review.options import ReviewOptions
from hpe_convert.review.server import make_app, open_session
from hpe_convert.store.corrections import load_corrections


@pytest.fixture
def file(tmp_path):
    return tmp_path / "fixes.csv"


def client_of(store, file):
    return make_app(open_session(store, file, ReviewOptions(workers=1)), "key").test_client()


def decide(client, rank, action, **changes):
    pose = client.get(f"/key/heads/{rank}").json["pose"] | changes
    return client.post(f"/key/heads/{rank}", json={"action": action, "pose": pose})


def kinds(file):
    return sorted(decision.kind for decision in load_corrections(file).decisions.values())


def test_a_head_with_a_broken_image_can_be_rejected(rendered, tmp_path, file):
    bad_huffman_table = rendered.image_bytes(0).replace(b"\xff\xc4", b"\xff\xc4\x00\x04\xff\xff\xff\xc4", 1)
    store = write_store(tmp_path / "store", random_heads(1), images=[bad_huffman_table])
    client = client_of(store, file)
    assert client.get("/key/heads/0/image").status_code == 200
    decide(client, 0, "reject")
    assert kinds(file) == ["reject"]


def test_decisions_are_on_disk_at_once_and_can_be_undone(nasty, file):
    client = client_of(nasty, file)
    decide(client, 0, "accept")
    assert kinds(file) == ["accept"]
    decide(client, 1, "accept", edge_px=300)
    decide(client, 1, "reject")
    assert kinds(file) == ["accept", "reject"]
    assert client.post("/key/undo").json["pose"]["edge_px"] == pytest.approx(300, abs=0.01)
    assert kinds(file) == ["accept", "correct"]
    decide(client, 0, "clear")
    assert kinds(file) == ["correct"]
    assert [path.name for path in file.parent.iterdir()] == ["fixes.csv"]


def test_a_correction_made_on_a_crop_holds_for_the_whole_image(rendered, file, tmp_path):
    client = client_of(relabel(rendered.path, tmp_path / "crops", crop=0.3, size=48), file)
    head = client.get("/key/heads/0").json
    points, rotation = np.array(head["points"]["landmarks"]), standard([(12, 34, -5)])[0]
    chin_to_brow = np.linalg.norm(points[8] - points[27])
    decide(client, 0, "accept", rotation=rotation.tolist(), nose_xy=points[8].tolist(), edge_px=chin_to_brow)

    store = relabel(rendered.path, tmp_path / "whole", corrections=file)
    sample = store[list(store.heads["id"]).index(head["id"])]
    pose, points = cube2pose(sample["cube"]), sample["landmarks"]
    np.testing.assert_allclose(pose.rotation, rotation, atol=1e-4)
    np.testing.assert_allclose(pose.nose_xy, points[8], atol=0.01)
    assert pose.edge_px == pytest.approx(np.linalg.norm(points[8] - points[27]), abs=0.01)


def test_accepting_a_head_that_is_corrected_already_keeps_its_correction(rendered, file, tmp_path):
    file.write_text("id,decision,yaw,pitch,roll,comment\nimage00004#0,correct,10,20,30,my words\n")
    client = client_of(relabel(rendered.path, tmp_path / "corrected", corrections=file), file)
    decide(client, client.get("/key/find?id=image00004").json, "accept")
    decision = load_corrections(file).decisions["image00004#0"]
    assert (decision.kind, decision.values[:3], decision.comment) == ("correct", (10, 20, 30), "my words")


def test_two_editors_keep_each_other_s_decisions(nasty, file):
    first, second = client_of(nasty, file), client_of(nasty, file)
    for rank, client in enumerate([first, second, first]):
        decide(client, rank, "reject")
    assert kinds(file) == ["reject"] * 3


def test_every_kind_of_store_opens(thermal_store, tmp_path):
    bare = write_store(tmp_path / "bare", replace(random_heads(3), extra={}))
    for store, suggests in ((thermal_store, True), (bare, False)):
        client = client_of(store, tmp_path / f"{suggests}.csv")
        assert bool(client.get("/key/heads/0").json["suggestion"]) is suggests
        assert client.get("/key/heads/0/image").data.startswith(b"\xff\xd8")
        assert decide(client, 0, "accept", edge_px=99).json["decision"] == "correct"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.test"},
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_sites_are_refused(nasty, file, headers):
    client = client_of(nasty, file)
    assert client.get("/key/heads/0/image", headers=headers).status_code in (400, 403)
    assert client.post("/key/heads/0", json={"action": "reject"}, headers=headers).status_code in (400, 403)
    assert not file.exists()


def test_other_files_and_bad_requests_are_refused(nasty, file):
    client = client_of(nasty, file)
    for path in ("/", "/wrong/store", "/key/manifest.json", "/key/static/../server.py", "/key/heads/20"):
        assert client.get(path).status_code == 404
    assert client.post("/key/heads/0", data='{"action": "reject"}').status_code == 415
    for body in ([], {"action": "accept"}, {"action": "burn"}, {"action": "accept", "pose": {"rotation": 1}}):
        assert client.post("/key/heads/0", json=body).status_code == 400
    for change in ({"edge_px": -1}, {"edge_px": None}, {"rotation": np.ones((3, 3)).tolist()}):
        assert decide(client, 0, "accept", **change).status_code == 400
    assert not file.exists()


def test_files_that_it_must_not_write(nasty, file):
    with pytest.raises(InputError, match="inside the store"):
        open_session(nasty, nasty.path / "fixes.csv", ReviewOptions())
    for text in ("id,nme\na,1\n", "id,decision,who\na,accept,me\n"):
        file.write_text(text)
        assert run_cli("review", nasty.path, "--corrections", file, "--no-browser").exit_code == 2
        assert file.read_text() == text
