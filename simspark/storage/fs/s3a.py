"""How Spark's S3 connector reaches a bucket, in the words of `deltalake`, which has a client of its own."""

from typing import Any

from simspark.errors import InputError

Java = Any  # Py4J makes its objects' members at run time

_ENCRYPTIONS = {"": "", "AES256": "AES256", "SSE-KMS": "aws:kms", "DSSE-KMS": "aws:kms:dsse"}
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def s3a_settings(files: Java) -> dict[str, str]:
    """Empty for another connector, such as EMR's."""
    if files.getClass().getSimpleName() != "S3AFileSystem":
        return {}

    def setting(*names: str) -> str:
        return next(filter(None, (files.getConf().get(f"fs.s3a.{name}") for name in names)), "")

    endpoint = setting("endpoint")
    if endpoint == "s3.amazonaws.com":  # Spark 3.5 sets it by itself, and only S3A follows its redirects
        endpoint = ""
    if endpoint and "://" not in endpoint:
        endpoint = f"{'http' if setting('connection.ssl.enabled') == 'false' else 'https'}://{endpoint}"
    encryption = setting("encryption.algorithm", "server-side-encryption-algorithm")
    if encryption not in _ENCRYPTIONS:
        raise InputError(
            f"Spark encrypts this bucket with {encryption}, which a Delta folder cannot have without "
            "Spark's Delta connector. Add the connector, and write to table:NAME."
        )
    settings = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": setting("endpoint.region"),
        "aws_server_side_encryption": _ENCRYPTIONS[encryption],
        "aws_sse_kms_key_id": setting("encryption.key", "server-side-encryption.key") * ("KMS" in encryption),
        **_keys_in_use(files),
    }
    return {name: value for name, value in settings.items() if value}


def _keys_in_use(files: Java) -> dict[str, str]:
    """Those that it signs with, from a role, a credential store or any other provider."""
    if "getS3AInternals" in dir(files):  # Hadoop 3.4, with the second version of Amazon's library
        keys = files.getS3AInternals().shareCredentials("simspark").resolveCredentials()
        getters = ("accessKeyId", "secretAccessKey", "sessionToken")
    else:
        keys = files.shareCredentials("simspark").getCredentials()
        getters = ("getAWSAccessKeyId", "getAWSSecretKey", "getSessionToken")
    return {name: getattr(keys, get)() for name, get in zip(_KEYS, getters, strict=True) if get in dir(keys)}
