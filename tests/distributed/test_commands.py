"""`depone worker` and `depone run --temporal`."""

import asyncio
import csv
import shutil
from pathlib import Path

import pytest

from depone import runs
from depone.distributed import Fleet
from depone.runtime.definitions import loading
from tests.distributed import cases
from tests.distributed.workers import acts_in, until
from tests.servers import free_port, on_servers

pytestmark = on_servers


async def test_a_parked_approval_holds_no_slot_and_survives_a_restart_of_every_worker(workers, model, tmp_path):
    task = f"actors {tmp_path}/acts pay pay act"
    code, parked = await workers.json("run", workers.team, task, "--temporal", workers.address)
    assert (code, parked["reason"], len(parked["pending"]), len(acts_in(tmp_path / "acts"))) == (5, "approval", 2, 1)
    await workers.keep(0)
    await workers.keep(2)
    first, second = (item["id"] for item in parked["pending"])
    assert (await runs.reject(parked["run_id"], "No.", pending=first)).reason == "approval"
    code, done = await workers.json("approve", parked["run_id"], "--pending", second)
    assert (code, done["output"], done["usage"]["calls"]) == (0, ["done 0", "done 1", "done 2"], 6)
    assert int(acts_in(tmp_path / "acts")[1][1]) in [worker.pid for worker in workers.alive]
    assert (await workers.cli("show", parked["run_id"])).stdout.count("actor") >= 3


async def test_a_batch_is_submitted_detached_and_collected_later(workers, model, tmp_path):
    (tmp_path / "rows.csv").write_text("word\none\ntwo\nthree\n")
    command = [
        "run",
        workers.team,
        "blackboard {word}",
        "--input",
        tmp_path / "rows.csv",
        "--temporal",
        workers.address,
    ]
    code, detached = await workers.json(*command, "--detach")
    assert (code, detached["submitted"]) == (0, 3)
    await until(lambda: len(model.asked) == 6)
    code, batch = await workers.json(*command)
    assert (code, batch["batch"], len(model.asked)) == (0, detached["batch"], 6)
    with (tmp_path / "rows.results.csv").open(encoding="utf-8-sig") as results:
        assert [row["status"] for row in csv.DictReader(results)] == ["completed"] * 3


async def test_workers_with_other_code_refuse_the_run_and_say_why(workers, model, tmp_path):
    changed = tmp_path / "cases.py"
    shutil.copy(cases.__file__, changed)
    changed.write_text(changed.read_text().replace("Be the echo.", "Be the echo. Be brief."))
    notices = []
    team = loading.load(f"{changed}:cases")
    run = Fleet(workers.address).run(team, "fan_out", run_id="other-code", on_event=notices.append)
    running = asyncio.create_task(run)
    notice = await until(lambda: [event.text for event in notices if "refuses" in event.text])
    assert "What differs: cases.py" in notice[0] and not model.asked
    assert any(notice[0] in worker.said for worker in workers.alive)
    await runs.cancel("other-code")
    assert (await running).reason == "cancelled"
    assert (await runs.resume("other-code", team=cases.cases)).status == "completed"


async def test_a_detached_run_prints_its_id(workers):
    done = await workers.cli("run", workers.team, "handoff", "--temporal", workers.address, "--detach")
    assert done.returncode == 0 and (await runs.resume(done.stdout.strip())).status == "completed"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [([], "--temporal ADDRESS"), (["--temporal", "127.0.0.1:{closed}"], "cannot be reached")],
    ids=["no source of work", "no server"],
)
async def test_a_worker_that_cannot_work_says_why(workers, arguments, advice):
    done = await workers.cli("worker", workers.team, *(word.format(closed=free_port()) for word in arguments))
    assert done.returncode == 2 and advice in done.stderr


async def test_a_parked_run_finishes_on_workers_with_reworded_code_and_waits_out_ones_that_would_diverge(
    workers, model, tmp_path
):
    def deploy(name, old, new):
        (file := tmp_path / name / "cases.py").parent.mkdir()
        file.write_text(Path(cases.__file__).read_text().replace(old, new))
        return workers.start(team=f"{file}:cases")

    acts = tmp_path / "acts"
    parked = await Fleet(workers.address).run(cases.cases, f"actors {acts} pay")
    await workers.keep(0)
    wrong = deploy("wrong", 'Agent("actor"', 'Agent("renamed"')
    approving = asyncio.create_task(workers.cli("approve", parked.run_id))
    await until(lambda: "would diverge under its code" in wrong.said)
    await workers.stop(wrong)

    reworded = deploy("reworded", "Be the actor.", "Be the actor. Be brief.")
    done = await approving
    await workers.stop(reworded)

    assert (done.returncode, acts_in(acts)) == (0, [("0", str(reworded.pid))]), done.stderr
