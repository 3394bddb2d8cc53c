"""Real clients use a key that they never hold, directly and through a company's proxy."""

import sys

import pytest
from credentials.keyed import COMPANY_PROXY, KEY, found_in_state, search_command

from support import PYTHON

BEARER = "{'Authorization': 'Bearer ' + os.environ['TOKEN']}"
CLIENTS = f"""
set -e
curl -sSf -H "Authorization: Bearer $TOKEN" https://$HOST/page; echo ' curl'
curl -sSf -u "me:$TOKEN" https://$HOST/page; echo ' basic'
node -e 'const {{HOST, TOKEN}} = process.env
fetch(`https://${{HOST}}/page`, {{headers: {{"x-api-key": TOKEN}}}})
    .then(reply => reply.text()).then(text => console.log(text, "node"))'
{PYTHON} -c "import os, httpx, requests
for client in requests, httpx:
    print(client.get('https://$HOST/page', headers={BEARER}).text, client.__name__)"
git clone -q https://$HOST/app.git /tmp/app
cd /tmp/app && echo new > file && git commit -qam pushed && git push -q
"""


def serve_repository(box, world):
    box.write({"file": "old\n"})
    box.commit_all()
    box.host(f"git clone -q --bare . {world.directory}/app.git")


def last_subject(box, world):
    return box.host(f"git -C {world.directory}/app.git log -1 --format=%s").stdout


@pytest.mark.parametrize(
    ("host", "variables"), [("api.test", {}), ("far.test", COMPANY_PROXY)], ids=["direct", "proxy"]
)
def test_each_client_sends_the_key_and_the_jail_never_has_it(box, world, host, variables):
    serve_repository(box, world)
    box.write({".env": f"TOKEN={KEY}\n"})
    box.env |= variables | {"TOKEN": KEY, "HOST": host, "PLAINLY_NAMED": f"x{KEY}"}
    search = search_command(box)
    # A client that has had the key echoed to it is still running during the search.
    holder = f"""{PYTHON} -c "import os, subprocess, sys, requests
reply = requests.get('https://$HOST/echo', headers={BEARER})
assert 'Bearer' in reply.text
subprocess.run(sys.argv[1:])" {search}"""
    result = box.shadow(
        "run", "--credential", f"TOKEN@{host}", "--", "bash", "-c", CLIENTS + holder
    )
    clients = ("curl", "basic", "node", "requests", "httpx")
    assert result.stdout.splitlines() == [*(f"served {each}" for each in clients), "searched"]
    assert world.keys == {KEY}
    assert any("tunnel" in each for each in world.heard) == bool(variables)
    assert last_subject(box, world) == "pushed\n"
    assert found_in_state(box) == []


def test_the_search_finds_a_key_that_is_passed(box):
    script = f"echo $TOKEN > /tmp/copy; {search_command(box)}; true"
    found = box.shadow("run", "--env", "TOKEN", "--", "sh", "-c", script, env={"TOKEN": KEY}).stdout
    assert all(place in found for place in ("/tmp/copy", "/environ", "/mem"))
    assert found_in_state(box)


def test_other_hosts_are_not_decrypted_and_never_get_the_key(box, world):
    script = """for host in api.test other.test; do
        curl -sS -o /dev/null -w '%{certs}' -H "X-Api-Key: $TOKEN" https://$host/open/page |
            grep -c '^Issuer:.*Company'
    done; echo $TOKEN"""
    options = ["--credential", "TOKEN@api.test", "--allow-host", "other.test"]
    result = box.shadow("run", *options, "--", "sh", "-c", script, env={"TOKEN": KEY})
    by_company, other_by_company, stand_in = result.stdout.split()
    assert int(by_company) == 0 < int(other_by_company)
    assert [each["key"] for each in world.heard] == [KEY, stand_in]


def test_a_port_a_wildcard_and_the_hosts_loopback(box, world):
    urls = ["https://api.test:8443", "https://a.wild.test", "http://localhost:8080"]
    urls += ["https://localhost:8443", "https://api.test"]
    script = 'for url; do curl -s -H "X-Api-Key: $TOKEN" $url/page; echo; done'
    hosts = ("api.test:8443", "*.wild.test", "localhost:8080", "localhost:8443")
    options = [f"--credential=TOKEN@{host}" for host in hosts]
    result = box.shadow("run", *options, "--", "sh", "-c", script, "sh", *urls, env={"TOKEN": KEY})
    assert result.stdout.splitlines() == ["served"] * 4 + [""]


def test_a_push_is_real_under_the_rules_and_staged_where_the_key_is_of_no_use(box, world):
    serve_repository(box, world)
    box.host("git remote add origin https://git.test/app.git; git remote add ssh git@git.test:app")
    box.env["TOKEN"] = KEY
    table = '[credentials.TOKEN]\nhosts = ["git.test"]\n'
    box.configure(table + 'allow = ["GET *", "POST /app.git/git-upload-pack"]')
    box.jail("git fetch -q origin && git commit -q --allow-empty -m mine")
    refused = box.jail("git push origin main", code=None)
    assert refused.returncode and "POST /app.git/git-receive-pack" in refused.stderr
    assert (last_subject(box, world), box.json("status")["pushes"]) == ("first\n", [])

    box.configure(table)
    box.jail("git push origin main")
    assert (last_subject(box, world), box.json("status")["pushes"]) == ("mine\n", [])
    box.jail("git push ssh main")
    assert len(box.json("status")["pushes"]) == 1


def test_a_client_that_distrusts_the_proxy_is_explained(box, world):
    command = ["curl", "-sS", "--cacert", box.env["CURL_CA_BUNDLE"], "https://api.test/open/page"]
    assert box.execute(*command).stdout == "open"
    run = ["run", "--credential", "TOKEN@api.test", "--", *command]
    said = box.shadow(*run, env={"TOKEN": KEY}, code=60).stderr
    assert "blocked api.test:443 (" in said and "certificate" in said.rpartition("blocked")[2]


def test_the_python_api_takes_credentials(box, world):
    program = """import shadowsh
shadowsh.Session().run('curl -s -u $TOKEN: https://api.test/page', shell=True,
                       credential=['TOKEN@api.test'])"""
    assert box.execute(sys.executable, "-c", program, env={"TOKEN": KEY}).stdout == "served"
