"""TLS to Temporal, through a loopback front that insists on a client certificate."""

import asyncio
import contextlib
import ssl
import subprocess

import pytest

from depone.core.errors import ConfigError
from depone.distributed import Fleet
from tests.distributed.cases import cases
from tests.servers import on_servers

pytestmark = on_servers


@pytest.fixture
async def front(temporal_server, tmp_path):
    """Its address, and the one certificate and key that both ends use."""
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key]
    about = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(["openssl", "req", "-x509", *new_key, *about, "-out", certificate], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(["h2"])

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            while data := await reader.read(65_536):
                writer.write(data)

    async def carry(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", temporal_server.port)
        await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client))

    with contextlib.closing(await asyncio.start_server(carry, "127.0.0.1", 0, ssl=context)) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", str(certificate), str(key)


async def test_tls_and_a_key_come_from_the_environment_and_stay_out_of_the_store(
    front, workers, postgres_server, monkeypatch
):
    address, certificate, key = front
    with pytest.raises(ConfigError, match="TEMPORAL_"):
        await Fleet(address).submit(cases, "handoff")
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", certificate)
    monkeypatch.setenv("TEMPORAL_TLS_CLIENT_CERT_PATH", certificate)
    monkeypatch.setenv("TEMPORAL_TLS_CLIENT_KEY_PATH", key)
    monkeypatch.setenv("TEMPORAL_API_KEY", "hunter2")
    assert (await Fleet(address).run(cases, "handoff")).status == "completed"
    assert "hunter2" not in postgres_server.sql("SELECT setup FROM runs", workers.store)
