"""What an agent's own configuration tells it to run and to reach."""

import json
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from shadowsh.agents.documents import leaves
from shadowsh.config.hosts import Rule, parse_rules, spelled
from shadowsh.text.encodings import as_utf8

LARGEST = 16 << 20

_KEY_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "otelHeadersHelper")
_SECTIONS = {
    "hooks": "hook",
    **dict.fromkeys(("mcpServers", "mcp_servers", "mcp"), "server"),
    **dict.fromkeys(("statusLine", "fileSuggestion", "notify"), "helper"),
    **dict.fromkeys((*_KEY_HELPERS, "auth"), "key helper"),
}
_BASE_URL = r"(?:base[-_]?url|api[-_]?base|(?:openai|ollama|anthropic)_(?:host|endpoint))"
_NAMES_BASE_URL = re.compile(f".*{_BASE_URL}", re.IGNORECASE)
_SPELLS_BASE_URL = re.compile(rf"""{_BASE_URL}[\s"':=]+(https?://[^\s"']+)""", re.IGNORECASE)
_VARIABLE_KEYS = ("env_key", "bearer_token_env_var", "env_vars", "env_http_headers")
_VARIABLE = re.compile(r"(?:\$\{?|\{env:)([A-Za-z_]\w*)")
# A line of a dotenv file, or of the top level of YAML.
_ASSIGNMENT = re.compile(r"""(?m)^(?:export )?([\w-]+)(?:[ \t]*=|: )[ \t]*["']?([^\s"'\0]*)""")
_STRING_OR_EXTRA = re.compile(r'("(?:\\.|[^"\\])*+")|//[^\n]*|/\*.*?\*/|,(?=\s*[}\]])', re.DOTALL)


def parse_document(data: bytes) -> Any:
    """Parse JSON, which may have comments, or TOML. Anything else is returned as text."""
    text = as_utf8(data)[0].decode("utf-8", "replace")
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if text.lstrip().startswith(("{", "/")):
        plain = text
        for _ in range(2):  # a comment may follow a last comma
            plain = _STRING_OR_EXTRA.sub(lambda match: match[1] or "", plain)
        with suppress(ValueError, RecursionError):
            return json.loads(plain)
    with suppress(ValueError, RecursionError):
        return tomllib.loads(text)
    return text


def plain_values(document: Any) -> dict[str, str]:
    """The plain values of a document by dotted key, and the variables that it sets by name."""
    if isinstance(document, str):
        return dict(_ASSIGNMENT.findall(document))
    return {
        ".".join(key).removeprefix("env."): str(value)
        for key, value in leaves(document).items()
        if isinstance(value, (str, int)) and "\0" not in str(value)
    }


def rule_for(url: str) -> tuple[str, Rule] | None:
    """The host of a URL, and the network rule that allows it.

    None if the URL is not valid. The person chose the URL, so it may lead to their own machine or
    network.
    """
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        host = spelled(parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80))
        return host, parse_rules(host)[0]._replace(anywhere=True)
    return None


@dataclass(frozen=True)
class Program:
    """A command that the agent's configuration tells it to run."""

    kind: str  # hook, server, helper or key helper
    words: tuple[str, ...]  # one, if it is a line for a shell
    is_own: bool  # False if it came with the repository


@dataclass
class Setup:
    """The programs, URLs and environment variables found in an agent's configuration."""

    programs: list[Program] = field(default_factory=list)
    urls: list[str] = field(default_factory=list)
    ignored_urls: list[str] = field(default_factory=list)  # they came with the repository
    variables: set[str] = field(default_factory=set)
    keys: set[str] = field(default_factory=set)  # the variables that are said to hold a key
    values: dict[str, str] = field(default_factory=dict)  # by variable, or by dotted key

    def read(self, document: Any, *, is_own: bool = True, plugin_root: str = "") -> None:
        """Add what a parsed document names.

        Unless `is_own`, it came with the repository, and its hosts and variables are ignored.
        """
        found = Setup()
        if isinstance(document, str):
            found.urls = _SPELLS_BASE_URL.findall(re.sub(r"(?m)^\s*#.*", "", document))
        else:
            with suppress(RecursionError):  # nested too deeply: keep what was found so far
                found._walk(document, "", "")
        for program in found.programs:
            rooted = (
                re.sub(r"\$\{\w+_PLUGIN_ROOT}", lambda _: plugin_root, w) for w in program.words
            )
            spellings = {program.words, tuple(rooted) if plugin_root else program.words}
            self.programs += (Program(program.kind, words, is_own) for words in spellings)
        if is_own:
            self.urls += found.urls
            self.variables |= found.variables | found.keys
            self.keys |= found.keys
            self.values |= plain_values(document)
        else:
            self.ignored_urls += found.urls

    def _walk(self, node: Any, key: str, kind: str) -> None:
        """Collect from the node under `key`. `kind` is set inside a section that lists programs."""
        if isinstance(node, dict):
            command, arguments = node.get("command"), node.get("args")
            words = command if isinstance(command, list) else [command]
            if kind:
                self._add(kind, [*words, *(arguments if isinstance(arguments, list) else ())])
            for name, value in node.items():
                inner = key if key in _VARIABLE_KEYS else name
                self._walk(value, inner, kind or _SECTIONS.get(name, ""))
        elif isinstance(node, list):
            if key == "notify":
                self._add(kind, node)
            for each in node:
                self._walk(each, key, kind)
        elif isinstance(node, str):
            if key in _KEY_HELPERS:
                self._add(kind, [node])
            if _NAMES_BASE_URL.fullmatch(key) or (kind and key in ("url", "httpUrl")):
                self.urls.append(node)
            if key in _VARIABLE_KEYS:
                self.keys.add(node)
            elif key == "apiKey":
                self.keys.update(_VARIABLE.findall(node))
            elif kind or "{env:" in node:
                self.variables.update(_VARIABLE.findall(node))

    def _add(self, kind: str, words: list[Any]) -> None:
        if words and all(isinstance(word, str) and "\0" not in word for word in words):
            self.programs.append(Program(kind, tuple(words), is_own=True))
