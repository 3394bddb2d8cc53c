"""Uses of a credential, as the log has them."""

from credentials.keyed import KEY


def test_each_use_is_listed_without_its_query(box, world):
    urls = "https://api.test/page https://api.test/page?private https://api.test/none"
    script = f'curl -s -H "X-Api-Key: $TOKEN" {urls}'
    box.shadow("run", "--credential=TOKEN@api.test", "--", "sh", "-c", script, env={"TOKEN": KEY})
    box.shadow("stop")
    (entry,) = box.log()
    common = {
        "variable": "TOKEN",
        "host": "api.test",
        "port": 443,
        "method": "GET",
        "refused": False,
    }
    assert entry["credentials"] == [
        common | {"path": "/page", "status": 200, "count": 2},
        common | {"path": "/none", "status": 404, "count": 1},
    ]
    (connection,) = entry["connections"]
    assert connection["host"] == "api.test" and connection["sent"] and connection["received"]
    assert "TOKEN: GET api.test/page  200, 2 times" in box.shadow("log").stdout


def test_a_refused_request_is_not_shown_as_a_use(box, world):
    box.configure('[credentials.TOKEN]\nhosts = ["api.test"]\nallow = ["GET *"]')
    box.jail('curl -s -H "X-Api-Key: $TOKEN" -X DELETE https://api.test/a', env={"TOKEN": KEY})
    (entry,) = box.log()
    assert [(use["method"], use["refused"]) for use in entry["credentials"]] == [("DELETE", True)]
    assert entry["connections"] == world.heard == []
    assert "refused   TOKEN: DELETE api.test/a  403" in box.shadow("log").stdout
