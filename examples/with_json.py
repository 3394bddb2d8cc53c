"""Driving `shadow` as a program in any language would. Run it in a project:

    python examples/with_json.py make format

It applies what the command changed, unless that deletes something or is sensitive.
"""

import json
import subprocess
import sys


def shadow(verb: str, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        ["shadow", verb, "--session", "example", *arguments], stdout=subprocess.PIPE
    )


def main(command: list[str]) -> int:
    if code := shadow("run", "--quiet", "--", *command).returncode:
        return code
    changes = json.loads(shadow("status", "--json").stdout)["changes"]
    risky = [c["path"] for c in changes if c["kind"] == "deleted" or "sensitive" in c["flags"]]
    if risky:
        print(f"left staged because of {risky!r}; see: shadow review --session example")
        return 3
    applied = shadow("apply", "--all", "--yes", "--json")
    print(f"applied {len(json.loads(applied.stdout)['applied'])}")
    return applied.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
