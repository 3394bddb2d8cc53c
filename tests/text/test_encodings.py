import gzip
import math
import random
import struct
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowsh.text.encodings import BINARY_PROBE, decode, is_binary

CODECS = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
TEXTS = {
    "ascii": "one\r\ntwo\r\n",
    "no newline": "a single line",
    "cyrillic": "Привет\n",
    "japanese": "日本語の文章です\n上の行\n",
    "a pair across the probe": "a" * (BINARY_PROBE // 2 - 2) + "\n😀😀\n",
}
BINARIES = {
    "program": Path("/bin/sh").read_bytes(),
    "gzip": gzip.compress(b"text\n" * 100, mtime=0),
    "zeros": bytes(100),
    "tiny": b"a\0b\0",
    "find -print0": b"./one\0./two\0./three\0./a line\n\0.\0",
    "sound": struct.pack("<500h", *(round(70 + 60 * math.sin(n / 9)) for n in range(500))),
    "integers": struct.pack("<90i", *range(1000, 1090)),
    "a BOM by chance": b"\xff\xfe\x90\x64\0\0\0\0\x01\x02",
    "half a character": "one\ntwo\n".encode("utf-16") + b"x",
    "half a pair": "one\n".encode("utf-16") + b"\0\xd8a\0",
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("bom", ["", "\ufeff"], ids=["bare", "bom"])
@pytest.mark.parametrize("codec", CODECS)
def test_wide_text_is_read_and_written_back_exactly(codec, bom, name):
    data = (bom + TEXTS[name]).encode(codec)
    text = decode(data)
    assert text.data == TEXTS[name].encode() and not is_binary(data)
    assert text.encoding.encode(text.data) == data


@pytest.mark.parametrize("name", BINARIES)
def test_a_binary_file_stays_binary(name):
    assert decode(BINARIES[name]) is None and is_binary(BINARIES[name])


def test_text_with_a_broken_end_is_not_decoded():
    assert decode(("line\n" * BINARY_PROBE).encode("utf-16") + b"x") is None


def test_noise_is_never_text():
    noise = random.Random(0).randbytes
    assert all(is_binary(noise(size % 200 + 15) + b"\0") for size in range(3000))


@pytest.mark.parametrize("data", [b"caf\xe9\n", b"\xef\xbb\xbfa\n", b"\xff\xfe\nrm -r src\n#"])
def test_other_text_is_left_as_it_is(data):
    assert decode(data).data == data


@given(st.lists(st.sampled_from([b"\0", b"\n", b"a", b"\xff\xfe", b"\xfe\xff", b"\xd8", b"\xdc"])))
def test_whatever_is_decoded_encodes_to_the_same_bytes(pieces):
    if text := decode(b"".join(pieces)):
        assert text.encoding.encode(text.data) == b"".join(pieces)
