"""A local stand-in for one Prolific study, which follows the submission statuses of Prolific's API reference.

A browser starts at `/start`, and is identified by a cookie from then on, as a participant who is logged in.
"""

import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from secrets import token_hex
from urllib.parse import parse_qsl, urlsplit

PLACE_HOLDING_STATUSES = "ACTIVE", "AWAITING REVIEW", "APPROVED"
"""A returned or timed-out submission's place goes to the next participant."""


@dataclass
class StandInSubmission:
    session_id: str
    started_at: float
    status: str = "ACTIVE"
    code: str | None = None


class ProlificStudy:
    def __init__(self, places, actions_by_code, max_seconds):
        """An action is MANUALLY_REVIEW or REQUEST_RETURN. Every participant obeys a request to return."""
        self.places, self.actions_by_code, self.max_seconds = places, actions_by_code, max_seconds
        self.study_id, self.submissions = token_hex(12), {}
        self.base_url = self.external_study_url = None

    def count_free_places(self):
        for submission in self.submissions.values():
            if submission.status == "ACTIVE" and time.time() > submission.started_at + self.max_seconds:
                submission.status = "TIMED-OUT"
        return self.places - sum(row.status in PLACE_HOLDING_STATUSES for row in self.submissions.values())

    def start_submission(self, participant_id):
        """Return the study's URL, with its placeholders substituted."""
        assert self.count_free_places() > 0 and participant_id not in self.submissions
        submission = self.submissions[participant_id] = StandInSubmission(token_hex(12), time.time())
        values = {"PROLIFIC_PID": participant_id, "STUDY_ID": self.study_id, "SESSION_ID": submission.session_id}
        url = self.external_study_url
        for name, value in values.items():
            url = url.replace("{{%" + name + "%}}", value)
        return url

    def submit_code(self, participant_id, code):
        submission = self.submissions[participant_id]
        assert submission.status == "ACTIVE"
        submission.code = code
        submission.status = "RETURNED" if self.actions_by_code[code] == "REQUEST_RETURN" else "AWAITING REVIEW"

    def return_submission(self, participant_id):
        """The study's own server is not notified."""
        self.submissions[participant_id].status = "RETURNED"

    def approve_in_bulk(self, pasted_text):
        for participant_id in pasted_text.split():
            assert self.submissions[participant_id].status == "AWAITING REVIEW"
            self.submissions[participant_id].status = "APPROVED"

    @contextmanager
    def serve_http(self):
        study = self

        class RequestHandler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                query = dict(parse_qsl(url.query))
                self.send_response(302 if url.path == "/start" else 200)
                if url.path == "/start":
                    self.send_header("Location", study.start_submission(query["participant"]))
                    self.send_header("Set-Cookie", f"participant={query['participant']}")
                elif url.path == "/submissions/complete":
                    study.submit_code(SimpleCookie(self.headers["Cookie"])["participant"].value, query["cc"])
                self.send_header("Content-Type", "text/plain")
                self.end_headers()

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler) as server:
            self.base_url = f"http://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.05,)).start()
            try:
                yield self
            finally:
                server.shutdown()
