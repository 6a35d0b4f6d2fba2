import pytest

from depone.core.command_lines import split_command


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (r"C:\tools\server.exe --root D:\data\new", [r"C:\tools\server.exe", "--root", r"D:\data\new"]),
        (r'"C:\Program Files\node.exe" "C:\My Files\"', [r"C:\Program Files\node.exe", "C:\\My Files\\"]),
        (r"python .\server.py --dir=\\host\share", ["python", r".\server.py", r"--dir=\\host\share"]),
        (r"venv\Scripts\python.exe -m server", [r"venv\Scripts\python.exe", "-m", "server"]),
        (r"""my\ server "a \"b\"" 'c d' #e""", ["my server", 'a "b"', "c d", "#e"]),
    ],
)
def test_a_windows_path_keeps_its_backslashes_and_other_lines_keep_their_escapes(line, words):
    assert split_command(line) == words
