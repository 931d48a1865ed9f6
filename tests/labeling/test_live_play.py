"""Live play through the real relay and a real interactive actor. An observation's entry 3 is its step."""

import socket
import subprocess
import threading
import time
from contextlib import ExitStack, suppress

import cv2
import numpy as np
import pytest
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from command_line import CLI_COMMAND
from freshrl.contracts.array_dict import VECTOR, stack_arrays
from freshrl.contracts.experience import StepSnapshot
from freshrl.contracts.messages import ChunkReady, InteractiveActorOffer
from freshrl.envs.preprocessing import build_states
from freshrl.inference.policy import Policy
from freshrl.labeling.labeler_rows import lock_labeler
from freshrl.labeling.labeler_status import apply_event
from freshrl.labeling.tables import labelers
from live_play import LiveClient, connect_when_free, read_demonstrated_actions, read_play_rows, serve_interactive_actor
from polling import wait_until


@pytest.fixture
def run(make_run):
    return make_run(labeling__feedback=["takeover"])


@pytest.fixture
def base_url(run):
    with run.serve_labeling() as url, serve_interactive_actor(run):
        yield url


def list_rows(run):
    return [(row.kind, row.verdict, row.step, row.last_step) for row in read_play_rows(run)]


def test_only_the_overridden_step_and_the_demonstration_are_stored(run, base_url):
    client = connect_when_free(run.create_link(base_url))
    client.play(*[None] * 4)
    overridden_action = client.header.agent_action
    client.play(None, 2, 0, 1, None, None)
    client.stop()
    assert list_rows(run) == [("takeover", "bad", 0, None), ("demonstration", "good", 1, 3)]
    assert len(run.store.list_keys("clips")) == 1
    clip = run.read_clip(read_play_rows(run)[0].clip)
    assert clip.actions.tolist() == [overridden_action, 2, 0, 1]
    assert clip.observations[VECTOR][:, 3].tolist() == [4, 5, 6, 7]
    assert clip.earlier_observations[VECTOR][:, 3].tolist() == [1, 2, 3] and len(clip.header.earlier_actions) == 4
    assert [label.kind for label in run.get_published_labels()] == ["takeover", "demonstration"]
    assert sum(saved.demonstrated_step_count for saved in client.acknowledgments) == 3


def test_a_demonstration_never_spans_two_episodes(run, base_url):
    client = connect_when_free(run.create_link(base_url, "script", "teacher"))
    client.request_frame(step_count=23)
    client.play(1, 1, 2)  # the episode ends before the third
    assert client.header.is_done
    client.request_frame(kind="reset")
    client.play(0)
    client.stop()
    assert list_rows(run)[1:] == [("demonstration", "good", 1, 2), ("demonstration", "good", 0, 0)]
    assert run.read_clip(read_play_rows(run)[-1].clip).header.earlier_actions == []


def test_played_steps_reach_the_learner_without_a_score_or_a_trial(run, base_url):
    client = connect_when_free(run.create_link(base_url))
    client.request_frame(step_count=20)
    client.request_frame(action=2, step_count=5)
    client.stop()
    keys = []
    wait_until(lambda: run.bus_client.drain(ChunkReady, lambda message: keys.append(message.key)))
    [chunk] = map(run.read_chunk, keys)
    assert chunk.is_transition.sum() == 25 and chunk.action[chunk.is_transition][20:].tolist() == [2] * 5
    assert (chunk.header.episodes, chunk.header.trust_trials) == ([], [])


def test_the_agent_is_the_newest_policy_and_only_a_teacher_gets_its_snapshots(run):
    run.learner.step()
    policy, spec = Policy.load(run.manifest, run.store, "last"), run.manifest.state_spec
    with run.serve_labeling() as base_url, serve_interactive_actor(run):
        teacher = connect_when_free(run.create_link(base_url, "script", "teacher"))
        for _ in range(8):
            teacher.request_frame(kind="reset")
            snapshot = StepSnapshot.from_bytes(teacher.payload)
            states = build_states(np.array([0]), stack_arrays([snapshot.raw_observation]), [0], spec)
            assert teacher.header.agent_action == policy.select_actions(states)[0] and "light" in snapshot.info
        teacher.stop()
        person = connect_when_free(run.create_link(base_url))
        person.stop()
    image = cv2.imdecode(np.frombuffer(person.payload, np.uint8), cv2.IMREAD_COLOR_RGB)
    assert (image == snapshot.picture).all()


def test_a_person_is_charged_the_time_that_passes_and_a_teacher_the_time_shown(run):
    now = [0]
    with run.serve_labeling() as base_url, serve_interactive_actor(run, lambda: now[0]):
        person = connect_when_free(run.create_link(base_url))
        for interval_seconds in 3, 45, 4:  # the second is a break
            now[0] += interval_seconds
            person.play(None)
        now[0] += 60
        assert not person.receive_frame() and person.end.reason == "idle"
        teacher = connect_when_free(run.create_link(base_url, "script", "teacher"))
        teacher.request_frame(step_count=15, speed=0.5)
        teacher.stop()
    assert [client.acknowledgments[-1].progress.person_seconds for client in (person, teacher)] == [7, 2]


def test_each_actor_serves_one_labeler_through_any_replica(run, base_url):
    with run.serve_labeling() as second_url:
        first = connect_when_free(run.create_link(base_url, "first"))
        second_link = run.create_link(second_url, "second")
        assert LiveClient(second_link).end.reason == "no_actor"
        with serve_interactive_actor(run):
            second = connect_when_free(second_link)
            first.play(1)
            second.play(2)
            first.stop()
            second.stop()
    assert read_demonstrated_actions(run) == [1, 2]


def test_a_new_connection_replaces_the_labelers_previous_one_and_continues_the_episode(run, base_url):
    link = run.create_link(base_url)
    previous = connect_when_free(link)
    previous.play(1, 2)
    current = LiveClient(link)
    assert current.header.step == 2
    assert not previous.receive_frame() and previous.end.reason == "replaced"
    current.stop()
    assert read_demonstrated_actions(run) == [1, 2]


@pytest.mark.parametrize(("action", "reason", "weight"), [("pause", "paused", 1), ("ban", "banned", 0)])
def test_moderation_ends_a_session_and_refuses_the_next(run, base_url, action, reason, weight):
    link = run.create_link(base_url, "guest")
    client = connect_when_free(link)
    client.play(1, None, None)
    assert client.acknowledgments
    run.moderation.apply_action(*run.moderation.find_labeler_ids("guest"), action)
    with suppress(ConnectionClosed, AssertionError):  # the relay may notice before it stores the next clip
        client.play(2, None)
    assert client.end or not client.receive_frame()
    assert client.end.reason == LiveClient(link).end.reason == reason
    assert read_demonstrated_actions(run) == [1]
    assert [label.weight for label in run.get_published_labels()] == [weight]


def test_a_crowd_participant_may_play_only_after_qualifying(run, base_url):
    link = run.create_link(base_url, "stranger")
    with run.database.write() as connection:
        connection.execute(labelers.update().filter_by(name="stranger").values(entrance="link-hash"))
    assert LiveClient(link).end.reason == "unqualified"
    with run.database.write() as connection:
        apply_event(connection, lock_labeler(connection, *run.moderation.find_labeler_ids("stranger")), "qualify")
    connect_when_free(link).play(1, None, None)
    assert read_demonstrated_actions(run) == [1]


def test_invalid_requests_end_the_session_with_their_cause(run, base_url):
    link = run.create_link(base_url)
    for request, cause in ('{"action": 3}', "an index in [0, 3)"), ('{"step_count": 65}', "step_count"), ("{", "JSON"):
        client = connect_when_free(link)
        client.connection.send(request)
        assert not client.receive_frame() and client.end.reason == "invalid" and cause in client.end.detail
    client = connect_when_free(link)
    client.connection.send(" " * 70_000)
    with pytest.raises(ConnectionClosed, match="1009"):
        client.receive_frame()
    assert LiveClient(f"{base_url}/label/unknown/").end.reason == "unauthorized"


def test_a_run_without_takeover_refuses_live_play(make_run):
    run = make_run()
    with run.serve_labeling() as base_url:
        assert "'takeover' in labeling.feedback" in LiveClient(run.create_link(base_url)).end.detail


def test_the_actor_and_the_labeling_service_authenticate_each_other(run):
    with serve_interactive_actor(run):
        offer = wait_until(lambda: run.bus_client.poll_broadcast(InteractiveActorOffer))
        with pytest.raises(InvalidStatus, match="401"):
            connect(f"{offer.url}/teacher", proxy=None, legacy=True)
    contacted = threading.Event()
    with serve(lambda _: contacted.set(), "127.0.0.1", 0) as other_server, run.serve_labeling() as base_url:
        threading.Thread(target=other_server.serve_forever).start()
        run.bus_client.broadcast(
            offer.model_copy(update={"url": f"ws://127.0.0.1:{other_server.socket.getsockname()[1]}"})
        )
        link = run.create_link(base_url)
        while not contacted.is_set():
            assert LiveClient(link).end.reason == "no_actor"
            time.sleep(0.1)


def test_a_dropped_connection_loses_no_played_step(run, base_url):
    client = connect_when_free(run.create_link(base_url))
    client.play(None, 2, 1)
    client.connection.socket.shutdown(socket.SHUT_RDWR)
    assert wait_until(lambda: read_demonstrated_actions(run)) == [2, 1]


@pytest.mark.parametrize("service", ["labeling", "interactive-actor"])
def test_a_killed_service_loses_nothing_acknowledged_and_repeats_nothing(run, service):
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        command = [*CLI_COMMAND, "serve", service, "--run", run.location.run_directory, f"--socket={listener.fileno()}"]
        process = stack.enter_context(subprocess.Popen(command, pass_fds=[listener.fileno()]))
        stack.callback(process.kill)
        if service == "labeling":
            stack.enter_context(serve_interactive_actor(run))
            base_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        else:
            base_url = stack.enter_context(run.serve_labeling())
        client = connect_when_free(run.create_link(base_url))
        client.play(None, 0, 1, None, 2)
        assert sum(saved.demonstrated_step_count for saved in client.acknowledgments) == 2
        process.kill()
        process.wait()
        if service == "labeling":
            base_url = stack.enter_context(run.serve_labeling())
        else:
            assert not client.receive_frame() and client.end.reason == "unavailable"
            stack.enter_context(serve_interactive_actor(run))
        client = connect_when_free(run.create_link(base_url))
        client.play(1)
        client.stop()
    assert read_demonstrated_actions(run) in ([0, 1, 1], [0, 1, 2, 1])  # action 2 was never acknowledged
    assert client.acknowledgments[-1].progress.labels == len(run.get_published_labels()) == len(read_play_rows(run))
