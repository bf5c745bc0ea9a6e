"""Which of S3A's settings Python may copy. tests/storage/on_servers.py tries them on a server."""

import pytest

from simspark.spark.access import _as_s3a_would

KEYS = {"access.key": "a", "secret.key": "b", "endpoint": "http://127.0.0.1:9", "path.style.access": "true"}
SIMPLE, TEMPORARY = (
    f"org.apache.hadoop.fs.s3a.{kind}AWSCredentialsProvider" for kind in ("Simple", "Temporary")
)
USUAL = f"{TEMPORARY},\n {SIMPLE}, org.apache.hadoop.fs.s3a.auth.IAMInstanceCredentialsProvider"


@pytest.mark.parametrize(
    ("more", "providers", "token"),
    [({}, USUAL, ""), ({"session.token": "t"}, USUAL, "t"), ({"session.token": "t"}, SIMPLE, "")],
)
def test_plain_keys_are_carried_over(more, providers, token, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    [given] = _as_s3a_would(KEYS | {"connection.maximum": "9"} | more, providers).__reduce__()[1]
    assert (given["access_key"], given["secret_key"], given["session_token"] or "") == ("a", "b", token)
    assert given["endpoint_override"] == KEYS["endpoint"]


@pytest.mark.parametrize(
    ("settings", "providers"),
    [
        (KEYS, "org.apache.hadoop.fs.s3a.auth.AssumedRoleCredentialProvider"),
        (KEYS, f"com.example.Vault, {SIMPLE}"),
        (KEYS, TEMPORARY),
        ({"endpoint": KEYS["endpoint"]}, USUAL),
        (KEYS | {"endpoint": "s3.amazonaws.com"}, USUAL),
        *(
            (KEYS | {key: "x"}, USUAL)
            for key in ("assumed.role.arn", "encryption.key", "proxy.host", "credential.store")
        ),
    ],
)
def test_anything_else_is_left_to_the_connector(settings, providers):
    assert _as_s3a_would(settings, providers) is None
