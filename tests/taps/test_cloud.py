"""Bedrock and Vertex replay on a machine that has no cloud account."""

import os

import boto3
import google.auth
import google.oauth2.credentials
import httpx
import pytest
from google import genai
from google.auth.transport.requests import Request as GoogleTransport
from support.provider import Reply, says
from taps.sdks import boto3_sync, heard

from streamvcr.cassettes import credentials, urls
from streamvcr.cassettes.model import Request

TOKEN = "synthetic0token1of2some3length"


@pytest.fixture(autouse=True)
def _no_account(monkeypatch, tmp_path, provider):
    """Whatever looks for credentials finds the provider, which notes it."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "GCLOUD_", "GEMINI_", "CLOUD")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("HOME", "USERPROFILE", "CLOUDSDK_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
        monkeypatch.setenv(name, provider.url.removeprefix("http://"))
    endpoint = f"{provider.url}/token"
    monkeypatch.setattr(google.oauth2.credentials, "_GOOGLE_OAUTH2_TOKEN_ENDPOINT", endpoint)
    provider.default = lambda seen: says(seen, "Hello")


def test_bedrock_replays_for_another_region_and_account(provider, cassette):
    model = "arn:aws:bedrock:{}:inference-profile/m".format
    with cassette("once"):
        heard(boto3_sync(provider.url, model=model("eu-west-1:111111111111")))
    with cassette():
        deltas = boto3_sync(provider.url, boto3.Session(), model("us-west-2:222222222222"))
        assert heard(deltas) == ("Hello", None)
    assert len(provider.seen) == 1


def test_vertex_replays_for_another_project(provider, cassette):
    def ask(**account):
        options = {"base_url": provider.url}
        with genai.Client(vertexai=True, http_options=options, **account) as client:
            return heard(
                e.text for e in client.models.generate_content_stream(model="m", contents="?")
            )

    signed_in = google.oauth2.credentials.Credentials("dummy")
    with cassette("once"):
        ask(project="mine", location="europe-west4", credentials=signed_in)
    with cassette():
        _, project = google.auth.default()
        assert ask(project=project, location="us-central1") == ("Hello", None)
    assert ["/projects/mine/" in seen.path for seen in provider.seen] == [True]


def test_oauth_and_sts_get_made_up_answers(provider, cassette):
    with cassette() as deck:
        found, _ = google.auth.default()
        found.token = None
        found.refresh(GoogleTransport())
        sts = boto3.Session().client("sts", endpoint_url=provider.url)
        role = sts.assume_role(RoleArn="arn:aws:iam::111111111111:role/r", RoleSessionName="test")
        sso = boto3.Session().client("sso", endpoint_url=provider.url)
        login = sso.get_role_credentials(roleName="r", accountId="1", accessToken="dummy")
    tokens = (
        found.token,
        role["Credentials"]["SessionToken"],
        login["roleCredentials"]["sessionToken"],
    )
    assert set(tokens) == {credentials.PLACEHOLDER}
    assert not provider.seen
    assert not deck.requests


def test_a_wider_fixture_can_sign_in(provider, cassette):
    with cassette() as deck:
        deck.suspended = True
        answer = httpx.post(f"{provider.url}/token", data={"grant_type": "refresh_token"})
    assert answer.json()["access_token"] == credentials.PLACEHOLDER


@pytest.mark.parametrize(
    ("target", "body", "answer"),
    [
        ("/token", "grant_type=refresh_token", f'{{"access_token": "{TOKEN}"}}'),
        ("/token", '{"grantType": "refresh_token"}', f'{{"accessToken": "{TOKEN}"}}'),
        ("/v1/a:generateAccessToken", "{}", f'{{"accessToken": "{TOKEN}"}}'),
        ("/", "Action=AssumeRoleWithWebIdentity", f"<SessionToken>{TOKEN}</SessionToken>"),
        ("/federation/credentials", "", f'{{"roleCredentials": {{"secretAccessKey": "{TOKEN}"}}}}'),
    ],
)
def test_a_live_exchange_leaves_no_token(target, body, answer, provider, url, cassette, path):
    provider.script = [Reply([answer.encode()], headers={}), Reply.json({"echo": TOKEN})]
    with cassette("once") as deck:
        assert httpx.post(provider.url + target, content=body).text == answer
        httpx.post(url)
    assert [request.url for request in deck.requests] == [url]
    assert "echo" in path.read_text()
    assert TOKEN not in path.read_text()


@pytest.mark.parametrize(
    "body", [b'{"prompt": "a=b&grant_type=c"}', b'{"tools": [{"grant_type": "string"}]}']
)
def test_a_prompt_about_oauth_is_no_exchange(body, url):
    assert credentials.token_answer(Request("POST", url, body=body)) is None


def test_placeholders_last_for_one_replay_and_never_meet_a_recording(cassette, monkeypatch):
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "")
    before = dict(os.environ)
    with cassette():
        assert os.environ["AWS_EC2_METADATA_DISABLED"].lower() == "true"
        assert os.environ["AWS_ACCESS_KEY_ID"] == credentials.PLACEHOLDER
        assert "AWS_DEFAULT_REGION" not in os.environ
        with cassette("all"):
            assert os.environ.items() <= before.items()
    assert os.environ == before


@pytest.mark.parametrize(
    ("template", "mine", "yours"),
    [
        ("bedrock-runtime.{}.amazonaws.com/model/m/converse", "eu-west-1", "us-placeholder-1"),
        ("{}aiplatform.googleapis.com/v1/publishers/p/models/m", "us-east5-", ""),
        ("aiplatform.googleapis.com/v1/{}publishers/p/models/m", "projects/a/locations/b/", ""),
        ("aiplatform.googleapis.com/v1/projects/{}/locations/global/endpoints/m", "a", "b"),
        ("{}.openai.azure.com/openai/deployments/m", "mine", "yours"),
    ],
)
def test_only_the_account_is_ignored_in_a_url(template, mine, yours):
    recorded = urls.comparable(f"https://{template.format(mine)}")
    assert urls.comparable(f"https://{template.format(yours)}") == recorded
    assert urls.comparable(f"https://{template.format(mine)}2") != recorded


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("/model/v1%3A0/converse", "/model/v1:0/converse", True),
        ("/model/profile%2fname", "/model/profile%2Fname", True),
        ("/?b=x+y&a=%3A", "/?a=:&b=x%20y", True),
        ("/model/profile%2Fname", "/model/profile/name", False),
        ("/?a=1%26b=2", "/?a=1&b=2", False),
    ],
)
def test_only_an_escaped_delimiter_makes_another_url(one, other, same):
    assert (urls.comparable(f"http://h{one}") == urls.comparable(f"http://h{other}")) == same
