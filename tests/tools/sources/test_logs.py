import pytest

from depone import Agent, Claim, ToolError
from depone.testing import ScriptedModel, call, claim
from depone.tools import files

USERS = ["ann", "bob", "cy", "di", "ed", "flo"]
LOG = "\n".join(
    [
        *(f"2025-03-01 14:00:0{n} INFO login by user {user} took {n}ms" for n, user in enumerate(USERS)),
        "2025-03-01 14:04:00 INFO payment 7 was accepted",
        "2025-03-01 14:04:01 INFO payment 8 was declined",
        "2025-03-01 14:05:00 WARN pool size set to 5, no error so far",
        *(f"2025-03-01 14:0{n}:30 ERROR timeout on request ab{n}f-9c after {n}00 ms" for n in (5, 6, 7)),
        "    at Pool.acquire(pool.js:12:30)",
        "2025-03-01 14:09:00 INFO recovered",
    ]
)


def lines(result):
    return sorted(found.line for found in result.evidence if found.line)


async def test_similar_lines_are_one_group_with_its_count_and_real_first_and_last(write, opened):
    result = (await opened(write({"app.log": LOG}))).read_log()
    assert result.text.startswith("14 of 14 lines, in 7 groups of similar lines.\n\n3 error lines, first and last:")
    assert "6 info lines" in result.text
    assert lines(result) == [1, 6, 7, 8, 9, 10, 12, 13, 14]
    assert all(found.text == LOG.split("\n")[found.line - 1] for found in result.evidence if found.line)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"level": "error"}, [10, 12, 13]),
        ({"level": "warning", "until": "14:05"}, [9, 10]),
        ({"since": "2025-03-01T14:07:30"}, [12, 13, 14]),
        ({"since": "2:09 PM", "until": "2025-03-01"}, [14]),
        ({"since": "23:00", "until": "14:00:00"}, [1]),
        ({"since": "2025-03-02"}, []),
        ({"pattern": "payment"}, [7, 8]),
    ],
)
async def test_filters_keep_a_stack_trace_with_its_entry(write, opened, filters, expected):
    assert lines((await opened(write({"app.log": LOG}))).read_log(**filters)) == expected


@pytest.mark.parametrize(
    ("form", "good", "bad"),
    [
        ("2025-03-01T14:{m}:00.123Z [{level}] thing", "info", "error"),
        ("2025/03/01 15:{m}:00 +01:00 {level} thing", "INFO", "FATAL"),
        ("Mar  1 14:{m}:00 host app[12]: {level}: thing", "notice", "error"),
        ('10.0.0.1 - - [01/Mar/2025:09:{m}:00 -0500] "GET /error/ HTTP/1.1" {level} 12', 200, 503),
        ('{{"msg": "ERROR at 09:00:00", "level": "{level}", "time": "2025-03-01T14:{m}:00Z"}}', "info", "error"),
        ('{{"level":{level},"time":17408{epoch}000}}', 30, 50),
        ('ts=2025-03-01T14:{m}:00Z level={level} msg="an error: none"', "info", "error"),
        ("\x1b[2m14:{m}:00\x1b[0m \x1b[31m{level}\x1b[0m thing", "INFO", "ERROR"),
    ],
)
async def test_the_usual_forms_of_time_and_level_are_read(write, opened, form, good, bad):
    entries = [(10, bad), (20, good), (30, bad)]
    text = "\n".join(form.format(m=m, level=level, epoch=37_600 + 60 * m) for m, level in entries)
    tools = await opened(write({"app.log": text}))
    assert lines(tools.read_log(since="2025-03-01T14:15Z", level="error")) == [3]


async def test_lines_that_a_filter_cannot_judge_are_counted_and_a_bad_time_is_refused(write, opened):
    tools = await opened(write({"app.log": "started\nstopped"}))
    assert "2 lines with no time" in tools.read_log(since="14:00").text
    with pytest.raises(ToolError, match="is not a time"):
        tools.read_log(since="yesterday")


async def test_the_tool_is_offered_only_where_there_are_logs(write, opened):
    assert not hasattr(await opened(write({"changelog.md": "words", "catalog": "words"})), "read_log")


async def test_a_claim_may_state_a_count_that_the_tool_made(write):
    answer = claim("There were 3 timeouts.", "app.log", "ERROR timeout on request")
    agent = Agent("logs", "Read.", tools=[files(write({"app.log": LOG}))], output=Claim)
    with ScriptedModel([call("read_log", level="error"), answer]) as model:
        outcome = await agent.run("What failed?", model=model)
    assert outcome.output.calculations == ['count of lines like "app.log" line 10 = 3']
