"""The example service, as its own process, driven over HTTP. Its model is a script behind a real socket."""

import asyncio
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import pytest
from PIL import Image

from depone import Attachment, Memory, runs
from depone.testing import ScriptedServer, call

EXAMPLE = Path(__file__).parents[1] / "examples" / "support_service" / "app.py"
STEPS = {
    "I am Ada": call("remember", topic="name", fact="Ada"),
    "Who am I?": call("recall"),
    "The bulb": call("refund", order="B2", dollars=4),
    "The lamp": call("refund", order="A1", dollars=250),
}


class Service:
    def __init__(self, folder, listener):
        self.folder, self._listener, self.process = folder, listener, None
        self.model = ScriptedServer(self._reply)
        self.may_answer = threading.Event()
        shutil.copy(EXAMPLE, folder)

    async def _reply(self, request):
        last = request.messages[-1]
        while last.content == "Take your time." and not self.may_answer.is_set():
            await asyncio.sleep(0.01)
        steps = (step for words, step in STEPS.items() if last.role == "user" and last.content.startswith(words))
        return next(steps, f"Here is what I have: {last.content}")

    def start(self):
        """Every process serves the same socket, so a request simply waits until one is ready."""
        fd, env = self._listener.fileno(), {**os.environ, **self.model.env, "DEPONE_MODEL": "chat:scripted"}
        command = [sys.executable, "-B", "-m", "uvicorn", "app:app", "--fd", str(fd), "--log-level", "warning"]
        self.process = subprocess.Popen(command, cwd=self.folder, env=env, pass_fds=[fd])

    def stop(self, number):
        self.process.send_signal(number)
        self.process.wait()

    @property
    def refunds(self):
        return (self.folder / "refunds.log").read_text().splitlines()


@pytest.fixture
def running(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        service, url = Service(tmp_path, listener), f"http://127.0.0.1:{listener.getsockname()[1]}"
        with service.model, httpx.Client(base_url=url, timeout=90, trust_env=False) as http:
            service.start()
            try:
                yield service, http
            finally:
                service.may_answer.set()
                service.stop(signal.SIGKILL)


def updates(lines):
    return (json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: "))


def read(response):
    """Return the run's id, the pieces of its text, and its status."""
    *pieces, last = updates(response.raise_for_status().text.splitlines())
    return pieces[0]["run_id"], [piece["text"] for piece in pieces if piece["text"]], last["status"]


def test_a_refund_is_approved_after_a_kill_and_a_prompt_edit(running, store):
    service, http = running

    def say(chat, text, **upload):
        return read(http.post(f"/customers/ada/chats/{chat}", data={"text": text}, files=upload))

    _, pieces, status = say(1, "I am Ada.")
    assert len(pieces) > 1 and status == "completed"
    assert say(1, "The bulb has blown.")[2] == "completed"

    Image.new("RGB", (40, 30), "red").save(picture := io.BytesIO(), "PNG")
    run_id, _, status = say(1, "The lamp is cracked.", screenshot=picture.getvalue())
    assert (status, service.refunds) == ("waiting", ["ada 'B2' 4.00"])
    assert http.post("/customers/ada/chats/1", data={"text": "Hi"}, files={"screenshot": b"text"}).status_code == 400

    service.stop(signal.SIGKILL)
    (service.folder / "app.py").write_text(EXAMPLE.read_text(encoding="utf-8").replace("Be brief.", "Be warm."))
    service.start()
    asked_before = len(service.model.requests)

    (waiting,) = http.get("/staff/inbox").json()
    (request,) = waiting["pending"]
    assert (waiting["tags"], request["arguments"]) == ({"customer": "ada"}, {"order": "A1", "dollars": 250})
    approve = f"/staff/runs/{run_id}/{request['id']}/approve?by=Ana"
    assert http.post(approve, json={"dollars": -1}).status_code == 400
    assert http.post(approve, json={"dollars": 200}).json()["status"] == "completed"
    assert http.post(approve).status_code == 409
    assert service.refunds == ["ada 'B2' 4.00", "ada 'A1' 200.00"]

    # The parked turn took one more model call, with its screenshot and under the prompt that it began with.
    (resumed,) = service.model.requests[asked_before:]
    assert "Be brief." in resumed.system and Attachment(picture.getvalue()).base64 in json.dumps(
        service.model.bodies[-1]
    )
    assert "".join(read(http.get(f"/customers/ada/runs/{run_id}"))[1]).endswith("Refunded $200.00.")
    assert http.get(f"/customers/bob/runs/{run_id}").status_code == 404
    unknown = http.get("/customers/ada/runs/unknown")
    assert unknown.is_client_error and "depone.db" not in unknown.text
    assert http.post("/customers/ada/chats/1", data={"text": " "}).is_client_error

    assert '"name": "Ada"' in "".join(say(2, "Who am I?")[1])
    assert "Be warm." in service.model.requests[-1].system

    def holds_screenshot():
        start = Attachment(picture.getvalue()).base64[:40].encode()
        return any(start in file.read_bytes() for file in Path(store).parent.glob("depone.db*"))

    assert holds_screenshot()
    http.delete("/customers/ada").raise_for_status()
    assert not holds_screenshot()
    assert (runs.sync.list(), Memory("ada").sync.all()) == ([], {})


def test_a_reply_survives_a_hang_up_a_kill_and_a_deploy(running):
    service, http = running

    def wait_for_model_calls(count):
        while len(service.model.requests) < count:
            assert http.get("/staff/inbox").json() == []

    with http.stream("POST", "/customers/ada/chats/1", data={"text": "Take your time."}) as response:
        run_id = next(updates(response.iter_lines()))["run_id"]
    for calls, number in enumerate((signal.SIGKILL, signal.SIGTERM), 1):
        wait_for_model_calls(calls)
        service.stop(number)
        assert runs.sync.get(run_id).status == "interrupted"
        service.start()
    wait_for_model_calls(3)
    service.may_answer.set()
    _, pieces, status = read(http.get(f"/customers/ada/runs/{run_id}"))
    assert ("".join(pieces), status) == ("Here is what I have: Take your time.", "completed")
