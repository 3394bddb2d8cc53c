"""Best of N: run an agent several times at once, and keep the smallest change that passes.

    python examples/best_of_n.py 3 'npm test' fix-login claude -p 'Fix the login test'

The arguments are the number of attempts, the check, the branch to make, and the agent's command.
Your files stay as they are. Every attempt stays too, until you remove its session.
"""

import sys

from shadowsh import Session


def main(count: int, check: str, branch: str, command: list[str]) -> int:
    session = Session()
    results = session.attempt(command, count, check=check, timeout=30 * 60)
    passed = [each for each in results if each["exit_code"] == each["check"] == 0 and each["files"]]
    if not passed:
        for each in results:
            print(f"{each['session']}: exit code {each['exit_code']}, check {each['check']}")
        return 1
    best = min(passed, key=lambda each: each["insertions"] + each["deletions"])
    outcome = Session(session.project, best["session"]).apply(branch=branch)
    if outcome["held"]:
        print(f"it has sensitive changes; see: shadow review --session {best['session']}")
        return 3
    print(f"{best['session']} is now the branch {branch}")
    return 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4:]))
