import struct
from ipaddress import IPv4Address

from hypothesis import given
from hypothesis import strategies as st

from shadowsh.net import dns

HEADER = struct.pack("!6H", 7, 0x100, 1, 0, 0, 0)


def test_answers_with_the_question_and_the_address():
    question = b"\x07ExAmple\x03com\0\0\1\0\1"
    query = dns.parse_query(HEADER + question)
    assert (query.id, query.name, query.type) == (7, "example.com", dns.TYPE_A)
    answer = dns.build_answer(query, dns.NO_ERROR, IPv4Address("198.18.0.2"))
    assert answer[12:].startswith(question) and answer.endswith(bytes([198, 18, 0, 2]))


@given(st.binary(max_size=300))
def test_any_packet_is_a_plain_name_or_nothing(rest):
    query = dns.parse_query(HEADER + rest)
    assert (
        query is None or query.name.replace(".", "").replace("-", "a").replace("_", "a").isalnum()
    )
