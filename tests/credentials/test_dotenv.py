"""A masked dotenv file holds the stand-in, and the real file never does."""

from credentials.keyed import KEY, found_in_state

DOTENV = f'PORT=3000\nTOKEN="{KEY}"\nOTHER=made-up-other-secret\n'
RUN = ["run", "--credential", "TOKEN@api.test", "--", "sh", "-c"]


def test_an_app_that_loads_it_runs_unchanged(box, world):
    box.write({".env": DOTENV})
    box.configure('unmask = ["T*"]')
    app = 'unset TOKEN; . ./.env; curl -s -H "X-Api-Key: $TOKEN" https://api.test/page; cat .env'
    shown = box.shadow(*RUN, app).stdout
    assert shown.startswith("served") and "OTHER=shadowsh-redacted\n" in shown
    assert KEY not in shown and box.changes() == {}


def test_an_edit_lands_with_the_real_value_whenever_it_was_made(box):
    box.write({".env": DOTENV})
    box.jail("sed -i s/3000/4000/ .env")
    stand_in = box.shadow(*RUN, "echo DEBUG=true >> .env; echo $TOKEN").stdout.strip()
    box.shadow("stop")
    assert box.jail("cat .env").stdout.startswith(f"PORT=4000\nTOKEN={stand_in}\n")
    assert found_in_state(box) == []
    box.apply("--all", "--include-sensitive")
    assert box.read(".env") == DOTENV.replace("3000", "4000") + "DEBUG=true\n"


def test_a_stand_in_is_never_written_over_a_real_value(box):
    box.write({".env": DOTENV})
    for edit in ('echo "TOKEN=\\"$TOKEN\\"" > .env', 'sed -i "s/^OTHER=.*/OTHER=$TOKEN/" .env'):
        box.shadow(*RUN, edit)
        assert "redacted" in box.apply("--all", "--include-sensitive", code=3).stderr
        assert box.read(".env") == DOTENV
        box.shadow("discard", "--yes", ".env")


def test_of_two_lines_the_last_counts(box, world):
    box.write({".env": f"TOKEN=made-up-old-key\nTOKEN={KEY}\n"})
    app = '. ./.env; curl -s -H "X-Api-Key: $TOKEN" https://api.test/page'
    assert box.shadow(*RUN, app).stdout == "served"
