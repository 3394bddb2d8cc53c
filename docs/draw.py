"""Runs `shadow review` and `shadow attempt` on a small project, and saves their screens."""

import html
import itertools
import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pexpect
import pyte

COLUMNS, CELL_WIDTH, CELL_HEIGHT, MARGIN = 100, 8.4, 18, 10
BACKGROUND = "#1c1f26"
COLOURS = {
    "default": "#d5d9e0",
    "red": "#f07178",
    "green": "#8fd18a",
    "brown": "#e6c06c",
    "cyan": "#6cc5d9",
    "brightblack": "#727a89",
}
FILES = {
    "notes.txt": "Retry on timeouts.\n",
    "README.md": "# fetch\n",
    "fix": """\
case $SHADOWSH_ATTEMPT in
1) sed -i 's/RETRIES = 3/RETRIES = 5/' src/fetch.py ;;
2) sed -i 's/urlopen(url)/urlopen(url, timeout=10)/' src/fetch.py ;;
3) sed -i 's/urlopen(url)/urlopen(url, timeout=TIMEOUT)/; 5a TIMEOUT = 10' src/fetch.py
   echo Gives up after ten seconds. >> README.md ;;
esac
""",
    "src/fetch.py": """\
import time
from urllib.request import urlopen

RETRIES = 3
DELAY = 0.5


def backoff(attempt):
    return DELAY * 2**attempt


def fetch(url):
    for attempt in range(RETRIES):
        try:
            return urlopen(url).read()
        except OSError:
            time.sleep(backoff(attempt))
""",
}
WORK = """
sed -i -e 's/RETRIES = 3/RETRIES = 5/' -e 's/urlopen(url)/urlopen(url, timeout=10)/' src/fetch.py
rm notes.txt; echo Retries five times. >> README.md; echo 'layout python' > .envrc
mkdir tests; echo 'import fetch' > tests/test_fetch.py
"""
ATTEMPT = "shadow attempt -n 3 --check 'grep -q timeout src/fetch.py' -- sh fix"


def attempt():
    screen = pyte.Screen(COLUMNS, 24)
    output = pexpect.spawn(ATTEMPT, dimensions=(screen.lines, COLUMNS)).read()
    pyte.ByteStream(screen).feed(f"$ {ATTEMPT}\r\n".encode() + output)
    return screen, screen.cursor.y


def review():
    subprocess.run(["shadow", "run", "--", "sh", "-c", WORK], check=True)
    screen = pyte.Screen(COLUMNS, 22)
    child = pexpect.spawn("shadow review", dimensions=(screen.lines, COLUMNS))
    child.expect("help")
    stream = pyte.ByteStream(screen)
    stream.feed(child.before + child.after + child.buffer)
    child.send("NYYy")
    with suppress(pexpect.TIMEOUT):
        while True:
            stream.feed(child.read_nonblocking(1 << 16, 1))
    child.close(force=True)
    return screen, screen.lines


def shapes(screen, rows):
    for row in range(rows):
        cells = [(column, screen.buffer[row][column]) for column in range(COLUMNS)]
        for (name, reverse), run in itertools.groupby(cells, lambda c: (c[1].fg, c[1].reverse)):
            columns, characters = zip(*run, strict=True)
            x, y = MARGIN + columns[0] * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
            width, colour = len(columns) * CELL_WIDTH, COLOURS.get(name, COLOURS["default"])
            if reverse:
                size = f'width="{width:.1f}" height="{CELL_HEIGHT}"'
                yield f'<rect x="{x:.1f}" y="{y}" {size} fill="{colour}"/>'
            if text := "".join(character.data for character in characters).rstrip():
                place = f'x="{x:.1f}" y="{y + 13}" textLength="{len(text) * CELL_WIDTH:.1f}"'
                shown = html.escape(text).replace(" ", "&#160;")
                yield f'<text {place} fill="{BACKGROUND if reverse else colour}">{shown}</text>'


def as_svg(screen, rows):
    width, height = 2 * MARGIN + COLUMNS * CELL_WIDTH, 2 * MARGIN + rows * CELL_HEIGHT
    size = f'width="{width:.0f}" height="{height}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace" font-size="14">',
        f'<rect {size} rx="6" fill="{BACKGROUND}"/>',
        *shapes(screen, rows),
        "</svg>\n",
    ]
    return "\n".join(lines)


def main():
    docs = Path(__file__).resolve().parent
    with tempfile.TemporaryDirectory() as state, tempfile.TemporaryDirectory() as project:
        os.environ.update(XDG_STATE_HOME=state, TERM="xterm", NO_COLOR="")
        os.chdir(project)
        for name, text in FILES.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text)
        for capture in (attempt, review):
            (docs / f"{capture.__name__}.svg").write_text(as_svg(*capture()))
        subprocess.run(["shadow", "stop", "--all"], check=True)


if __name__ == "__main__":
    main()
