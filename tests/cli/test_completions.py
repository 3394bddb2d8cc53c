from pathlib import Path

import pytest

COMPLETIONS = Path(__file__).parents[2] / "completions"
FILES = {"bash": "shadow.bash", "zsh": "_shadow", "fish": "shadow.fish"}
STARTS = {
    "bash": (["bash", "--norc"], "source {}"),
    "zsh": (["zsh", "-f"], "autoload compinit; compinit -uD; source {}"),
    "fish": (["fish", "-N"], "source {}"),
}


@pytest.mark.parametrize("shell", FILES)
def test_the_kept_script_is_the_generated_one(shared_box, shell):
    assert (COMPLETIONS / FILES[shell]).read_text() == shared_box.shadow(
        "completions", shell
    ).stdout


@pytest.mark.parametrize("shell", FILES)
def test_tab_completes_verbs_options_staged_paths_and_sessions(box, shell):
    box.shadow("run", "--session", "feature", "--", "touch", "staged file", "$(touch planted)")
    argv, load = STARTS[shell]
    with box.screen(*argv) as screen:
        screen.press(f"{load.format(COMPLETIONS / FILES[shell])}; echo loaded | rev\r", "dedaol")
        screen.press("shadow disc\t", "shadow discard")
        screen.press("--ses\t", "--session")
        screen.press("fea\t", "feature")
        screen.press("sta\t", r"staged\\ file")
        screen.press("--yes\r", "discarded 1 change")
    assert list(box.project.iterdir()) == []
