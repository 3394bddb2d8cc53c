import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from shadowsh.linux.tee import tee


def read_all(reader):
    with open(reader, "rb") as pipe:
        return pipe.read()


def test_each_reader_gets_all_though_one_leaves_and_the_input_outgrows_the_buffer(tmp_path):
    (tmp_path / "input").write_bytes(data := os.urandom(20 << 20))
    with open(tmp_path / "input") as source, tee(source.fileno(), 3) as (leaver, *readers):
        assert os.read(leaver, 10) == data[:10]
        os.close(leaver)
        with ThreadPoolExecutor(2) as pool:
            assert [each == data for each in pool.map(read_all, readers)] == [True, True]


def test_a_reader_need_not_wait_for_one_that_reads_nothing_or_for_the_end():
    with (
        subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless,
        tee(endless.stdout.fileno(), 2) as (idle, reader),
        open(idle, "rb"),
        open(reader, "rb") as pipe,
    ):
        assert pipe.read(1 << 20) == b"y\n" * (1 << 19)
