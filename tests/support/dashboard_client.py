"""A client that uses the page's protocol, and a server that may contact no other host."""

import json
import sys
from contextlib import contextmanager
from uuid import uuid4

import httpx

from scripts.support.processes import start_server

AUDITED_APP = """
import os, runpy, sys
log = open(os.environ["HOST_LOG"], "w", buffering=1)
def log_host(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect", "socket.bind"):
        print(arguments[0] if event == "socket.getaddrinfo" else arguments[1][0], file=log)
sys.addaudithook(log_host)
runpy.run_path("app.py", run_name="__main__")
"""


@contextmanager
def start_audited_server(bundle_directory, log_path):
    """On exit, assert that the server resolved, bound and connected to the loopback address only."""
    program = (sys.executable, "-c", AUDITED_APP)
    with start_server("--bundle", bundle_directory, env={"HOST_LOG": log_path}, program=program) as server:
        yield server
    hosts = set(log_path.read_text().split())
    assert hosts == {"127.0.0.1"}, hosts


class DashboardClient:
    def __init__(self, url):
        self.http = httpx.Client(base_url=f"{url}gradio_api/", timeout=300)

    def upload_file(self, content):
        return self.http.post("upload", files={"files": content}).json()[0]

    @contextmanager
    def stream_messages(self, **request):
        """The queue's messages for a steering request. Exiting early is equivalent to closing the tab."""
        session = {"session_hash": uuid4().hex}
        body = {"data": [], "fn_index": 0, "event_data": request, **session}
        self.http.post("queue/join", json=body).raise_for_status()
        with self.http.stream("GET", "queue/data", params=session) as stream:
            yield (json.loads(line.removeprefix("data:")) for line in stream.iter_lines() if line)

    def send_request(self, **request):
        """The final response to a steering request."""
        with self.stream_messages(**request) as messages:
            return json.loads(wait_for_message(messages, "process_completed")["output"]["data"][0])


def wait_for_message(messages, message_type):
    return next(message for message in messages if message["msg"] == message_type)
