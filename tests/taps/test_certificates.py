"""Putting off the root certificates changes nothing that a connection or its owner can see."""

import ssl

import certifi
import httpx2
import pytest
import trustme

from streamvcr import use_cassette


@pytest.fixture
def authority(tmp_path):
    """A private authority, and a bundle of the usual size that trusts it too."""
    authority, bundle = trustme.CA(), tmp_path / "bundle.pem"
    bundle.write_bytes(certifi.contents().encode() + authority.cert_pem.bytes())
    return authority, str(bundle)


def test_a_context_that_outlives_its_cassette_verifies_as_usual(provider, authority, tmp_path):
    issuer, bundle = authority
    with use_cassette(tmp_path / "none.json"):
        *_, trusting, strict = (
            ssl.create_default_context(cafile=path) for path in [bundle, certifi.where()] * 2
        )
        assert ssl.SSLContext.cert_store_stats(trusting)["x509"] == 0
    provider.use_tls(issuer)
    assert httpx2.get(provider.url, verify=trusting).is_success
    with pytest.raises(httpx2.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        httpx2.get(provider.url, verify=strict)


def test_certificates_can_be_listed_and_added_and_a_bad_file_fails_at_once(authority, tmp_path):
    issuer, bundle = authority
    expected = len(ssl.create_default_context(cafile=bundle).get_ca_certs())
    with use_cassette(tmp_path / "none.json"):
        for _ in range(2):
            context = ssl.create_default_context(cafile=certifi.where())
            issuer.configure_trust(context)
            assert len(context.get_ca_certs()) == expected
        ssl.create_default_context(cafile=bundle)
        (tmp_path / "bundle.pem").write_text("x" * 100_000)
        with pytest.raises(ssl.SSLError):
            ssl.create_default_context(cafile=bundle)
