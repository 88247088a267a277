"""Servers on loopback that log their requests: S3, GCS, the Hugging Face Hub and the web."""

import logging
import os
import socket
import threading
import uuid
from contextlib import nullcontext
from dataclasses import dataclass

import boto3
import pytest
from moto.server import create_backend_app
from werkzeug.serving import make_server

from tests.extras.remote.gcs_server import GcsServer
from tests.extras.remote.hub_server import HubServer
from tests.extras.remote.web_server import WebServer


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """Fail a test whose client tries any other host, before it can connect."""
    look_up, connect, others = socket.getaddrinfo, socket.socket.connect, []

    def check(host):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            others.append(host)
            raise RuntimeError(f"{host} is not loopback")

    def guarded_look_up(host, *arguments, **keywords):
        check(host)
        return look_up(host, *arguments, **keywords)

    def guarded_connect(self, address):  # aiohttp does not look up a numeric address
        if self.family in (socket.AF_INET, socket.AF_INET6):
            check(address[0])
        return connect(self, address)

    monkeypatch.setattr(socket, "getaddrinfo", guarded_look_up)
    monkeypatch.setattr(socket.socket, "connect", guarded_connect)
    # A proxy on loopback could pass requests on to other hosts.
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    yield
    assert not others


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
    putting = threading.Lock()  # moto checks If-None-Match and then writes; S3 does both at once

    def application(environ, respond):
        requests.append((environ["REQUEST_METHOD"], environ["PATH_INFO"]))
        with putting if "HTTP_IF_NONE_MATCH" in environ else nullcontext():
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
        yield server


@pytest.fixture
def gcs(monkeypatch):
    """Holds gs://bucket."""
    monkeypatch.setenv("GCSFS_NO_TELEMETRY", "1")  # or gcsfs looks for Google's metadata server
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    # With a plain http:// endpoint, gcsfs does not look up the bucket's type by gRPC.
    with GcsServer() as server:
        yield server


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves `tmp_path` as hf://datasets/user/data."""
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import constants

    with HubServer(tmp_path) as server:
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield server
