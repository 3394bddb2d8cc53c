"""`--also ~` stages the home directory, without its credentials."""

import pytest

from support import make_npm_package, snapshot, write_files

TOKEN = "ghp_" + "k3Xv9Qm2Lr8Tz5Wb7Nc4Hd6Jf1Gs0Ay2Pe9U"
SECRETS = {
    ".ssh/id_ed25519": TOKEN,
    ".aws/credentials": TOKEN,
    ".config/gh/hosts.yml": TOKEN,
    ".bash_history": TOKEN,
    ".cache/tool/answer": TOKEN,
    ".bashrc": f"export GH_TOKEN={TOKEN}\nalias ll=ls\n",
    ".config/tool/profile/settings.json": f'{{"token": "{TOKEN}"}}',
    ".profile": ". ~/dotfiles/deep/down/work.sh\n. ~/dotfiles/tokens.sh\n",
    "dotfiles/deep/down/work.sh": f"export STRIPE_KEY={TOKEN}\n",
    "dotfiles/tokens.sh": f"A={TOKEN[4:]} # {TOKEN}\n",
    ".gitconfig": f"[http]\nextraHeader = Authorization: Bearer {TOKEN}\n",
    ".nvm/versions/node/v20/etc/npmrc": f"//example.test/:_authToken={TOKEN}\n",
    "project/.env": f"A={TOKEN}",
    "src/a/b/c/d/other/.env": f"A={TOKEN}",
    "src/other/.git/config": f'[remote "o"]\nurl = https://me:{TOKEN}@example.test/x\n',
    "src/other/.git/logs/HEAD": f"0 1 me\tpull https://me:{TOKEN}@example.test/x: done\n",
}


def in_home(box, script="true", **options):
    return box.shadow("run", "-q", "--also", "~", "--", "bash", "-ec", script, **options)


def everything_readable(box):
    return in_home(box, "find ~/ -type f -exec cat {} +").stdout


@pytest.mark.parametrize("when", ["before", "while it runs", "while it is stopped"])
def test_no_secret_shows(box, when):
    if when != "before":
        in_home(box)
        box.host("shadow stop" if "stopped" in when else "true")
    write_files(box.home, SECRETS | {"notes": "plain words"})
    assert box.host("find ~/ -type f -exec cat {} +").stdout.count(TOKEN) >= len(SECRETS) - 1
    seen = everything_readable(box)
    assert TOKEN[4:] not in seen and "plain words" in seen and "alias ll" in seen
    box.jail("test ! -e ~/.local/state/shadowsh")
    assert box.kinds() == {}


def test_a_credential_that_is_linked_or_replaced_stays_hidden(box):
    write_files(box.home, {"dotfiles/netrc-real": TOKEN, ".npmrc": "old"})
    (box.home / ".netrc").symlink_to("dotfiles/netrc-real")
    in_home(box)
    box.host(f"echo {TOKEN} > ~/new; mv ~/new ~/.npmrc")
    assert TOKEN not in everything_readable(box)


def test_an_installer_is_previewed_and_its_start_up_line_waits_for_approval(box):
    write_files(box.home, {".bashrc": f"export GH_TOKEN={TOKEN}\n", ".cargo/env": ""})
    before = snapshot(box.home, skip=[".local"])
    installer = """mkdir -p ~/.local/bin ~/.cache/tool ~/.config/autostart ~/opt
        cd ~; echo x | tee .local/bin/{new-tool,git} .cache/tool/a opt/a
        echo x | tee .config/autostart/a .cargo/env
        echo 'PATH=$PATH:~/opt' >> .bashrc"""
    in_home(box, installer)
    assert snapshot(box.home, skip=[".local"]) == before
    files = {p: c for p, c in box.changes().items() if c["type"] == "file"}
    assert {path: "sensitive" in change["flags"] for path, change in files.items()} == {
        "../.local/bin/new-tool": False,
        "../opt/a": False,
        "../.local/bin/git": True,
        "../.config/autostart/a": True,
        "../.cargo/env": True,
        "../.bashrc": True,
    }
    box.apply(code=3)
    assert (box.home / ".local/bin/new-tool").exists()
    box.apply("~/.bashrc", "--include-sensitive")
    assert (box.home / ".bashrc").read_text() == f"export GH_TOKEN={TOKEN}\nPATH=$PATH:~/opt\n"


def test_the_hooks_of_a_repository_in_home_are_sensitive(box):
    box.host("git init -q ~/src/x; git -C ~/src/x config core.hooksPath hooks")
    in_home(box, "cd ~/src/x; mkdir hooks; touch hooks/pre-commit plain")
    assert [p for p, c in box.changes().items() if c["flags"] == ["sensitive"]] == [
        "../src/x/hooks/pre-commit"
    ]


def test_nothing_is_applied_to_a_credential(box):
    write_files(box.home, {".ssh/authorized_keys": "mine"})
    in_home(box, "mkdir ~/.ssh; echo jail > ~/.ssh/authorized_keys")
    box.apply("--all", "--include-sensitive")
    assert (box.home / ".ssh/authorized_keys").read_text() == "mine"
    for _ in range(2):
        assert [file["path"] for file in box.json("status")["outside"]] == [
            f"{box.home}/.ssh/authorized_keys"
        ]
        box.shadow("stop")


def test_a_directory_that_is_hidden_no_longer_does_not_read_as_removed(box):
    write_files(box.home, {"dotfiles/aws/config": "mine"})
    (box.home / ".aws").symlink_to("dotfiles/aws")
    in_home(box, "mkdir ~/dotfiles/aws; touch ~/dotfiles/aws/jail own")
    box.host("shadow stop; rm ~/.aws")
    assert box.kinds() == {"own": "added"}


def test_the_settings_expose_a_credential_read_only_before_and_after_home_is_added(box):
    write_files(box.home, {".aws/config": "mine"})
    box.configure('expose = ["~/.aws"]')
    script = "cat ~/.aws/config; ! touch ~/.aws/new"
    assert box.jail(script).stdout == in_home(box, script).stdout == "mine"
    box.configure("")
    box.jail("test ! -e ~/.aws/config")


def test_home_can_be_taken_off_again(box):
    write_files(box.home, {"notes": ""})
    in_home(box, "touch own")
    box.shadow("roots", "--remove", "~")
    box.jail("test ! -e ~/notes && test -e own")


def test_one_run_can_expose_a_credential(box):
    write_files(box.home, {".aws/config": "mine"})
    in_home(box)
    assert box.shadow("run", "--expose", "~/.aws", "--", "cat", "../.aws/config").stdout == "mine"
    box.jail("test ! -e ~/.aws/config")
    assert box.kinds() == {}


def test_the_project_keeps_its_changes_and_its_jobs(box):
    box.jail("echo 1 > own")
    with box.job("echo; read; echo 2 >> own; echo 3 >> ~/project/own"):
        in_home(box, "touch ~/beside")
    assert box.jail("cat own").stdout == "1\n2\n3\n"
    assert box.kinds() == {"own": "added", "../beside": "added"}


@pytest.mark.parametrize("directory", ["src/d", "src/node_modules/d"])
def test_the_persons_edits_show_and_merge_even_where_home_is_not_watched(box, directory):
    write_files(box.home, {f"{directory}/{name}": "1\n2\n3\n4\n" for name in "ab"})
    in_home(box, f"cat ~/{directory}/a")
    box.host(f"sed -i s/1/mine/ ~/{directory}/a")
    assert box.jail(f"cd ~/{directory}; sed -i s/4/jail/ a b; head -1 a").stdout == "mine\n"
    box.host(f"sed -i s/1/mine/ ~/{directory}/b")
    box.apply()
    assert {(box.home / directory / name).read_text() for name in "ab"} == {"mine\n2\n3\njail\n"}


def test_removing_a_directory_keeps_the_credential_in_it(box):
    write_files(box.home, {".cargo/credentials.toml": TOKEN, ".cargo/bin/tool": ""})
    in_home(box, "rm -r ~/.cargo")
    box.apply("--all", "--include-sensitive")
    assert snapshot(box.home / ".cargo").keys() == {"credentials.toml"}


def test_a_home_with_a_mount_in_it_is_refused_rather_than_copied(box):
    (box.home / "disk").mkdir()
    mounts = "mount -t tmpfs none /mnt/home/disk"
    refusal = box.at_mnt("! shadow run --also ~ -- true", mounts=mounts).stderr
    assert "disk is a mount point" in refusal and "each with --also" in refusal


def test_an_agent_gets_added_roots_but_runs_nothing_staged_in_home(box):
    write_files(box.home, {"lib/file": "", "bin/tool": "mine"})
    in_home(box, "echo jail > ~/bin/tool")
    script = "import os; open('../lib/new', 'w'); print(os.path.exists('../bin/tool'), flush=True)"
    script += "; os.system('cat ~/bin/tool; touch ~/lib/by-command')"
    seen = box.shadow("run", "--agent", "claude", "--also", "../lib", "--", "python3", "-c", script)
    assert seen.stdout == "False\njail\n"
    assert box.kinds().keys() == {"../bin/tool", "../lib/new", "../lib/by-command"}


@pytest.mark.parametrize("backup", [".bashrc.pre-tool", ".bashrc-backup", ".bashrc_old_2"])
def test_an_installers_backup_of_a_start_up_file_keeps_its_secret(box, backup):
    write_files(box.home, {".bashrc": (real := "export STRIPE_KEY=made-up-value\n")})
    in_home(box, f"cp ~/.bashrc ~/{backup}; echo tool >> ~/.bashrc")
    box.apply("--all", "--include-sensitive")
    assert (box.home / backup).read_text() == real
    assert (box.home / ".bashrc").read_text() == f"{real}tool\n"
    assert "made-up-value" not in everything_readable(box)


@pytest.mark.parametrize("is_staged_first", [True, False])
def test_a_global_install_lands_in_the_persons_prefix(box, is_staged_first):
    settings = f"prefix = ~/.npm-global\r\n//example.test/:_authToken={TOKEN}\r\n"
    write_files(box.home, {".npmrc": settings, ".npm-global/bin/old": "#!/bin/sh\n"})
    (box.home / ".npm-global/bin/old").chmod(0o755)
    box.env["PATH"] += f":{box.home}/.npm-global/bin"
    make_npm_package(box.project, "tool", "", {"cli": "#!/bin/sh\necho ran"}, bin={"tool": "cli"})
    if is_staged_first:
        in_home(box)
    box.jail("npm install -g --offline --no-audit ./tool.tgz; echo : >> ~/.npm-global/bin/old")
    assert in_home(box, "tool").stdout == "ran\n" and TOKEN not in everything_readable(box)
    assert box.json("status")["outside"] == []
    box.apply("--all", "--include-sensitive")
    assert box.host("tool; cat ~/.npm-global/bin/old").stdout == "ran\n#!/bin/sh\n:\n"


@pytest.mark.parametrize("entry", ["~/docs", "~/docs/a/Tax.txt", "tax.txt", "T?[wx].*", "**/a/*"])
@pytest.mark.parametrize("is_added_later", [False, True])
def test_the_mask_setting_counts_all_over_home(box, entry, is_added_later):
    write_files(box.home, {"docs/a/Tax.txt": "made-up income", "notes/plain": "plain words"})
    if is_added_later:
        assert "made-up income" in everything_readable(box)
    box.configure(f'mask = ["{entry}"]')
    seen = everything_readable(box)
    assert "made-up income" not in seen and "plain words" in seen
