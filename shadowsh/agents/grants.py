"""All that one run of an agent is given beyond what a command has."""

import fnmatch
import glob
import os
from collections.abc import Mapping
from string import Template

from shadowsh.agents import rings
from shadowsh.agents.arguments import given
from shadowsh.agents.clouds import clouds_in_use
from shadowsh.agents.guard import Guard
from shadowsh.agents.home import AgentHome, read_host
from shadowsh.agents.programs import Programs
from shadowsh.agents.setup import Program, Setup, parse_document, plain_values, rule_for
from shadowsh.config.hosts import Rule, parse_rules
from shadowsh.config.profile import Profile
from shadowsh.hostgit import ask_git
from shadowsh.places import is_within
from shadowsh.secrets.dotenv import assignments
from shadowsh.secrets.variables import SHORTEST_SECRET, is_secret
from shadowsh.text.encodings import as_utf8
from shadowsh.text.quoting import name_some


class AgentGrants:
    """The variables, keys, hosts and files that an agent's profile and settings call for."""

    def __init__(
        self,
        profile: Profile,
        home: AgentHome,
        project: str,
        argv: list[str],
        environment: Mapping[str, str],
        stand_ins: Mapping[str, str] = {},
    ) -> None:
        """`argv[0]` is the program's path. `stand_ins` has the variables that are credentials."""
        self._profile, self._home, self._project = profile, home, project
        self._environment = environment
        self.files: list[str] = []  # that the person has named, outside the project
        self.dotenv: dict[bytes, bytes] = {}  # of each dotenv file, the agent's own lines
        self.extracts: dict[str, bytes] = {}  # of hidden files, the part that is the agent's
        self._patterns = profile.env
        self._stand_ins = stand_ins
        paths = map(home.on_host, profile.home_dotenv)
        self._in_home = {path: found[1] for path in paths if (found := read_host(path))}
        setup = self._read_setup(argv[1:])
        cloud_hosts = self._use_clouds(setup, argv[1:])

        self.variables = [
            n for n in environment if self._is_agent_variable(n) or n in setup.variables
        ]
        setup.read({name: environment[name] for name in self.variables})
        self.dotenv = {path: self._own_lines(data) for path, data in self.dotenv.items()}
        self.extracts |= {
            path: lines for path, data in self._in_home.items() if (lines := self._own_lines(data))
        }
        self._named_keys = setup.keys
        self.keys = {
            name: environment[name]
            for name in self.variables
            if name in profile.env
            or name in setup.keys
            or is_secret(os.fsencode(name), os.fsencode(environment[name]))
        }
        expanded = (Template(url).safe_substitute(environment) for url in setup.urls)
        self.hosts = {host: [rule] for host, rule in filter(None, map(rule_for, expanded))}
        self.hosts |= {host: parse_rules(host) for host in (*cloud_hosts, *profile.hosts)}
        # The agent may send its keys there, so no command's server may answer in their place.
        self.withheld_rules = [rule for _, rule in filter(None, map(rule_for, setup.ignored_urls))]

        own = [home.on_host(path) for path in profile.state]
        self.programs = Programs(setup.programs, project, environment, own)
        self.files = [path for path in self.files if self.programs.may_show(path)]
        self.install = [] if is_within(argv[0], project) else [*self.programs.install_of(argv[0])]
        self.guard = self._guard()

    @property
    def rules(self) -> tuple[Rule, ...]:
        """The network rules for every host that the agent may reach."""
        return tuple(rule for rules in self.hosts.values() for rule in rules)

    def is_own_key(self, name: str) -> bool:
        """Whether a variable is for the agent's provider, and not for one of its servers."""
        return name in self._named_keys or self._is_agent_variable(name)

    def _is_agent_variable(self, name: str) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern) for pattern in self._patterns)

    def _own_lines(self, dotenv: bytes) -> bytes:
        entries = ((os.fsdecode(k[2]), text) for k, text in assignments(as_utf8(dotenv)[0]) if k)
        return b"".join(
            f"{name}={self._stand_ins[name]}\n".encode() if name in self._stand_ins else text
            for name, text in entries
            if self._is_agent_variable(name)
        )

    def _read_dotenv(self, setup: Setup, data: bytes, *, is_own: bool) -> None:
        """Any line may name a cloud's region or login, but only the agent's lines a base URL."""
        setup.read(parse_document(self._own_lines(data)), is_own=is_own)
        if is_own:
            setup.values |= plain_values(as_utf8(data)[0].decode("utf-8", "replace"))

    def _use_clouds(self, setup: Setup, arguments: list[str]) -> list[str]:
        """Add the variables, login and helpers of the clouds in use. Returns their hosts."""
        values = {**self._environment, **setup.values}
        for _, model in given(("--model", "-m"), arguments):
            values["model"] = model
        hosts = []
        for cloud in clouds_in_use(self._profile, values):
            hosts += cloud.hosts
            self._patterns += cloud.env
            self.extracts |= cloud.files
            setup.urls += cloud.urls
            setup.programs += (Program("key helper", (line,), True) for line in cloud.helpers)
        return hosts

    def _read_setup(self, arguments: list[str]) -> Setup:
        """Read the agent's settings from home, other files, its arguments and the project."""
        setup, profile = Setup(), self._profile
        for document in self._home.documents:
            setup.read(document)
        for data in self._in_home.values():
            self._read_dotenv(setup, data, is_own=True)
        for pattern in profile.other_config:
            named = Template(pattern).safe_substitute(self._environment)
            named = self._home.on_host(named[2:]) if named.startswith("~/") else named
            for path in glob.glob(named) if named.startswith("/") else ():
                if pattern.startswith("$"):  # the person named it in a variable
                    self.files.append(path)
                if version := read_host(path):
                    root = os.path.dirname(os.path.dirname(path))
                    setup.read(parse_document(version[1]), plugin_root=root)

        setup.read(" ".join(arguments))
        inline = (
            self._environment[name] for name in self._environment if self._is_agent_variable(name)
        )
        for word in (*arguments, *inline):
            if word.startswith("{") or "=" in word:
                setup.read(parse_document(os.fsencode(word)))
        for path in (word.rpartition("=")[2] for word in arguments):
            is_file = path.startswith("/") and os.path.isfile(path)
            if is_file and not is_within(os.path.realpath(path), self._project):
                self.files.append(path)
                if path.endswith((".json", ".toml", ".yml", ".yaml")) and (
                    found := read_host(path)
                ):
                    setup.read(parse_document(found[1]))
        self._read_project(setup)
        return setup

    def _read_project(self, setup: Setup) -> None:
        """Add the agent's settings in the real project, not the staged ones, to `setup`.

        A tracked file may have come from anyone, so it does not count as the person's own.
        """
        names = [*self._profile.project_config, *self._profile.dotenv]
        present = {
            name: found[1] for name in names if (found := read_host(f"{self._project}/{name}"))
        }
        listed = ask_git(self._project, "ls-files", "-z", "--", *present) if present else b""
        for name, data in present.items():
            is_own = os.fsencode(name) not in listed.split(b"\0")
            if name in self._profile.dotenv:
                self.dotenv[os.fsencode(name)] = data
                self._read_dotenv(setup, data, is_own=is_own)
            else:
                setup.read(parse_document(data), is_own=is_own)

    def _guard(self) -> Guard:
        names = [*self._profile.project_config, *self._profile.dotenv]
        paths = [f"{self._project}/{name}" for name in names]  # which may be links
        paths += self.programs.in_project + self.path.split(":")
        real = (os.path.realpath(path) for path in paths if path)
        inside = (os.path.relpath(p, self._project) for p in real if is_within(p, self._project))
        return Guard(names, inside)

    @property
    def path(self) -> str:
        """The agent's PATH: the person's, without relative entries."""
        entries = self._environment.get("PATH", os.defpath).split(":")
        return ":".join(entry for entry in entries if entry.startswith("/"))

    def for_agent(self, filtered: dict[str, str]) -> dict[str, str]:
        """The agent's environment. `filtered` is what a command would get."""
        variables = filtered | {name: self._environment[name] for name in self.variables}
        for name in self._home.moving_variables:
            variables.pop(name, None)
        shell = variables.get("SHELL", "")
        variables["SHELL"] = shell if rings.is_shell(shell) and shell[:1] == "/" else "/bin/bash"
        private = dict.fromkeys(("XDG_RUNTIME_DIR", "TMUX_TMPDIR"), rings.PRIVATE)
        return variables | private | {"PATH": self.path} | self._profile.set

    def for_command(self, variables: dict[str, str], passed: tuple[str, ...]) -> dict[str, str]:
        """The environment of a command that the agent starts.

        It lacks the agent's keys, under whatever name, unless the person `passed` them.
        """
        keys = [key for name, key in self.keys.items() if name not in passed]
        keys = [key for key in keys if len(key) >= SHORTEST_SECRET]
        return {
            name: value
            for name, value in variables.items()
            if name in passed
            or not (name in self.keys or value == rings.PRIVATE or any(k in value for k in keys))
        }

    def line(self, *, has_second_ring: bool, is_sandbox_off: bool, can_nest: bool) -> str:
        """One line that tells the person what the agent gets, and whether its commands do too."""
        profile = self._profile
        parts = []
        if profile.state or profile.config or profile.login:
            parts.append("its own settings and login")
        files = [*self.files, *self.extracts]
        keys = sorted(self.keys.keys() - self._stand_ins.keys())
        parts += [name_some(names, 3) for names in (keys, files) if names]
        if stand_ins := sorted(filter(self.is_own_key, self._stand_ins)):
            parts.append(f"a stand-in for {name_some(stand_ins, 3)}")
        if self.hosts:
            parts.append(f"the network to {name_some([*self.hosts], 3)}")
        rest = "its commands get none of that" if has_second_ring else "so do its commands"
        sandbox = ""
        if profile.has_sandbox and is_sandbox_off:
            sandbox = "; its own sandbox is off"
        elif profile.has_sandbox:
            sandbox = "; its own sandbox is left as you set it"
            sandbox += "" if can_nest else ", and needs --nested if it is on"
        return f"{profile.title} gets {'; '.join(parts) or 'nothing more'}; {rest}{sandbox}"
