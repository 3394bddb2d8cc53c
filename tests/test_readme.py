import re
from pathlib import Path

from support import write_files

README = Path(__file__).parents[1] / "README.md"


def test_the_transcript_is_real(box):
    box.write({"greet.py": 'print("helo")\n', "notes.txt": "keep me\n"})
    write_files(box.home, {".ssh/id_ed25519": "made-up"})
    shown = re.search(r"```console\n(.*?)```", README.read_text(), re.DOTALL)[1]
    replayed = "".join(
        f"$ {command}\n{box.host(f'exec 2>&1; {command}', code=None).stdout}"
        for command in re.findall(r"^\$ (.*)", shown, re.MULTILINE)
    )
    assert replayed.replace(str(box.home), "/home/me") == shown
