from collections import defaultdict

import cv2
import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient

from freshrl.contracts import object_keys
from freshrl.labeling.api.app import create_app
from freshrl.labeling.api.rate_limiter import MAX_REQUESTS_PER_WINDOW, WINDOW_SECONDS
from labeling.manual_clock import ManualClock


@pytest.fixture
def server(make_run):
    run = make_run()
    run.labeler_repository.invite_labeler("scripted", "teacher")
    run.fill_queue()
    with run.serve_labeling() as base_url:

        def create_client(name, role="person"):
            token = run.labeler_repository.invite_labeler(name, role)
            return httpx.Client(base_url=base_url, headers={"Authorization": f"Bearer {token}"})

        yield run, base_url, create_client


def list_routes(run):
    return [(method, path) for path, methods in run.labeling.app.openapi()["paths"].items() for method in methods]


def test_only_the_health_check_needs_no_token(server):
    run, base_url, _ = server
    routes = [(method, path) for method, path in list_routes(run) if path != "/healthz"]
    assert len(routes) >= 20
    for method, path in [*routes, ("get", "/"), ("get", "/label/wrong/"), ("get", "/label/wrong/label.js")]:
        url = base_url + path.format_map(defaultdict(int, clip="0" * 32, kind="action", ending="csv"))
        for headers in {}, {"Authorization": "Bearer wrong"}:
            assert httpx.request(method, url, headers=headers, json={"verdict": "good"}).status_code == 401, path


def test_clip_requires_its_labeler_and_privileged_state_a_teacher(server):
    _, _, create_client = server
    person, teacher = create_client("person"), create_client("scripted", "teacher")
    person_clip, teacher_clip = (client.post("/api/tasks").json()["clip"] for client in (person, teacher))
    assert teacher.get(f"/api/clips/{teacher_clip}/sidecar").status_code == 200
    assert person.get(f"/api/clips/{person_clip}/sidecar").status_code == 403
    assert person.get(f"/api/clips/{teacher_clip}/pictures").status_code == 404
    assert person.post(f"/api/clips/{teacher_clip}/finish").status_code == 404


def test_sprite_sheet_is_lossless_rgb(server):
    run, _, create_client = server
    person = create_client("person")
    clip = person.post("/api/tasks").json()["clip"]
    png = np.frombuffer(person.get(f"/api/clips/{clip}/pictures").content, np.uint8)
    assert (cv2.imdecode(png, cv2.IMREAD_COLOR_RGB) == np.vstack(run.read_clip(clip).expand_rgb_frames())).all()


def test_lease_includes_details_on_request_unless_the_clip_is_lost(server):
    run, _, create_client = server
    person = create_client("person")
    task = person.post("/api/tasks?details=true").json()
    assert task["details"] == person.get(f"/api/clips/{task['clip']}/details").json()
    next_task = person.post("/api/tasks", params={"besides": task["clip"]}).json()
    assert next_task["details"] is None
    run.store.delete(object_keys.format_clip_key(next_task["clip"]))
    assert person.post("/api/tasks", params={"besides": task["clip"], "details": True}).json() == next_task


def test_invalid_answers_are_rejected_and_not_counted(server):
    run, _, create_client = server
    person = create_client("person")
    steps_path = f"/api/clips/{person.post('/api/tasks').json()['clip']}/steps"
    for path, verdict, expected_status in [
        ("0/action", "great", 422),
        ("0/mood", "good", 422),
        ("-1/action", "good", 422),
        ("999/action", "good", 404),
        ("0/action", "x" * 100_000, 413),
    ]:
        assert person.put(f"{steps_path}/{path}", json={"verdict": verdict}).status_code == expected_status, path
    assert run.labeler_repository.get_answer_counts().labels == 0


def test_labeler_tokens_cannot_access_owner_routes(server):
    run, base_url, create_client = server
    owner_routes = [(method, path) for method, path in list_routes(run) if "/owner/" in path]
    assert len(owner_routes) >= 9
    for client in create_client("person"), create_client("owner"), create_client("scripted", "teacher"):
        for method, path in owner_routes:
            url = path.format_map(defaultdict(int, ending="csv"))
            assert client.request(method, url, json={}).status_code == 403, path
    assert httpx.get(run.create_link(base_url).replace("/label/", "/owner/")).status_code == 403


def test_rate_limit_applies_per_client_and_window(make_run, monkeypatch):
    for kind in "person", "unauthenticated":
        monkeypatch.setitem(MAX_REQUESTS_PER_WINDOW, kind, 5)
    run, clock = make_run(), ManualClock()
    limited_token, other_token = (
        run.labeler_repository.invite_labeler(name, "person") for name in ("limited", "other")
    )
    with TestClient(create_app(run.context, clock)) as http_client:

        def request_session(token):
            return http_client.get("/api/session", headers={"Authorization": f"Bearer {token}"}).status_code

        assert [request_session(limited_token) for _ in range(6)] == [200] * 5 + [429]
        assert request_session(other_token) == 200
        assert [request_session("wrong") for _ in range(6)] == [401] * 5 + [429]
        assert request_session(other_token) == 200
        clock.advance(WINDOW_SECONDS)
        assert (request_session(limited_token), request_session("wrong")) == (200, 401)


def test_page_serves_only_static_files(server):
    run, base_url, _ = server
    link = run.create_link(base_url)
    assert httpx.get(link).headers["Referrer-Policy"] == "no-referrer"
    assert httpx.get(f"{link}..%2Fapi.py").status_code == 404
