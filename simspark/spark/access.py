"""Opening files from Python, where that is certain to be the very access that Spark was given."""

import re
from dataclasses import dataclass
from urllib.parse import urlparse

import pyarrow as pa
from pyarrow import fs
from pyspark.sql import SparkSession

from simspark.spark.cluster import is_classic
from simspark.spark.private import connector_settings

_S3A = "org.apache.hadoop.fs.s3a.S3AFileSystem"
_PLAIN_KEYS = re.compile(r"org\.apache\.hadoop\.fs\.s3a\.(Simple|Temporary)AWSCredentialsProvider")
# The settings that are carried over, and those that only tune the connector. Any other, such as a role,
# an encryption key, a proxy or a signer, may change who asks or how.
_UNDERSTOOD = re.compile(
    r"(access|secret)\.key|session\.token|aws\.credentials\.provider|endpoint(\.region)?|path\.style\.access|impl"
    r"|(bucket|connection|committer|threads|multipart|attempts|retry|fast\.upload|buffer|block|readahead|vectored"
    r"|experimental\.input|directory\.marker|downgrade\.syncable|max\.total|executor|paging|list)(\..*)?"
)
_AMAZON = ("", "s3.amazonaws.com")  # Spark 3.5 sets the second by itself


@dataclass(frozen=True)
class Access:
    """It holds keys, and travels to the tasks as Spark's own settings do."""

    filesystem: fs.FileSystem | None = None  # None for a mounted disk

    def key(self, path: str) -> str:
        """The path as the filesystem takes it."""
        return path.partition("://")[2] if self.filesystem else re.sub("^file:/+", "/", path)

    def open(self, path: str) -> pa.NativeFile:
        return (
            self.filesystem.open_input_file(self.key(path)) if self.filesystem else pa.OSFile(self.key(path))
        )


def direct_access(spark: SparkSession, path: str) -> Access | None:
    """None where only Spark's connector can be trusted to reach the path, which has a scheme or is local."""
    if not is_classic(spark):
        return None
    scheme = urlparse(path).scheme
    if scheme in ("", "file"):
        return Access()
    if scheme not in ("s3", "s3a", "s3n"):
        return None
    connector, changed, providers = connector_settings(spark, path, "fs.s3a.", "aws.credentials.provider")
    filesystem = _as_s3a_would(changed, providers) if connector == _S3A else None
    return filesystem and Access(filesystem)


def _as_s3a_would(settings: dict[str, str], providers: str) -> fs.S3FileSystem | None:
    """`settings` are those that differ from Hadoop's defaults."""
    first, *others = (name.strip() for name in providers.split(","))
    token = settings.get("session.token")
    # S3A takes the first provider that has what it needs.
    if "Temporary" in first and not token and others:
        first = others[0]
    if not (
        _PLAIN_KEYS.fullmatch(first)
        and bool(token or "Simple" in first)
        and {"access.key", "secret.key"} <= settings.keys()
        and all(map(_UNDERSTOOD.fullmatch, settings))
    ):
        return None
    endpoint, region = settings.get("endpoint", ""), settings.get("endpoint.region")
    if not region and (endpoint in _AMAZON or "amazonaws." in endpoint):
        return None  # only S3A knows where it has found the bucket
    return fs.S3FileSystem(
        access_key=settings["access.key"],
        secret_key=settings["secret.key"],
        session_token=token if "Temporary" in first else None,
        region=region or "us-east-1",
        endpoint_override=None if endpoint in _AMAZON else endpoint,
        scheme="http" if settings.get("connection.ssl.enabled") == "false" else "https",
        force_virtual_addressing=settings.get("path.style.access") != "true",
        request_timeout=200,  # as S3A. Arrow's few seconds are too short for a store to copy a large file
    )
