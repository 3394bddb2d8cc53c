"""The login for a company's proxy does not come back in that proxy's pages."""

import base64
from pathlib import Path
from urllib.parse import quote

from shadowsh.net.answers import Answers
from shadowsh.net.echoes import LoginScrubber
from shadowsh.net.proxy import Proxies

from support import PYTHON

PASSWORD = "made-up>>>hush???"
LOGIN = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
URL = f"http://me:{quote(PASSWORD)}@127.0.0.1"


def test_a_page_that_quotes_the_request_arrives_without_the_login(box, world):
    paths = ["407/length", "403/chunked", "200/length", "503/close"]
    curl = ["curl", "-si", "--compressed", "-m60", *(f"http://good.test/{path}" for path in paths)]
    with box.started(PYTHON, Path(__file__).with_name("quoting_proxy.py")) as proxy:
        variables = {"http_proxy": f"{URL}:{int(proxy.stdout.readline())}"}
        outside = box.execute(*curl, env=variables).stdout
        inside = box.shadow("run", "--allow-host=good.test", "--", *curl, env=variables).stdout
    for form in (LOGIN.rstrip("="), quote(LOGIN, safe=""), PASSWORD):
        assert form in outside and form not in inside
    assert inside.count("the-end") == inside.count("X-Echo: Basic xxx") == len(paths)


def test_it_is_found_wherever_the_answer_is_cut():
    page = f"Basic {LOGIN.rstrip('=')}".encode()
    for status in (200, 407):
        answer = b"HTTP/1.1 %d A\r\nContent-Length: %d\r\n\r\n%b" % (status, len(page), page)
        for cut in range(1, len(answer)):
            answers, passed = Answers(), b""
            scrub = LoginScrubber(Proxies({"http_proxy": URL}).choose("http"), answers)
            answers.expect(b"GET", is_awaited=False)
            for part in (answer[:cut], answer[cut:]):
                answers.feed(part)
                passed += scrub(part)
            assert passed == answer.replace(page[6:], b"x" * len(page[6:]))
