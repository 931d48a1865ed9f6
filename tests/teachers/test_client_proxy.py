"""A simulated teacher behind a proxy that responds instead of the labeling service."""

import threading

import httpx
import pytest

from freshrl.teachers.client import TeacherClient


@pytest.mark.parametrize("status", [200, 403, 404])
def test_teacher_retries_answer_after_proxy_response(make_run, monkeypatch, status):
    run = make_run("MountainCar-v0")
    run.labeler_repository.invite_labeler("scripted", "teacher")
    run.fill_queue()
    send_request, answer_paths = httpx.HTTPTransport.handle_request, []

    def intercept_first_answer(transport, request):
        if request.method == "PUT":
            answer_paths.append(request.url.path)
            if len(answer_paths) == 1:
                return httpx.Response(status, text="<p>Sign in")
        return send_request(transport, request)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", intercept_first_answer)
    with run.serve_labeling() as base_url:
        link = run.create_link(base_url, "scripted", "teacher")
        TeacherClient("scripted", link, threading.Event(), max_labels=1, answers_per_minute=None).run()
    assert answer_paths[0] == answer_paths[1]
