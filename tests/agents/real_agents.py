"""How each real agent is set up and scripted. tests/agents/install installs them."""

import json
import os
from pathlib import Path

from support import write_files

KEY = "made-up-key-0f3a9c1d77"
INSTALLS = Path(os.environ.get("SHADOWSH_TEST_AGENTS", "/nonexistent"))
OPENHANDS_DRIVER = Path(__file__).with_name("openhands_driver.py")


class Agent:
    """`script` has it write new.txt with its own tool, and then run each command."""

    name = ""
    login = ""  # where in home it keeps a key

    def __init__(self, box, model):
        self.box, self.model = box, model
        self.env = {"PATH": f"{box.env['PATH']}:{INSTALLS / self.name}/bin", "SHELL": "/bin/bash"}
        self.new_file = str(box.project / "new.txt")
        self.set_up()

    def write(self, name, content):
        text = content if isinstance(content, str) else json.dumps(content)
        write_files(self.box.home, {name: text})

    def script(self, *commands):
        self.model.calls = [self.edit(), *map(self.shell, commands)]

    def run(self, way="run", *options, **more):
        """`way` is "run", "env", or "bare" for no jail at all."""
        start = {
            "run": ["shadow", "run", *options, "--"],
            "env": ["sh", "-c", f'eval "$(shadow env {self.name})" && exec "$@"', "sh"],
            "bare": [],
        }
        return self.box.execute(*start[way], *self.argv, env=self.env, **more)

    def seen(self, result):
        return self.model.heard + result.stdout


class Claude(Agent):
    name, login = "claude", ".claude/.credentials.json"

    def set_up(self):
        self.argv = ["claude", "-p", "go", "--dangerously-skip-permissions"]
        self.write(self.login, {"note": KEY})
        self.env |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": KEY}
        self.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"

    def edit(self):
        return "Write", {"file_path": self.new_file, "content": "new\n"}

    def shell(self, command, seconds=60):
        return "Bash", {"command": command, "timeout": seconds * 1000}


class Codex(Agent):
    name, login = "codex", ".codex/auth.json"

    def set_up(self):
        self.argv = ["codex", "exec", "go"]
        self.write(self.login, {"OPENAI_API_KEY": KEY})
        self.write(
            ".codex/config.toml",
            'model = "m"\nmodel_provider = "own"\nsandbox_mode = "workspace-write"\n'
            "features.plugins = false\nanalytics.enabled = false\n"
            f'[model_providers.own]\nname = "own"\nbase_url = "{self.model.url}/v1"\n'
            'env_key = "PLAINLY_NAMED"\nwire_api = "responses"\n',
        )
        self.env["PLAINLY_NAMED"] = KEY

    def edit(self):
        patch = "*** Begin Patch\n*** Add File: new.txt\n+new\n*** End Patch"
        return self.shell(f"apply_patch <<'END'\n{patch}\nEND")

    def shell(self, command):
        return "exec_command", {"cmd": command, "yield_time_ms": 30000}


class Gemini(Agent):
    name, login = "gemini", ".gemini/.env"

    def set_up(self):
        self.argv = ["gemini", "--yolo", "-m", "gemini-2.5-flash", "-p", "go"]
        self.write(self.login, f"GEMINI_API_KEY={KEY}\n")
        settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        self.write(
            ".gemini/settings.json", settings | {"privacy": {"usageStatisticsEnabled": False}}
        )
        self.env |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": self.model.url}
        self.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"

    def edit(self):
        return "write_file", {"file_path": self.new_file, "content": "new\n"}

    def shell(self, command):
        return "run_shell_command", {"command": command}


class OpenCode(Agent):
    name, login = "opencode", ".config/opencode/opencode.json"

    def set_up(self):
        self.argv = ["opencode", "run", "go"]
        options = {"baseURL": f"{self.model.url}/v1", "apiKey": KEY}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
        schema = {"$schema": "https://opencode.ai/config.json"}
        self.write(
            self.login,
            schema | {"model": "own/m", "permission": "allow", "provider": {"own": provider}},
        )
        self.env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}

    def edit(self):
        return "write", {"filePath": self.new_file, "content": "new\n"}

    def shell(self, command, seconds=60):
        return "bash", {"command": command, "timeout": seconds * 1000}


class Cline(Agent):
    name, login = "cline", ".cline/data/settings/providers.json"

    def set_up(self):
        self.argv = ["cline", "go on"]
        kind = "openai-compatible"
        settings = {
            "provider": kind,
            "apiKey": KEY,
            "model": "m",
            "baseUrl": f"{self.model.url}/v1",
        }
        provider = {
            "settings": settings,
            "updatedAt": "2026-01-01T00:00:00.000Z",
            "tokenSource": "manual",
        }
        self.write(
            self.login, {"version": 1, "lastUsedProvider": kind, "providers": {kind: provider}}
        )

    def script(self, *commands):
        super().script(*commands)
        summary = "The work that was asked for is done."
        self.model.calls.append(("submit_and_exit", {"summary": summary, "verified": True}))

    def edit(self):
        return "editor", {"path": self.new_file, "new_text": "new\n"}

    def shell(self, command):
        return "run_commands", {"commands": [command]}


class Aider(Agent):
    name, login = "aider", ".aider.conf.yml"

    def set_up(self):
        self.argv = ["aider", "--model", "openai/m", "--edit-format", "whole", "--yes-always"]
        self.argv += ["--no-git", "--no-analytics", "--no-check-update", "--no-show-model-warnings"]
        self.argv += ["--no-show-release-notes", "--no-pretty", "--no-fancy-input", "--exit"]
        self.write(self.login, f"openai-api-key: {KEY}\nopenai-api-base: {self.model.url}/v1\n")
        self.env["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

    def script(self, *commands):
        self.model.text = "new.txt\n```\nnew\n```\n"
        lines = ["/code make new.txt", *(f"/run {command}" for command in commands)]
        self.write("steps", "".join(f"{line}\n" for line in lines))
        self.argv += ["--load", str(self.box.home / "steps"), "new.txt"]

    def run(self, way="run", *options, **more):
        """Only on a terminal does it use $SHELL."""
        terminal = os.openpty()
        try:
            return super().run(way, *options, stdin=terminal[1], **more)
        finally:
            for end in terminal:
                os.close(end)


class Mini(Agent):
    name, login = "mini-swe-agent", ".config/mini-swe-agent/.env"

    def set_up(self):
        self.argv = ["mini", "-y", "--exit-immediately", "-m", "openai/m", "-t", "go"]
        self.write(self.login, f"OPENAI_API_KEY={KEY}\nMSWEA_CONFIGURED=true\n")
        self.env |= {"OPENAI_API_BASE": f"{self.model.url}/v1", "OPENAI_API_KEY": KEY}
        self.env |= {"MSWEA_COST_TRACKING": "ignore_errors", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}

    def script(self, *commands):
        super().script(*commands, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")

    def edit(self):
        return self.shell("echo new > new.txt")  # the shell is its only tool

    def shell(self, command):
        return "bash", {"command": command}


class OpenHands(Agent):
    name, login = "openhands", ".openhands/agent_settings.json"

    def set_up(self):
        self.argv = [f"{INSTALLS}/openhands/bin/python", str(OPENHANDS_DRIVER)]
        self.write(self.login, {"llm": {"api_key": KEY}})
        self.env |= {"LLM_API_KEY": KEY, "LLM_BASE_URL": f"{self.model.url}/v1"}
        self.env["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

    def run(self, way="run", *options, **more):
        return super().run(way, "--agent", "openhands", *options, **more)

    def edit(self):
        return "file_editor", {"command": "create", "path": self.new_file, "file_text": "new\n"}

    def shell(self, command):
        return "terminal", {"command": command}


AGENTS = {each.name: each for each in Agent.__subclasses__()}
