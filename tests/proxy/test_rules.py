import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowsh.proxy.rules import judge, normalise, parse_rule, rule_for


@pytest.mark.parametrize(
    "text", ["", "GET", "/a", "GET a", "GET /a b", "GET /a?b=1", "GET /a/../b", "G3T /a"]
)
def test_a_bad_rule_is_explained(text):
    with pytest.raises(ValueError, match="is not a rule; write a method and a path"):
        parse_rule(text)


@pytest.mark.parametrize(
    ("rule", "request_line", "verdict"),
    [
        ("GET *", "GET /a/../b;c", "allow"),
        ("GET *", "POST /a", "refuse"),
        ("get /a", "GET /a", "allow"),
        ("GET /a", "get /a", "refuse"),
        ("* /a", "DELETE /%61", "allow"),
        ("GET /a", "GET /ab", "refuse"),
        ("GET /a", "GET /A", "refuse"),
        ("GET /a/*", "GET /a//b/c", "allow"),
        ("GET /a/*/c", "GET /a/b/c", "allow"),
        ("GET /a/*/c", "GET /a/c", "refuse"),
        ("GET /@me/*", "GET /@me%2fpackage", "allow"),
        ("GET /@me%2Fpackage", "GET /@me/package", "allow"),
        ("GET /files/*", "GET /files/a%2Fb", "allow"),
        ("GET /files/*", "GET /files%2Fa", "refuse"),
        ("GET /p/me%2Fapp/*", "GET /p/me%2fapp/issues", "allow"),
        ("GET /p/me%2Fapp/*", "GET /p/me%2Fapp%2Fother/issues", "refuse"),
        ("GET /café", "GET /caf%c3%a9", "allow"),
    ],
)
def test_a_rule_matches_the_normalised_path(rule, request_line, verdict):
    assert judge([rule], [], *request_line.split()) == verdict


TRICKS = [
    *("/open/../shut", "/open/%2e%2E/shut", "/open/..%2fshut", "/open/%252e%252e/shut"),
    *("/open/..;/shut", "/open/..\\shut", "/open/..%5cshut", "/open/%c0%ae%c0%ae/shut"),
    *("/open/%ef%bc%8e%ef%bc%8e/shut", "/shut/../open/a", "/shut#/../open/a", "//open/shut"),
    *("/shut%00/../open/a", "/open/..%20/shut", "/open/%u002e%u002e/shut"),
]


@pytest.mark.parametrize("path", TRICKS)
def test_a_path_that_servers_read_differently_passes_no_narrow_rule(path):
    assert judge(["GET /open/*"], [], "GET", path) == "refuse"
    assert judge(None, ["GET /shut"], "GET", path) == "ask"


@pytest.mark.parametrize("line", ["POST /a/b", "post /A/b/", "POST /a%2fb", "POST /a//%62"])
def test_an_ask_rule_comes_first_and_is_not_escaped_by_spelling(line):
    assert judge(["* *"], ["POST /a/b"], *line.split()) == "ask"
    assert judge(["* *"], ["POST /a/c"], *line.split()) == "allow"


@given(st.lists(st.sampled_from([*"/a.@*;%", "%2F", "%2e", "%41", "%20", "%c3%a9"]), max_size=12))
def test_the_suggested_rule_allows_the_request(parts):
    path = "/" + "".join(parts)
    assert judge([str(rule_for("PUT", path))], [], "PUT", path) == "allow"
    assert normalise(normalise(path)) == normalise(path)
