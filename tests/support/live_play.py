"""An interactive actor in a thread, and a client of live play."""

import threading
import time
from contextlib import closing, contextmanager

import sqlalchemy as sa
from websockets.sync.client import connect

from freshrl.actor.interactive_service import InteractiveActorService
from freshrl.contracts.live_api import LABELING_MESSAGE, LiveEnd, LiveRequest, decode_frame
from freshrl.labeling.tables import answers
from freshrl.messaging.service import run_service
from freshrl.runtime.bootstrap import create_listener
from polling import wait_until


@contextmanager
def serve_interactive_actor(run, clock=time.monotonic):
    stop_event = threading.Event()
    service = InteractiveActorService(run.create_service_context(), create_listener("127.0.0.1", 0), run.rng, clock)
    thread = threading.Thread(target=run_service, args=(stop_event, service))
    with closing(service):
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()


class LiveClient:
    def __init__(self, link):
        self.connection = connect(f"{link.replace('http', 'ws', 1)}live", proxy=None, legacy=True)
        self.acknowledgments, self.end = [], None
        self.receive_frame()

    def receive_frame(self):
        """Returns False if the session ends first."""
        while isinstance(data := self.connection.recv(60), str):
            if isinstance(message := LABELING_MESSAGE.validate_json(data), LiveEnd):
                self.end = message
                self.connection.close()
                return False
            self.acknowledgments.append(message)
        self.header, self.payload = decode_frame(data)
        return True

    def request_frame(self, **fields):
        self.connection.send(LiveRequest(**fields).model_dump_json())
        return self.receive_frame()

    def play(self, *actions):
        """None lets the agent act."""
        for action in actions:
            assert self.request_frame(action=action), self.end

    def stop(self):
        assert not self.request_frame(kind="stop")


def connect_when_free(link):
    return wait_until(lambda: (client := LiveClient(link)).end is None and client)


def read_play_rows(run):
    with run.database.read() as connection:
        return connection.execute(sa.select(answers).order_by(answers.c.id)).all()


def read_demonstrated_actions(run):
    rows = [row for row in read_play_rows(run) if row.kind == "demonstration"]
    return [action for row in rows for action in run.read_clip(row.clip).actions[row.step : row.last_step + 1].tolist()]
