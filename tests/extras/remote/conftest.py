"""An S3 server and a web server, both on loopback, that log their requests."""

import logging
import threading
import uuid
from dataclasses import dataclass

import boto3
import pytest
from moto.server import create_backend_app
from werkzeug.serving import make_server

from tests.extras.remote.web_server import WebServer


@dataclass
class Bucket:
    url: str
    options: dict
    client: object
    requests: list
    cuts: list  # for each coming download, how many bytes to send before hanging up

    def keys(self):
        found = self.client.list_objects_v2(Bucket=self.url.removeprefix("s3://"))
        return [entry["Key"] for entry in found.get("Contents", [])]


@pytest.fixture(scope="session")
def s3_server():
    """Its address, the (method, path) of each request, and the cuts to make."""
    moto, requests, cuts = create_backend_app("s3"), [], []

    def application(environ, respond):
        requests.append((environ["REQUEST_METHOD"], environ["PATH_INFO"]))
        body = moto(environ, respond)
        return [b"".join(body)[: cuts.pop(0)]] if cuts and "HTTP_RANGE" in environ else body

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.port}", requests, cuts
    server.shutdown()


@pytest.fixture
def s3(s3_server, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    address, requests, cuts = s3_server
    cuts.clear()
    client = boto3.client(
        "s3",
        endpoint_url=address,
        aws_access_key_id="dummy",
        aws_secret_access_key="dummy",
        region_name="us-east-1",
    )
    client.create_bucket(Bucket=(name := uuid.uuid4().hex))
    options = {"endpoint_url": address, "key": "dummy", "secret": "dummy"}
    return Bucket(f"s3://{name}", options, client, requests, cuts)


@pytest.fixture
def web(tmp_path, monkeypatch):
    """Serves `tmp_path`."""
    monkeypatch.setattr("tfrio._storage.web._PAUSES", (0, 0, 0))
    with WebServer(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
