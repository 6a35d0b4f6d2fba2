"""Bedrock and Vertex, signed in through botocore and google-auth against a loopback server.

Credentials are always explicit, and conftest.py turns off both libraries' metadata look-ups.
"""

import base64
import hashlib
import hmac
import json
import struct
import zlib
from urllib.parse import quote

import pytest
from aiohttp import web

from depone import ConfigError
from depone.testing import ScriptedServer, call
from tests.models.wires import ADDER, chat, run, serving, streamed_and_not

pytest.importorskip("botocore")
pytest.importorskip("google.auth")

SECRET, TOKEN = "not-a-real-secret", "not-a-real-session-token"
USAGE = {"input_tokens": 7, "output_tokens": 2}
WHOLE = {"content": [{"type": "text", "text": "Done."}], "stop_reason": "end_turn", "usage": USAGE}
EVENTS = [
    {"type": "message_start", "message": {"usage": USAGE}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Done."}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
]


def is_signed(request, body):
    """Signature Version 4, worked out from what reached the server."""
    parts = dict(part.split("=") for part in request.headers["authorization"].split(" ", 1)[1].split(", "))
    scope, names = parts["Credential"].split("/", 1)[1], parts["SignedHeaders"]
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = "\n".join(["POST", quote(request.raw_path), "", headers, names, hashlib.sha256(body).hexdigest()])
    text = ["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, hashlib.sha256(canonical.encode()).hexdigest()]
    key = f"AWS4{SECRET}".encode()
    for step in [*scope.split("/"), "\n".join(text)]:
        key = hmac.digest(key, step.encode(), "sha256")
    return key.hex() == parts["Signature"] and "/eu-west-1/bedrock/" in scope


def frame(headers, payload):
    head = b"".join(struct.pack(f"!B{len(k)}sBH{len(v)}s", len(k), k, 7, len(v), v) for k, v in headers.items())
    data = struct.pack("!II", len(head) + len(payload) + 16, len(head))
    data += struct.pack("!I", zlib.crc32(data)) + head + payload
    return data + struct.pack("!I", zlib.crc32(data))


def event_frames(events):
    chunks = (json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}) for event in events)
    return b"".join(frame({b":message-type": b"event"}, chunk.encode()) for chunk in chunks)


async def bedrock(request):
    body = json.loads(data := await request.read())
    if not is_signed(request, data):
        return web.json_response(
            {"message": f"Bad signature over {request.headers['x-amz-security-token']}"}, status=403
        )
    assert body["anthropic_version"] == "bedrock-2023-05-31"
    for name in {"model", "stream", "cache_control"} & body.keys():
        return web.json_response({"message": f"{name}: Extra inputs are not permitted"}, status=400)
    if request.path.endswith("/invoke"):
        return web.json_response(WHOLE)
    return web.Response(body=event_frames(EVENTS), content_type="application/vnd.amazon.eventstream")


@pytest.fixture
def aws(monkeypatch):
    values = {"ACCESS_KEY_ID": "AKIDEXAMPLE", "SECRET_ACCESS_KEY": SECRET, "SESSION_TOKEN": TOKEN}
    for name, value in {**values, "REGION": "eu-west-1"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return lambda port: monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", f"http://127.0.0.1:{port}")


@streamed_and_not
@pytest.mark.parametrize("id", ["eu.anthropic.claude-haiku-4-5-20251001-v1:0", "arn:aws:bedrock:eu-west-1:1:profile/x"])
async def test_bedrock_requests_are_signed(id, streamed, aws):
    shown = []
    async with serving(bedrock) as port:
        aws(port)
        outcome = await run(ADDER, f"bedrock:{id}", streamed, shown=shown)
    assert (outcome.output, outcome.usage.tokens, shown) == ("Done.", 9, ["Done."] * streamed)
    assert bool(outcome.usage.cost) == ("claude" in id)


async def test_a_refused_signature_says_how_to_sign_in_and_hides_the_token(aws, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    async with serving(bedrock) as port:
        aws(port)
        outcome = await run(ADDER, "bedrock:claude")
    assert "aws sso login" in outcome.detail and TOKEN not in outcome.detail


async def test_an_exception_in_a_bedrock_stream_is_charged_and_retried(aws):
    failure = frame({b":message-type": b"exception", b":exception-type": b"modelStreamErrorException"}, b"{}")
    bodies = [event_frames(EVENTS), event_frames(EVENTS[:3]) + failure]

    async def handle(request):
        return web.Response(body=bodies.pop(), content_type="application/vnd.amazon.eventstream")

    async with serving(handle) as port:
        aws(port)
        outcome = await run(ADDER, "bedrock:claude", True)
    assert (outcome.output, outcome.usage.tokens) == ("Done.", 18)


@pytest.mark.parametrize(
    ("name", "variables", "words"),
    [
        ("bedrock:claude", {}, "set AWS_REGION"),
        ("bedrock:claude", {"AWS_REGION": "eu-west-1"}, "no AWS credentials"),
        ("bedrock:claude", {"AWS_PROFILE": "gone"}, "cannot read the AWS configuration"),
        ("bedrock:amazon.nova-pro", {"AWS_REGION": "eu-west-1"}, "only Claude"),
        ("vertex:claude", {}, "gcloud auth application-default login"),
        ("vertex:gemini", {"VERTEX_ACCESS_TOKEN": "t"}, "set GOOGLE_CLOUD_PROJECT"),
        ("vertex:gemini", {"GOOGLE_CLOUD_LOCATION": "a/b"}, "must be a location"),
    ],
)
async def test_what_is_missing_is_named_before_any_request(name, variables, words, monkeypatch):
    with ScriptedServer([]) as server, pytest.raises(ConfigError, match=words):
        for variable, value in {
            **variables,
            "ANTHROPIC_BEDROCK_BASE_URL": server.url,
            "VERTEX_BASE_URL": server.url,
        }.items():
            monkeypatch.setenv(variable, value)
        await run(ADDER, name)


@streamed_and_not
@pytest.mark.parametrize("name", ["bedrock:claude", "vertex:claude", "vertex:gemini", "azure:m", "ollama:m"])
async def test_the_scripted_server_stands_in_for_each_service(name, streamed, monkeypatch):
    with ScriptedServer([call("add", a=1, b=2), "3"]) as server:
        for variable, value in server.env.items():
            monkeypatch.setenv(variable, value)
        outcome = await run(ADDER, name, streamed)
    assert (outcome.output, outcome.usage.tokens) == ("3", server.usage.tokens)


def service_account(port):
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return {
        "type": "service_account",
        "project_id": "acme",
        "client_email": "depone@acme.invalid",
        "private_key": pem.decode(),
        "token_uri": f"http://127.0.0.1:{port}/token",
    }


@pytest.mark.parametrize(
    ("name", "path", "field"),
    [
        (
            "claude-haiku-4-5@20251001",
            "publishers/anthropic/models/claude-haiku-4-5@20251001:rawPredict",
            {"anthropic_version": "vertex-2023-10-16", "model": None},
        ),
        ("gemini-2.5-flash", "endpoints/openapi/chat/completions", {"model": "google/gemini-2.5-flash"}),
    ],
)
async def test_vertex_signs_in_with_application_default_credentials(name, path, field, tmp_path, monkeypatch):
    seen = []

    async def handle(request):
        seen.append(request.path)
        if request.path == "/token":
            return web.json_response({"access_token": "granted", "expires_in": 3600})
        body = await request.json()
        assert request.headers["authorization"] == "Bearer granted"
        assert {name: body.get(name) for name in field} == field
        return web.json_response(WHOLE if "claude" in name else chat({"content": "Done."}))

    async with serving(handle) as port:
        (tmp_path / "account.json").write_text(json.dumps(service_account(port)))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
        monkeypatch.setenv("VERTEX_BASE_URL", f"http://127.0.0.1:{port}")
        for variable in ("http_proxy", "https_proxy"):  # so that any other request would also arrive here
            monkeypatch.setenv(variable, f"http://127.0.0.1:{port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        outcome = await run(ADDER, f"vertex:{name}")
    assert outcome.output == "Done." and outcome.usage.cost
    assert seen == ["/token", f"/v1/projects/acme/locations/global/{path}"]
