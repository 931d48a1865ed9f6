"""Loopback stand-ins for AWS's credential services, and for an S3 endpoint that fails some requests."""

import json
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, cycle
from urllib.parse import parse_qs, urlsplit


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def dispatch_request(self):
        self.server.respond(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))

    do_GET = do_PUT = do_POST = do_DELETE = dispatch_request

    def send_headers(self, status, content_length, headers=()):
        self.send_response_only(status)
        for name, value in (dict(headers) | {"Content-Length": content_length}).items():
            self.send_header(name, value)
        self.end_headers()

    def send_body(self, status, body, headers=()):
        self.send_headers(status, len(body), headers)
        self.wfile.write(body)


class _LoopbackServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class CredentialServer(_LoopbackServer):
    """Serves STS's AssumeRoleWithWebIdentity, the container credential endpoint (/container) and EC2's IMDSv2."""

    IDENTITY_TOKEN = "identity-token"

    def __init__(self, issue_credentials):
        self.issue_credentials = issue_credentials
        self.lifetime = timedelta(hours=1)
        self.request_count = 0
        super().__init__()

    def respond(self, request, _):
        self.request_count += 1
        url = urlsplit(request.path)
        query = {name: value for name, [value] in parse_qs(url.query).items()}
        has_metadata_token = request.headers["X-aws-ec2-metadata-token"] == "metadata-token"
        match request.command, url.path:
            case "POST", "/" if query["WebIdentityToken"] == self.IDENTITY_TOKEN and "RoleArn" in query:
                body = self._format_sts_response()
            case "GET", "/container" if request.headers["Authorization"] == self.IDENTITY_TOKEN:
                body = json.dumps(self._create_fields("Token"))
            case "PUT", "/latest/api/token":
                body = "metadata-token"
            case "GET", "/latest/meta-data/iam/security-credentials/" if has_metadata_token:
                body = "role"
            case "GET", "/latest/meta-data/iam/security-credentials/role" if has_metadata_token:
                body = json.dumps(self._create_fields("Token"))
            case _:
                body = ""
        request.send_body(200 if body else 403, body.encode())

    def _create_fields(self, token_name):
        credentials = self.issue_credentials()
        return {
            "AccessKeyId": credentials.access_key,
            "SecretAccessKey": credentials.secret_key,
            token_name: credentials.session_token,
            "Expiration": f"{datetime.now(UTC) + self.lifetime:%Y-%m-%dT%H:%M:%SZ}",
        }

    def _format_sts_response(self):
        fields = "".join(f"<{name}>{value}</{name}>" for name, value in self._create_fields("SessionToken").items())
        return (
            '<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">'
            f"<AssumeRoleWithWebIdentityResult><Credentials>{fields}</Credentials></AssumeRoleWithWebIdentityResult>"
            "</AssumeRoleWithWebIdentityResponse>"
        )


class FailingHttpProxy(_LoopbackServer):
    """Fails one request in `failure_interval`, starting with the first, in each way of `failures` in turn."""

    def __init__(self, upstream_port, failure_interval, failures=(503, "truncated", 500, "disconnected")):
        self._upstream_port = upstream_port
        self._failure_interval = failure_interval
        self._failures = cycle(failures)
        self._request_indexes = count()
        self.client_addresses = set()
        self.authorization_headers = []
        super().__init__()

    def respond(self, request, request_body):
        self.client_addresses.add(request.client_address)
        self.authorization_headers.append(request.headers["Authorization"])
        failure = None if next(self._request_indexes) % self._failure_interval else next(self._failures)
        if isinstance(failure, int):
            error = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"
            request.send_body(failure, error, {"Content-Type": "application/xml"})
            return
        with closing(HTTPConnection("127.0.0.1", self._upstream_port)) as upstream:
            upstream.request(request.command, request.path, request_body, dict(request.headers))
            response = upstream.getresponse()
            body = response.read()
        headers = {name: value for name, value in response.getheaders() if name != "Transfer-Encoding"}
        if failure != "disconnected":  # the server has carried out the request in any case
            request.send_headers(response.status, len(body), headers)
            request.wfile.write(body[: len(body) // 2] if failure else body)
        request.close_connection = bool(failure)
