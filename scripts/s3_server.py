"""Starts MinIO on loopback, for the checks that need a real S3 server. It checks every signature."""

import contextlib
import os
import secrets
import subprocess
import tempfile
import time
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
import botocore.config
import botocore.exceptions
from local_servers import ServerError, free_port


@dataclass
class S3Server:
    url: str
    key_id: str
    secret: str
    region: str

    @property
    def port(self) -> int:
        return urllib.parse.urlsplit(self.url).port or 80

    def environment(self) -> dict[str, str]:
        """For a program that is to use this server, and no other setting of the user's for AWS or a proxy."""
        kept = {k: v for k, v in os.environ.items() if not k.startswith("AWS_") and not k.lower().endswith("_proxy")}
        return kept | {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": self.key_id,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": self.region,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def client(self) -> Any:
        """boto3's, so that togguf is checked against another implementation."""
        return boto3.client(
            "s3",
            endpoint_url=self.url,
            aws_access_key_id=self.key_id,
            aws_secret_access_key=self.secret,
            region_name=self.region,
            config=botocore.config.Config(proxies={}, retries={"total_max_attempts": 1}, defaults_mode="legacy"),
        )

    def upload_folder(self, folder: Path, bucket: str, prefix: str) -> None:
        """Makes the bucket if need be."""
        client = self.client()
        with contextlib.suppress(client.exceptions.BucketAlreadyOwnedByYou):
            client.create_bucket(Bucket=bucket)
        for file in sorted(folder.rglob("*")):
            if file.is_file():
                client.upload_file(str(file), bucket, f"{prefix}/{file.relative_to(folder)}".lstrip("/"))


@contextlib.contextmanager
def s3_server(prefix: Path, region: str = "us-east-1") -> Iterator[S3Server]:
    """`prefix` holds conda-forge's minio-server. The objects go with the server."""
    server = S3Server(f"http://127.0.0.1:{free_port()}", "togguf-test", secrets.token_urlsafe(30), region)
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile() as log:
        env = {
            "HOME": home,
            "MINIO_ROOT_USER": server.key_id,
            "MINIO_ROOT_PASSWORD": server.secret,
            "MINIO_SITE_REGION": region,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CI_CD": "1",  # lets it use the root disk, and little memory
        }
        command = [str(prefix / "bin/minio"), "server", "--quiet", f"--address=127.0.0.1:{server.port}", f"{home}/data"]
        process = subprocess.Popen(command, stdout=log, stderr=log, env=env)
        try:
            client, deadline = server.client(), time.monotonic() + 120
            while True:
                with contextlib.suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
                    client.list_buckets()
                    break
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise ServerError(f"minio did not start: {log.read()[-600:].decode(errors='replace')}")
                time.sleep(0.1)
            yield server
        finally:
            process.kill()
            process.wait()
