"""Build hook: compiles the two native programs into the wheel."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCES = {
    "shadowsh": ["shadowsh.c", "locate.c", "rings.c", "inherit.c", "program.c", "wire.c"],
    "shadowsh-init": ["init.c", "inherit.c", "program.c", "wire.c"],
}
FLAGS = ["-std=gnu11", "-O2", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-fstack-protector-strong", "-s"]


def find_compiler() -> list[str]:
    chosen = os.environ.get("CC")
    for candidate in [chosen] if chosen else ["cc", "gcc", "clang"]:
        command = shlex.split(candidate)
        if shutil.which(command[0]):
            return command
    sys.exit(
        "shadowsh: building from source needs a C compiler, and none was found\n"
        "hint: install gcc (Debian, Ubuntu: apt install gcc libc6-dev), or install a wheel"
    )


class NativePrograms(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux":
            sys.exit("shadowsh runs on Linux only: use WSL 2, or a Linux virtual machine")
        compiler = find_compiler()
        sources = Path(self.root, "shadowsh", "launcher")
        self.output = Path(tempfile.mkdtemp(prefix="shadowsh-build-"))
        is_static = True
        for name, files in SOURCES.items():
            command = [
                *compiler,
                *FLAGS,
                *shlex.split(os.environ.get("CFLAGS", "")),
                f'-DSHADOWSH_VERSION="{self.metadata.version}"',
                *(str(sources / file) for file in files),
                *("-o", str(self.output / name)),
            ]
            # Static, they start sooner and run on any distribution. Not each has a static libc.
            if subprocess.run([*command, "-fPIE", "-static-pie"], capture_output=True).returncode:
                subprocess.run(command, check=True)
                is_static = False

        init = self.output / "shadowsh-init"
        if version == "editable":
            (sources / init.name).unlink(missing_ok=True)  # a live session may be running it
            shutil.copy(init, sources)
        else:
            build_data["force_include"][str(init)] = "shadowsh/launcher/shadowsh-init"
            build_data["force_include"][str(Path(self.root, "shellrc"))] = "shadowsh/shellrc"
        build_data["shared_scripts"][str(self.output / "shadowsh")] = "shadowsh"
        build_data["pure_python"] = False
        is_portable = is_static and platform.libc_ver()[0] == "glibc"
        system = "manylinux_2_17" if is_portable else "linux"
        build_data["tag"] = f"py3-none-{system}_{platform.machine()}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.output)
