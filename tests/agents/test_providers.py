"""The hosts, variables and logins that an agent gets for each way to reach a model."""

import hashlib
import json

import pytest

from shadowsh.agents.grants import AgentGrants
from shadowsh.agents.home import AgentHome
from shadowsh.agents.profiles import Profiles
from shadowsh.config.hosts import parse_rules
from shadowsh.config.settings import Settings
from shadowsh.policy.network import Rules

from agents.made_up import run_as
from support import write_files

BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1"}
VERTEX = {"CLAUDE_CODE_USE_VERTEX": "1"}
FOUNDRY = {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_RESOURCE": "own"}
IN_SETTINGS = {".claude/settings.json": json.dumps({"env": BEDROCK | {"AWS_PROFILE": "work"}})}
VERTEX_LINES = "GOOGLE_GENAI_USE_VERTEXAI=true\nGOOGLE_CLOUD_LOCATION='me-west1'\n"
VERTEX_LOGIN = '{"security": {"auth": {"selectedType": "vertex-ai"}}}'
CODEX_BEDROCK = """
model_provider = "amazon-bedrock"
model_providers.amazon-bedrock.aws.region = "us-east-2"
"""
AI = "aiplatform.googleapis.com"
GOOGLE_LOGIN = ".config/gcloud/application_default_credentials.json"
AWS = {
    ".aws/config": "[profile work]\nsource_profile = base\nregion = eu-west-3 # Paris\n"
    "[profile base]\nsso_session = firm\n[sso-session firm]\nsso_region = eu-north-1\n"
    "[profile prod]\nregion = sa-east-1\n",
    ".aws/credentials": "[prod]\naws_secret_access_key = prod-key\n"
    "[base]\naws_secret_access_key = base-key\n",
    f".aws/sso/cache/{hashlib.sha1(b'firm').hexdigest()}.json": "firm-token",
    ".aws/sso/cache/other.json": "prod-token",
}


@pytest.fixture
def grants_of(box, monkeypatch):
    monkeypatch.setenv("HOME", str(box.home))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)

    def make(line, environment):
        name, *arguments = line.split()
        profile = Profiles(Settings([])).all[name]
        home = AgentHome(str(box.root / "agent"), name, profile, environment)
        try:
            home.fill(str(box.project))
            argv = [f"{box.project}/agent", *arguments]
            return AgentGrants(profile, home, str(box.project), argv, environment)
        finally:
            home.close()

    return make


def reaches(grants, host):
    return Rules(grants.rules).allows(host, 443)


@pytest.mark.parametrize(
    ("name", "hosts"),
    [
        ("cline", "api.workos.com api.cline.bot auth.openai.com chatgpt.com"),
        ("opencode", "auth.openai.com chatgpt.com github.com api.githubcopilot.com"),
        ("aider", "api.github.com api.individual.githubcopilot.com"),
    ],
)
def test_the_hosts_of_each_login_are_allowed(grants_of, name, hosts):
    grants = grants_of(name, {})
    assert [host for host in hosts.split() if not reaches(grants, host)] == []


def test_the_go_preset_covers_where_its_proxy_redirects():
    assert Rules(tuple(parse_rules("go"))).allows("storage.googleapis.com", 443)


@pytest.mark.parametrize(
    ("line", "environment", "files", "host"),
    [
        ("claude", BEDROCK, {}, "bedrock-runtime.us-east-1.amazonaws.com"),
        ("claude", BEDROCK | {"AWS_REGION": "us-west-2"}, {}, "bedrock.us-west-2.amazonaws.com"),
        ("claude", BEDROCK | {"AWS_PROFILE": "work"}, AWS, "portal.sso.eu-north-1.amazonaws.com"),
        ("claude", BEDROCK | {"AWS_ENDPOINT_URL": "https://own.example"}, {}, "own.example"),
        ("claude", {}, AWS | IN_SETTINGS, "bedrock-runtime.eu-west-3.amazonaws.com"),
        ("claude", VERTEX | {"CLOUD_ML_REGION": "europe-west1"}, {}, f"europe-west1-{AI}"),
        ("claude", VERTEX | {"VERTEX_REGION_CLAUDE_5_OPUS": "asia-east1"}, {}, f"asia-east1-{AI}"),
        ("claude", VERTEX | {"CLOUD_ML_REGION": "eu"}, {}, "aiplatform.eu.rep.googleapis.com"),
        ("claude", FOUNDRY, {}, "own.services.ai.azure.com"),
        ("gemini", {}, {".env": VERTEX_LINES}, f"me-west1-{AI}"),
        ("gemini", {}, {".gemini/settings.json": VERTEX_LOGIN}, f"us-central1-{AI}"),
        ("codex", {}, {".codex/config.toml": CODEX_BEDROCK}, "bedrock-mantle.us-east-2.api.aws"),
        (
            "opencode -m amazon-bedrock/m",
            {"AWS_REGION": "us-west-2"},
            {},
            "bedrock.us-west-2.amazonaws.com",
        ),
        ("aider", {}, {".env": "OPENAI_API_BASE=https://llm.example.com/v1\n"}, "llm.example.com"),
    ],
)
def test_a_providers_host_is_allowed_once_it_is_chosen(
    box, grants_of, line, environment, files, host
):
    assert not reaches(grants_of(line.split()[0], {}), host)
    write_files(box.home, files)
    assert reaches(grants_of(line, environment), host)


@pytest.mark.parametrize("region", ["s3", "*", "a.example.com/", "us-east-1.s3", ""])
def test_what_is_no_region_makes_no_host(grants_of, region):
    usual = grants_of("claude", BEDROCK).hosts
    assert grants_of("claude", BEDROCK | {"AWS_REGION": region}).hosts == usual


def test_only_the_persons_own_choice_gives_a_clouds_login(box, grants_of):
    write_files(box.home, AWS)
    chosen = {"AWS_PROFILE": "work"}
    assert not grants_of("claude", chosen | {"CLAUDE_CODE_USE_BEDROCK": "0"}).extracts
    box.write({".claude/settings.json": json.dumps({"env": BEDROCK})})
    assert grants_of("claude", chosen).extracts
    box.commit_all()
    assert not (grants := grants_of("claude", chosen)).extracts and not grants.variables


def test_only_a_google_login_is_shown_as_one(box, grants_of):
    write_files(box.home, {GOOGLE_LOGIN: '{"type": "authorized_user"}', ".ssh/id": "key"})
    assert [*grants_of("claude", VERTEX).extracts] == [str(box.home / GOOGLE_LOGIN)]
    named = {"GOOGLE_APPLICATION_CREDENTIALS": str(box.home / ".ssh/id")}
    assert not grants_of("claude", VERTEX | named).extracts


def test_on_bedrock_the_agent_has_one_aws_profile_and_its_commands_none(box):
    write_files(box.home, AWS)
    look = "cat ~/.aws/c* ~/.aws/sso/cache/*; printenv AWS_PROFILE AWS_SECRET_ACCESS_KEY"
    program = f"""
        files = [path.read_text() for path in home.glob(".aws/**/*") if path.is_file()]
        print(json.dumps([os.environ["AWS_PROFILE"], "".join(files), sh({look!r})]))
    """
    variables = BEDROCK | {"AWS_PROFILE": "work", "AWS_SECRET_ACCESS_KEY": "made-up-aws-key"}
    result = run_as(box, "claude", program, env=variables)
    profile, files, commands = json.loads(result.stdout)
    assert (profile, commands) == ("work", "")
    assert "base-key" in files and "firm-token" in files and "prod" not in files
    assert ".aws/" in result.stderr.splitlines()[0]
    assert run_as(box, "claude", "print(*home.glob('.aws/*'))").stdout == "\n"


@pytest.mark.parametrize("name", ["gemini", "aider"])
def test_an_agent_gets_only_its_own_lines_of_the_dotenv_in_home(box, name):
    write_files(box.home, {".env": "GEMINI_API_KEY=made-up-key\nDATABASE=private\n"})
    program = "print((home / '.env').read_text(), sh('cat ~/.env || echo none'))"
    assert run_as(box, name, program).stdout == "GEMINI_API_KEY=made-up-key\n none\n"
