import csv
import json
import signal
import threading
from collections import Counter

import pytest

from depone.testing import ScriptedServer, Stall
from tests.cli.commands import depone, start


@pytest.fixture
def command(tmp_path):
    (tmp_path / "team.yaml").write_text("agents:\n  writer:\n    instructions: Describe it.\n")
    (tmp_path / "rows.csv").write_text("name\n" + "".join(f"{n}\n" for n in range(10)))
    return ["run", tmp_path / "team.yaml", "{name}", "--input", tmp_path / "rows.csv", "--concurrency", 1]


def statuses(tmp_path):
    with (tmp_path / "rows.results.csv").open(newline="") as file:
        return [(row["name"], row["status"]) for row in csv.DictReader(file)]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_batch_stopped_half_way_goes_on_and_pays_for_no_finished_row_again(command, tmp_path, stop):
    asked, half_way = Counter(), threading.Event()

    def answer(request):
        asked[task := request.messages[0].content] += 1
        if task == "5" and not half_way.is_set():
            half_way.set()
            return Stall()
        return "Fine."

    with ScriptedServer(answer) as server:
        with start(*command, server=server) as process:
            assert half_way.wait(120)
            process.send_signal(stop)
            process.communicate()
        if stop == signal.SIGTERM:
            assert process.returncode == 4
            assert statuses(tmp_path)[4:7] == [("4", "completed"), ("5", "stopped"), ("6", "not_run")]
        done = depone(*command, "--json", server=server)
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["statuses"], summary["recalled"]) == (0, {"completed": 10}, 5)
    assert statuses(tmp_path) == [(str(n), "completed") for n in range(10)]
    assert asked == Counter([*map(str, range(10)), "5"])


def test_a_quiet_batch_of_a_team_with_tools_prints_nothing_to_stderr(command, tmp_path):
    (tmp_path / "team.yaml").write_text("agents:\n  writer:\n    instructions: Describe it.\n    tools: [calculator]\n")
    with ScriptedServer(lambda request: "Fine.") as server:
        done = depone(*command, "--quiet", server=server)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(("text", "message"), [("", "is empty"), ("names\na\n", 'no column "name"')])
def test_an_empty_file_or_a_missing_column_is_bad_usage(command, tmp_path, text, message):
    (tmp_path / "rows.csv").write_text(text)
    done = depone(*command)
    assert done.returncode == 2 and message in done.stderr
