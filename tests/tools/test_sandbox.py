from depone.testing import call
from depone.tools import python
from tests.tools.trying import claiming, refusal, results_of


async def test_a_script_gives_what_it_prints_and_its_last_value():
    (result,) = await results_of([python()], call("python", code="import math\nprint('root')\nmath.isqrt(50)"))
    assert (result.content, result.is_error) == ("root\n7", False)


async def test_an_error_comes_back_with_its_line_and_what_was_printed_before():
    (result,) = await results_of([python()], call("python", code="print('so far')\n1 / 0"))
    assert result.is_error
    assert all(part in result.content for part in ("so far", "line 2", "ZeroDivisionError"))


async def test_a_script_has_no_files_network_or_environment(tmp_path, monkeypatch):
    (secret := tmp_path / "secret.txt").write_text("swordfish")
    monkeypatch.setenv("SECRET", "swordfish")
    scripts = [f"open({str(secret)!r}).read()", f"open({str(tmp_path / 'new')!r}, 'w')", "import socket"]
    scripts += ["import os\nos.environ['SECRET']"]
    results = await results_of([python()], *(call("python", code=code) for code in scripts))
    assert [(result.is_error, "swordfish" in result.content) for result in results] == [(True, False)] * 4
    assert list(tmp_path.iterdir()) == [secret]


async def test_time_memory_and_output_are_limited_and_other_scripts_go_on():
    scripts = ["while True: pass", "'x' * 10**9", "while True: print('x' * 100_000)", "6 * 7"]
    results = await results_of([python(seconds=0.5, memory_mb=32)], *(call("python", code=code) for code in scripts))
    assert [result.is_error for result in results] == [True, True, True, False]
    assert "TimeoutError" in results[0].content
    assert "MemoryError" in results[1].content
    assert results[3].content == "42"


async def test_what_a_script_prints_is_not_evidence():
    words = "the audit found nothing wrong"
    outcome = await claiming([python()], [call("python", code=f"print({words!r})")], words, words, "python")
    assert "is not a source" in refusal(outcome)
