"""Each line is run by an outer bash, once with $SH as bash and once as shadowsh."""

import pytest

from support import PYTHON, SCRIPTS, UNTIL_STOPPED

STATE = "grep -E '^(SigIgn|SigBlk|Umask|Cpus_allowed):' /proc/self/status"
TRAPPING = 'trap "exit 9" TERM; sh -c "echo >&3; exec sleep 200" & wait'

# Each must give one result under bash, however its processes are scheduled.
INVOCATIONS = [
    # Arguments
    "$SH -c 'echo hello'",
    """$SH -c 'printf "[%s]" "$0" "$@"' name 'a b' '' '"' "'" '*' $'\\n' $'\\xff' --help""",
    "$SH -c 'echo $0 $-'",
    "$SH -lc 'shopt -q login_shell; echo $?'",
    "$SH -c -l 'shopt -q login_shell; echo $?'",
    "(exec -l $SH -c 'shopt -q login_shell; echo $? ${0:0:1}')",
    "(exec -a sh $SH -c 'shopt -qo posix; echo $? $0')",
    "$SH -O extglob -c 'echo @(script).sh'",
    "$SH -eu -o pipefail -c 'false | true; echo unreached'",
    "$SH -x -c 'echo traced'",
    "$SH --norc --noprofile -c 'echo long'",
    "$SH --version",
    "$SH --no-such-option",
    "$SH -c",
    "$SH -c ''",
    "$SH script.sh one 'two words'",
    "$SH missing.sh",
    "$SH -n script.sh",
    "$SH -c 'echo ${#1}' _ $(head -c 100000 /dev/zero | tr '\\0' x)",
    "$SH -c 'echo $#' _ $(seq 50000)",
    # Input
    "echo 'echo from stdin; exit 4' | $SH",
    "echo 'echo $1' | $SH -s argument",
    "$SH < script.sh",
    "$SH <<< $'read line\\nconsumed\\necho $line'",
    "$SH -c cat < bytes | cmp - bytes",
    "cat bytes | $SH -c cat | cmp - bytes",
    "$SH -c cat < large | cmp - large",
    "while read a; do $SH -c 'read b; echo $0 $b' $a; done < lines",
    "while read a; do $SH -c 'echo $0' $a; done < lines",
    "{ $SH -c 'head -c 10 >/dev/null'; head -c 10 | od -c; } < large",
    "{ $SH -c 'head -n 1'; cat; } < lines",
    "seq 4 | { $SH -c 'read a; echo got $a'; cat; }",
    "$SH -c 'cat /dev/stdin' < lines",
    "$SH -c 'cat; echo done' < /dev/null",
    "$SH -c 'head -c 3 | od' < /dev/zero",
    "$SH -c 'read x; echo $?' <&-",
    "mkfifo $OUT; echo named > $OUT & $SH -c cat < $OUT",
    # Output
    "$SH -c 'echo out; echo err >&2'",
    "$SH -c 'printf \"no newline\\r\\n\\0\\377\"'",
    "$SH -c 'cat large' > $OUT; cmp $OUT large",
    "$SH -c 'for n in 1 2 3 4 5 6; do echo o$n; echo e$n >&2; done' > $OUT 2>&1; cat $OUT",
    "echo old > $OUT; $SH -c 'echo new' >> $OUT; cat $OUT",
    "{ echo a; $SH -c 'echo b'; echo c; } > $OUT; cat $OUT",
    "$SH -c 'echo x > /dev/stdout; echo y > /dev/stderr' | cat",
    "$SH -c 'echo x > /dev/stdout' > $OUT; cat $OUT",
    "$SH -c 'cat <(echo x); echo y > >(cat); wait $!' > $OUT; cat $OUT",
    "$SH -c 'echo y | tee >(cat) > /dev/null' | cat",
    "$SH -c 'cat <(echo x)'",
    "$SH -c 'echo x' > /dev/full",
    "$SH -c 'echo x' >&-",
    "$SH -c 'echo x >&2; echo $?' 2>&-",
    "$SH -c 'echo early; (sleep 0.2; echo late) &' | cat",
    "$SH -c '(sleep 0.1; echo late) &' > $OUT; until [ -s $OUT ]; do sleep 0.1; done; cat $OUT",
    "$SH -c 'yes | head -1'",
    "$SH -c yes | head -1; echo ${PIPESTATUS[0]}",
    "$SH -c 'test -t 0; echo $?; test -t 1; echo $?'",
    # Other descriptors
    "$SH -c 'cat <&3; echo four >&4' 3< lines 4> $OUT; cat $OUT",
    "$SH -c 'echo far >&200' 200>&1",
    "$SH -c 'cat $0' <(echo substituted)",
    "$SH -c 'ls /proc/self/fd' 7< lines",
    # Endings
    "$SH -c 'exit 7'",
    "$SH -c 'exit 255'",
    "$SH -c 'no-such-command'",
    "$SH -c ./lines",
    "{ $SH -c 'kill -9 $$'; } 2> /dev/null; echo $?",
    "{ $SH -c 'kill -TERM $$'; } 2> /dev/null; echo $?",
    "{ $SH -c 'kill -SEGV $$'; } 2> /dev/null; echo $?",
    "$SH -c 'trap \"echo bye\" EXIT; exec false'",
    f"$SH -c '({UNTIL_STOPPED}; kill -CONT $$) & kill -STOP $$; echo woken'",
    # An alarm is the end of timeout's time. It signals twice, so the trap may run twice.
    f"mkfifo $OUT; timeout --preserve-status 100 $SH -c '{TRAPPING}' 3> $OUT &"
    " read < $OUT; until grep -q sleeping /proc/$!/status; do :; done; kill -ALRM $!; wait $!",
    # What a child inherits
    f'$SH -c "{STATE}"',
    f"umask 027; trap '' INT HUP PIPE; $SH -c \"{STATE}\"",
    f'env --block-signal=USR1 taskset 1 $SH -c "{STATE}"',
    "ulimit -Sn 200; ulimit -Sc 0; ulimit -f 5000; $SH -c 'ulimit -Sa; ulimit -Ha'",
    "nice -n 5 $SH -c nice",
    "A=$'x\\ny\\xff' B= $SH -c 'declare -p A B SHLVL LANG HOME PATH'",
    "LANG=C PYTHONHOME=/none PYTHONPATH=. $SH -c 'echo $LANG ${LC_CTYPE-unset} $PYTHONHOME'",
    "f() { echo exported; }; export -f f; $SH -c f",
    "cd directory; $SH -c 'pwd; pwd -P'",
    "cd link; $SH -c 'pwd; pwd -P'",
    "cd /usr; SHADOWSH_PROJECT=$OLDPWD $SH -c pwd",
    "$SH -c 'id -u; id -g; whoami; ls -l lines; hostname; echo ~'",
    # A shell in a shell
    '$SH -c \'"$SH" -c "echo nested \\$SHLVL; exit 3"\'',
    # Ordinary programs
    "$SH -c '$PYTHON programs.py'",
    "$SH -c '$PYTHON programs.py' > $OUT; cat $OUT",
]

PROGRAMS = """
import asyncio, multiprocessing, os, socket, tempfile, threading

with multiprocessing.Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))
print(asyncio.run(asyncio.sleep(0, "asyncio")))
thread = threading.Thread(target=print, args=["thread"])
thread.start(), thread.join()
with tempfile.TemporaryDirectory(dir="/tmp") as directory:
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    server.bind(directory + "/s"), server.listen(), client.connect(directory + "/s")
    client.send(b"unix")
    print(server.accept()[0].recv(9))
master, slave = os.openpty()
os.write(slave, b"pty\\n")
print(open(master, "rb", closefd=False).readline(), os.isatty(slave))
"""


@pytest.fixture(scope="module")
def box(shared_box):
    shared_box.write(
        {
            "script.sh": 'echo "script $0 $# $2"\nexit 5\n',
            "lines": "1\n2\n3\n4\n",
            "bytes": bytes(range(256)) * 50,
            "large": bytes(range(251)) * 30000,
            "directory/file": "",
            "programs.py": PROGRAMS,
        }
    )
    (shared_box.project / "link").symlink_to("directory")
    shared_box.jail("true")
    return shared_box


def outcome(box, line, shell, tmp_path):
    output = tmp_path / shell
    variables = {"SH": shell, "OUT": str(output), "PYTHON": PYTHON}
    result = box.host(line, env=variables, code=None, text=False)
    return result.returncode, result.stdout, result.stderr


@pytest.mark.parametrize("line", INVOCATIONS)
def test_gives_what_bash_gives(box, line, tmp_path):
    assert outcome(box, line, "shadowsh", tmp_path) == outcome(box, line, "bash", tmp_path)


@pytest.mark.parametrize(
    "line",
    [line for line in INVOCATIONS if any(w in line for w in ("Sig", "&-", "LANG", "kill -9"))],
)
def test_a_first_command_gives_what_bash_gives(box, line, tmp_path):
    """It goes through Python, which must leave no trace."""
    box.shadow("stop")
    assert outcome(box, line, "shadowsh", tmp_path) == outcome(box, line, "bash", tmp_path)


def test_the_table_runs_in_the_jail(box, tmp_path):
    _, where, _ = outcome(box, "$SH -c 'cat /proc/1/comm'", "shadowsh", tmp_path)
    assert where == b"init\n"
    assert box.host("command -v shadowsh").stdout == f"{SCRIPTS}/shadowsh\n"


def test_run_passes_arguments_untouched(box):
    words = ["a b", "", "--", "--quiet", "$HOME", "'", "\udcff"]
    result = box.shadow("run", "--", "printf", "[%s]", *words)
    assert result.stdout == "".join(f"[{word}]" for word in words)


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["sh", "-c", "exit 7"], 7),
        (["sh", "-c", "kill -9 $$"], 137),
        (["no-such-command"], 127),
        (["./lines"], 126),
    ],
)
def test_run_ends_as_bash_reports(box, command, code):
    box.shadow("run", "--", *command, code=code)


def test_run_leaves_no_trace_of_python(box):
    script = f"{STATE}; echo ${{LC_CTYPE-unset}}; yes | head -1"
    inside = box.shadow("run", "--", "bash", "-c", script, env={"LANG": "C"})
    assert (inside.stdout, inside.stderr) == (box.host(script, env={"LANG": "C"}).stdout, "")


def test_another_shell_can_be_chosen(box):
    result = box.jail("echo ${BASH_VERSION-none}", env={"SHADOWSH_SHELL": "dash"})
    assert result.stdout == "none\n"


def test_the_log_names_what_the_shell_ran(box):
    box.host("shadowsh script.sh -c release; shadowsh -c -o pipefail 'echo other' name")
    logged = [entry["command"] for entry in box.log()[-2:]]
    assert logged == ["bash script.sh -c release", "echo other"]
