import re

from shadowsh.store.attempts import KEPT_END, KEPT_START, LARGEST_OUTPUT, KeptOutput


def test_a_long_output_keeps_its_start_and_its_end_and_says_what_is_left_out(tmp_path):
    whole, path = b"".join(b"%d\n" % n for n in range(2_500_000)), tmp_path / "log"
    with KeptOutput(str(path)) as output:
        for at in range(0, len(whole), 50_000):
            output.write(whole[at : at + 50_000])
            assert path.stat().st_size <= LARGEST_OUTPUT
    start, count, end = re.split(
        rb"\n\[shadow: ([\d,]+) bytes are left out here]\n", path.read_bytes()
    )
    assert start == whole[:KEPT_START] and whole.endswith(end) and len(end) >= KEPT_END
    assert len(start) + int(count.replace(b",", b"")) + len(end) == len(whole)


def test_a_full_disk_is_noted_and_raises_nothing():
    with KeptOutput("/dev/full") as output:
        output.write(b"words")
        output.write(b"more")
    assert "No space left" in output.failure.message
