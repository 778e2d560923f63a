"""The editor's server, through Flask's test client."""

import shutil
import time
from dataclasses import replace

import numpy as np
import pytest
from support import run_cli
from support.editor import app_of, head_of
from support.models import require_face_models
from support.validate import heads_of, random_heads, turned, write_store

from hpe_convert import InputError, relabel
from hpe_convert.finders.at_hand import models_at_hand
from hpe_convert.review import editor
from hpe_convert.store.corrections import load_corrections


@pytest.fixture
def file(tmp_path):
    return tmp_path / "fixes.csv"


def client_of(store, file):
    return app_of(store, file).test_client()


def decide(client, head, action, **edit):
    seen = {head: client.get(f"/key/heads/{head}").json["revision"]}
    return client.post("/key/decide", json={"seen": seen, "action": action, "edit": edit})


def wait_for(client, condition):
    while not condition(state := client.get("/key/state").json):
        time.sleep(0.05)
    return state


def kinds(file):
    return sorted(decision.kind for decision in load_corrections(file).decisions.values())


def test_a_head_with_a_broken_image_can_be_rejected(rendered, tmp_path, file):
    bad_huffman_table = rendered.image_bytes(0).replace(b"\xff\xc4", b"\xff\xc4\x00\x04\xff\xff\xff\xc4", 1)
    client = client_of(write_store(tmp_path / "store", random_heads(1), images=[bad_huffman_table]), file)
    assert client.get("/key/heads/0/thumbnail").status_code == 200
    decide(client, 0, "reject")
    assert kinds(file) == ["reject"]


def test_decisions_are_on_disk_at_once_and_can_be_undone(nasty, file):
    client = client_of(nasty, file)
    decide(client, 0, "accept")
    assert kinds(file) == ["accept"]
    decide(client, 1, "edit", edge_px=300)
    step = decide(client, 1, "reject").json["step"]
    assert kinds(file) == ["accept", "reject"]
    assert decide(client, 1, "edit", edge_px=200).status_code == 400
    client.post("/key/undo", json={"step": step})
    assert client.get("/key/heads/1").json["pose"]["edge_px"] == pytest.approx(300, abs=0.01)
    assert kinds(file) == ["accept", "correct"]
    decide(client, 0, "reset")
    assert kinds(file) == ["correct"]
    assert [path.name for path in file.parent.iterdir()] == ["fixes.csv"]


def test_a_selection_with_one_stale_head_is_refused_whole(nasty, file):
    client = client_of(nasty, file)
    seen = {card["head"]: card["revision"] for card in client.get("/key/cards?heads=5 6 7").json}
    file.write_text(f"id,decision\n{nasty.heads.id[6]},reject\n")
    assert client.post("/key/decide", json={"seen": seen, "action": "accept"}).status_code == 409
    assert kinds(file) == ["reject"]


def test_a_correction_made_on_a_crop_holds_for_the_whole_image(rendered, file, tmp_path):
    client = client_of(relabel(rendered.path, tmp_path / "crops", crop=0.3, size=48), file)
    head = client.get("/key/heads/0").json
    points = np.array(head["points"]["p"])
    chin_xy, chin_to_brow = points[8].tolist(), np.linalg.norm(points[8] - points[27])
    decide(
        client, 0, "edit", angles=[12, 34, -5], nose_xy=chin_xy, edge_px=chin_to_brow, points={"p0": chin_xy}
    )
    assert "crop" in client.post("/key/heads/0/neighbours", json={"box": [1, 1, 20, 20]}).text

    whole = head_of(relabel(rendered.path, tmp_path / "whole", corrections=file), head["id"])
    points = whole.landmarks
    np.testing.assert_allclose(whole.euler_deg, (12, 34, -5), atol=1e-3)
    np.testing.assert_allclose([whole.pose.nose_xy, points[0]], points[[8, 8]], atol=0.03)
    assert whole.pose.edge_px == pytest.approx(np.linalg.norm(points[8] - points[27]), abs=0.05)


def test_accepting_a_head_that_is_corrected_already_keeps_its_correction(rendered, file, tmp_path):
    file.write_text("id,decision,yaw,pitch,roll,comment\nimage00004#0,correct,10,20,30,my words\n")
    client = client_of(relabel(rendered.path, tmp_path / "corrected", corrections=file), file)
    decide(client, client.get("/key/find?id=image00004").json, "accept")
    decision = load_corrections(file).decisions["image00004#0"]
    assert (decision.kind, decision.values[:3], decision.comment) == ("correct", (10, 20, 30), "my words")


def test_two_editors_keep_each_other_s_decisions(nasty, file):
    first, second = client_of(nasty, file), client_of(nasty, file)
    for head, client in enumerate([first, second, first]):
        decide(client, head, "reject")
    assert kinds(file) == ["reject"] * 3


def test_a_head_known_by_its_box_is_usable_only_with_a_pose(file, tmp_path):
    def without_pose(columns):
        for name in ("cube", "rotation", "euler_deg"):
            columns[f"heads/{name}"][0] = np.nan
        columns["heads/ignore"][0] = True

    store = write_store(tmp_path / "store", replace(random_heads(2), extra={}), edit=without_pose)
    client = client_of(store, file)
    assert "no pose" in decide(client, 0, "edit", ignore=False).text
    decide(client, 0, "edit", ignore=False, **client.get("/key/heads/0").json["start"])
    head = relabel(store, tmp_path / "out", corrections=file).heads.at(0)
    assert not head.ignore
    np.testing.assert_allclose(head.box_xyxy, store.heads.box_xyxy[0], atol=0.05)


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("flag=any", lambda heads, rows: rows < 4),
        ("flag=none&pitch=:0", lambda heads, rows: (rows >= 4) & (heads.euler_deg[:, 1] <= 0)),
        ("yaw=20:-20", lambda heads, rows: np.abs(heads.euler_deg[:, 0]) >= 20),
        ("size=500:", lambda heads, rows: rows == 7),
        ("use=ignored", lambda heads, rows: rows == 9),
        ("decision=corrected&use=all", lambda heads, rows: np.isin(rows, (7, 9))),
    ],
)
def test_filters_go_by_what_was_decided(nasty, file, query, wanted):
    file.write_text("id,decision,edge,ignore\nimage00007,correct,600\nimage00009,correct,,yes\n")
    rows = np.arange(len(nasty))
    passes = wanted(nasty.heads, rows) & ((rows != 9) | ("use" in query))
    listed = client_of(nasty, file).get(f"/key/heads?sort=store&{query}").json["heads"]
    assert listed == rows[passes].tolist() != []


def test_a_large_store_is_served_before_it_is_ranked(nasty, file, monkeypatch):
    monkeypatch.setattr(editor, "RANKED_AT_ONCE", 10)
    client = client_of(nasty, file)
    assert client.get("/key/heads?sort=-worst").json["heads"] == list(range(20))[::-1]
    assert client.get("/key/heads/0").json["why"] == ["It has not been checked yet."]
    wait_for(client, lambda state: not state["checking"])
    assert client.get("/key/heads/0").json["flags"]


def test_heads_without_points_are_ranked_by_their_pictures(rendered, file, tmp_path, monkeypatch):
    monkeypatch.setattr("hpe_convert.jobs.validate.pictures.models_at_hand", models_at_hand)
    require_face_models()
    rows = np.argsort(np.abs(rendered.heads.euler_deg[:, 0]))[:3]
    heads = turned(replace(heads_of(rendered, rows), extra={}), [2], 70)
    store = write_store(tmp_path / "store", heads, images=[*map(rendered.image_bytes, rows)])
    client = app_of(store, file, pictures=None).test_client()
    wait_for(client, lambda state: not state["checking"])
    assert client.get("/key/heads").json["heads"][0] == 2
    assert "from what the picture shows" in client.get("/key/heads/2").json["why"][0]


def test_applying_never_replaces_a_store(rendered, file, tmp_path):
    store = relabel(rendered.path, tmp_path / "store", images=False)
    shutil.copytree(store.path, tmp_path / "store-reviewed")
    client = client_of(store, file)
    assert client.post("/key/apply", json={}).status_code == 400
    decide(client, 0, "reject")
    client.post("/key/apply", json={"path": str(tmp_path / "elsewhere")})
    applied = wait_for(client, lambda state: not state["applied"]["running"])["applied"]
    assert applied["path"] == str(tmp_path / "store-reviewed-2")
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.test"},
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_sites_are_refused_on_every_route(nasty, file, headers):
    app = app_of(nasty, file)
    for rule in app.url_map.iter_rules():
        path = rule.build({"head": 0, "row": 0, "filename": "main.js"}, append_unknown=False)[1]
        assert path.startswith("/key/")
        method = "POST" if "POST" in rule.methods else "GET"
        answer = app.test_client().open(path, method=method, json={}, headers=headers)
        assert answer.status_code == (400 if "Host" in headers else 403)


def test_other_files_and_bad_requests_are_refused(nasty, file):
    client = client_of(nasty, file)
    for path in ("/", "/wrong/store", "/key/manifest.json", "/key/static/../server.py", "/key/pictures/20"):
        assert client.get(path).status_code == 404
    for path in ("heads/20", "cards?heads=-1", "heads?yaw=a", "heads?sort=x", "pictures/0?window=1"):
        assert client.get(f"/key/{path}").status_code == 400
    assert client.post("/key/decide", data='{"action": "reject"}').status_code == 415
    for route in ("decide", "undo", "heads/0/neighbours"):
        for body in ([], {}, {"seen": {"x": ""}, "step": 3, "box": [0, 0, 1, 1]}):
            assert client.post(f"/key/{route}", json=body).status_code == 400
    for edit in ({"edge_px": -1}, {"edge_px": None}, {"angles": [1, 2]}, {"points": {"p68": [1, 2]}}):
        assert decide(client, 0, "edit", **edit).status_code == 400
    assert decide(client, 0, "burn").status_code == 400
    assert not file.exists()


def test_files_that_it_must_not_write(nasty, file):
    with pytest.raises(InputError, match="inside the store"):
        app_of(nasty, nasty.path / "fixes.csv")
    for text in ("id,nme\na,1\n", "id,decision,who\na,accept,me\n"):
        file.write_text(text)
        assert run_cli("review", nasty.path, "--corrections", file, "--no-browser").exit_code == 2
        assert file.read_text() == text
