import random
import re
import shutil

import pytest

from depone import ConfigError, teams
from depone.teams.audit import audit
from depone.teams.catalog import BUILT_IN, file_of

TWO = "agents:\n  writer: {instructions: x, output: {title: text}}\n  critic: {instructions: y}\nsteps:\n"
ONE = "agents:\n  a:\n    instructions: x\n"
BOMB = "l0: &l0 [x, x]\n" + "".join(f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]\n" for n in range(1, 30))

MISTAKES = [
    ("", "1: the file is empty"),
    ("# only a comment\n", "1: the file is empty"),
    ("- a\n", "1: a team file is a mapping"),
    ("name: x\n", '1: the team has no "agents"'),
    (BOMB, "5: with its aliases expanded, the file is too large"),
    ("a: &a [*a]\n", '1: the alias "*a" is inside its own anchor, which makes a cycle'),
    ("a: " + "[" * 5000, "1: this is nested more than 40 levels deep"),
    ("a: !!python/object/apply:os.getcwd []\n", "1: YAML tags are not supported"),
    (ONE + "---\n" + ONE, "5: a team file holds one YAML document"),
    ("agents:\n\ta: 1\n", "Indent with spaces"),
    ("agents:\n  a:\n    instructions: Note: this\n", "3: this is not valid YAML"),
    ('agents:\n  a:\n    instructions: "open\n    output: text\n', "3: this is not valid YAML"),
    (ONE + "    instructions: y\n", '4: "instructions" is already given on line 3'),
    ("agent: {}\n", '1: unknown key "agent". Did you mean "agents"?'),
    ("agents:\n  a:\n    instrutions: x\n", '3: unknown key "instrutions". Did you mean "instructions"?'),
    ("agents:\n  a:\n    output: text\n", '2: "instructions" is missing'),
    (ONE + "    max_steps: many\n", '4: "max_steps" takes a whole number, not "many"'),
    (ONE + "    max_steps: 0\n", '4: "max_steps" should be greater than or equal to 1, not "0"'),
    (ONE + "    model: olama:x\n", '4: Unknown model "olama:x". Did you mean "ollama:x"?'),
    (ONE + "    model: ${NO_SUCH_VARIABLE}\n", '4: "NO_SUCH_VARIABLE" is neither a setting nor an environment'),
    (ONE + "    tools:\n      - calculator\n      - file\n", '6: there is no tool "file". Did you mean "files"?'),
    (ONE + "    tools: [files]\n", '4: "files" has nothing to read'),
    (ONE + "    tools:\n      - web:\n          alow: [a.example]\n", '6: unknown key "alow". Did you mean "allow"?'),
    (
        ONE + "    tools: [{files: {from: .}}]\n  b: {instructions: x}\nsteps: {s: {fan_out: {workers: b, lead: a}}}",
        '6: "a" must answer from the reports alone',
    ),
    (ONE + "    tools: [none.py:f]\n", "4: There is no file"),
    (ONE + "    checks: [json:lods]\n", '4: json does not define "lods". Did you mean "loads"?'),
    (ONE + "    output:\n      a: text\n      b: list of clam\n", '6: there is no type "clam". Did you mean "claim"?'),
    (ONE + "    output: string\n", 'Did you mean "text"?'),
    (ONE + "    output: text matching (\n", "is not a valid pattern"),
    ("types:\n  A: {b: B}\n  B: {a: list of A}\n" + ONE, "3: these types form a cycle: A -> B -> A"),
    ("types:\n  T0: text\n" + "".join(f"  T{n + 1}: {{a: T{n}}}\n" for n in range(99)) + ONE, "than 16 levels deep"),
    (TWO + "".join(f"  s{n}: {{ask: writer}}\n" for n in range(201)), "4: there are 201 names here"),
    (ONE + "    output: depone.tools:calculator\n", "4: depone.tools:calculator is not a type"),
    (ONE + '    output: "one of \\ud800"\n', "4: an escape here does not stand for a character"),
    (ONE + "    tools: files, calculator\n", "write [files, calculator]"),
    (ONE + "    tools: [python, {python: {seconds: 1}}]\n", '4: "python" is listed twice'),
    (ONE + "sources: nowhere\n", "4: there is no folder or file at"),
    ("name:\u00a0x\n" + ONE, "Line 1 has a no-break space"),
    (TWO, '1: "steps" is missing'),
    (TWO + "  s:\n    review:\n      researcher: writer\n      writer: writer\n      critic: critc\n",
     '9: agent "critc" is not defined. Did you mean "critic"?'),
    (TWO + "  - ask: writer\n", '4: "steps" takes a mapping, not a list'),
    (TWO + "  s:\n    ask: writer\n    task: {task}\n", "Put quotes around"),
    (TWO + "  s: {ask: writer, team: research}\n", '5: a step does one thing'),
    (TWO + "  task: {ask: writer}\n", '5: the name "task" is taken'),
    (TWO + "  draft: {ask: writer}\n  s: {ask: critic, given: drat}\n",
     '6: "drat" is not defined. Did you mean "draft"?'),
    (TWO + "  draft: {ask: writer}\n  s: {ask: critic, task: '{draft.titel}'}\n",
     'no field "titel". Did you mean "title"?'),
    (TWO + "  a: {ask: writer, given: b}\n  b: {ask: critic}\n", '5: step "b" comes later'),
    (TWO + "  a: {ask: writer, given: b}\n  b: {ask: critic, task: '{c}'}\n  c: {ask: critic, given: [a]}\n",
     "5: these steps form a cycle: a -> b -> c -> a"),
    (TWO + "  a: {ask: writer, given: a}\n", "5: these steps form a cycle: a -> a"),
    (TWO + "  a: {team: team.yaml}\n", "5: These teams form a cycle: team.yaml -> team.yaml"),
    (TWO + "  a: {ask: writer}\n  b: {for_each: a, ask: critic}\n", '6: "a" is not a list'),
    (TWO + "  b: {for_each: task, ask: critic}\n", "5: this step never uses the item"),
    (TWO + "  a: {handoff: {agents: [writer, critic], routes: {writer: critc}}}\n", 'Did you mean "critic"?'),
    (TWO + "  a: {quarantine: {untrusted: task, reader: writer, actor: critic}}\n", '5: the actor would read "task"'),
    (TWO + "  a: {blackboard: {goal: x, experts: [{agent: writer, reads: x, writes: x}]}}\n", "forms a cycle"),
]  # fmt: skip


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_reported_with_its_file_and_line(depone, write, text, message):
    write(text)
    result = depone("check", "team.yaml")
    assert (result.code, result.out) == (2, "")
    assert re.fullmatch(r"depone: team\.yaml:\d+: .*\n", result.err) and len(re.findall(r"yaml:\d", result.err)) <= 1
    assert (f"team.yaml:{message}" if message[0].isdigit() else message) in result.err


def test_a_wrong_setting_names_the_right_ones(depone):
    assert (
        'effort is one of low, medium, high, not "hihg". Did you mean "high"?'
        in depone("check", "research", "--effort", "hihg").err
    )
    assert 'no setting "efort". Did you mean "effort"?' in depone("check", "research", "--set", "efort=low").err


def test_an_error_never_shows_a_variables_value(load, monkeypatch):
    monkeypatch.setenv("KEY", "hush-hush")
    with pytest.raises(ConfigError, match=r'not "\$\{KEY\}"'):
        load(ONE + "    max_steps: ${KEY}\n")


def test_a_file_over_the_size_limit_is_refused_unread(load):
    with pytest.raises(ConfigError, match="larger than 256 kB"):
        load("#" * 300_000)


def test_teams_that_multiply_each_other_are_read_once_each(write):
    write(ONE, "0.yaml")
    for level in range(1, 8):
        top = write("steps:\n" + "".join(f"  s{n}: {{team: {level - 1}.yaml}}\n" for n in range(10)), f"{level}.yaml")
    assert audit(teams.load(top)).max_calls == 20 * 10**7


SCRAPS = [
    *"[]{}:-,&*!|>'\"#?%\t\n\0~",
    "${",
    "{item}",
    "<<: ",
    "null",
    "-1",
    "1e999",
    "é",
    "[]",
    "{}",
    "''",
    "a.b",
    "x.py:y",
]


def mutated(text, chance):
    lines = [line for line in text.splitlines() if not re.match(r" {6}[A-Za-z]+[^:]*$", line) or "You are" in line]
    for _ in range(chance.randint(1, 2)):
        at, other = chance.randrange(len(lines)), chance.choice(lines)
        key, colon, _ = lines[at].partition(": ")
        cut, words = chance.randint(0, len(lines[at])), re.findall(r"[\w.]+", lines[at]) or ["-"]
        lines[at] = chance.choice(
            [
                "",
                "  " + lines[at],
                lines[at][:cut] + chance.choice(SCRAPS) + lines[at][cut:],
                key + colon + chance.choice(SCRAPS),
                key + colon + other.partition(": ")[2],
                lines[at].replace(chance.choice(words), chance.choice(re.findall(r"[\w.]+", text))),
            ]
        )
    return "\n".join(lines)


def test_a_damaged_file_loads_or_gets_an_error_that_names_it(tmp_path, team_seed):
    chance = random.Random(team_seed)
    for name in BUILT_IN:
        file = shutil.copytree(file_of(name).parent, tmp_path / name) / "team.yaml"
        text = file.read_text()
        for _ in range(8):
            file.write_text(mutated(text, chance))
            try:
                audit(teams.load(file))
            except ConfigError as error:
                assert re.match(rf"{re.escape(str(file))}:\d+: |.*{name}", str(error)), file.read_text()
