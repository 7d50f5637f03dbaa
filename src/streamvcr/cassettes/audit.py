"""Finds the secrets in a file that is already on disk, and changes nothing else in it."""

import re
from dataclasses import replace

from streamvcr.cassettes import multipart, urls
from streamvcr.cassettes.model import Cassette, Interaction, Request
from streamvcr.cassettes.redaction import Redactor
from streamvcr.cassettes.secrets import Secrets
from streamvcr.streams.response import Response

_STAND_IN = re.compile(
    r"redact|scrub|filter|hidden|remove|dummy|fake|mock|test|example|placeholder|xxxx|\*\*\*"
    r"|api[-_ ]?key|token",
    re.IGNORECASE,
)
_RANDOM = re.compile(
    r"(?=[A-Za-z]{0,16}\d)[A-Za-z0-9]{12}|(?=[a-z]*[A-Z][a-z]*[A-Z]+[a-z])[A-Za-z]{20}"
)


class _RealSecrets(Secrets):
    """Projects put their own stand-ins, such as `test_api_key_value`, where a credential was."""

    def learn(self, value: str) -> None:
        if _RANDOM.search(value) or not _STAND_IN.search(value):
            super().learn(value)


class Audit(Redactor):
    """Keeps the headers and parameters that hold no secret, since a suite may match on them."""

    def __init__(self) -> None:
        super().__init__(_RealSecrets(), keep_headers=["*"])
        self.secrets.learn_environment()
        self.leaks: list[str] = []
        """Where secrets were found."""

    def cassette(self, cassette: Cassette) -> Cassette:
        for interaction in cassette.interactions:
            self.secrets.learn_request(interaction.request)
            self.secrets.learn_response(interaction.response)
        clean = [self._interaction(n, found) for n, found in enumerate(cassette.interactions)]
        return replace(cassette, interactions=clean)

    def url(self, url: str) -> str:
        probe = _RealSecrets()
        for value in urls.split_credentials(url)[1]:
            probe.learn(value)
        return super().url(url) if probe.values else self.text(url)

    def _interaction(self, number: int, interaction: Interaction) -> Interaction:
        old, known = multipart.with_fixed_boundary(interaction.request), len(self.leaks)
        request = self.request(replace(old, headers=_without_credentials(old.headers)))
        received = interaction.response
        response = self.response(replace(received, headers=_without_credentials(received.headers)))
        self.leaks += [f"request {number}, URL"] * (request.url != old.url)
        self._compare(f"request {number}", old, request)
        self._compare(f"response {number}", received, response)
        if len(self.leaks) == known:
            return interaction
        return replace(interaction, request=request, response=response)

    def _compare(self, place: str, old: Request | Response, new: Request | Response) -> None:
        changed = [name for name, value in old.headers.items() if new.headers.get(name) != value]
        self.leaks += [f"{place}, header {name}" for name in changed]
        self.leaks += [f"{place}, body"] * (old.body != new.body)


def redacted(interactions: list[Interaction]) -> list[Interaction]:
    """As a recording of ours would have kept them."""
    redactor = Redactor()
    redactor.secrets.learn_environment()
    once = [redactor.interaction(interaction) for interaction in interactions]
    return [redactor.again(interaction) for interaction in once]


def _without_credentials(headers: dict[str, str]) -> dict[str, str]:
    def is_credential(name: str) -> bool:
        (probe := _RealSecrets()).learn_headers({name: headers[name]})
        return bool(probe.values)

    return {name: value for name, value in headers.items() if not is_credential(name)}
