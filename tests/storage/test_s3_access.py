"""Public, Requester Pays and KMS buckets, on a loopback mock that answers as AWS does."""

import base64
import hashlib
import io
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from helpers import cli, hiss, read_lines, wav_bytes

import batfm
from batfm.corpus.stage import staged_name
from batfm.storage import s3, s3_transfer

WAV = wav_bytes(hiss(0.3))


def crc64nvme(data):
    """Bit by bit, so that it shares no code with the library that batfm uses."""
    crc = ones = 2**64 - 1
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x9A6C9329AC4BC9B5 if crc & 1 else 0)
    return (crc ^ ones).to_bytes(8)


def encoded(digest):
    return base64.b64encode(digest).decode()


class Buckets(BaseHTTPRequestHandler):
    """Each of `public`, `private` and `paid` holds `a.wav` under KMS. `secret.wav` is forbidden."""

    def do_GET(self):
        bucket, _, key = urlsplit(self.path).path[1:].partition("/")
        is_signed = "Authorization" in self.headers
        pays = self.headers["x-amz-request-payer"] == "requester"
        self.server.requests.append((bucket, is_signed, pays))
        allowed = {"public": True, "private": is_signed, "paid": is_signed and pays}[bucket]
        if not allowed or key == "secret.wav":
            return self.reply(403, b"<Error><Code>AccessDenied</Code></Error>")
        if not key:
            found = f"<Contents><Key>a.wav</Key><Size>{len(WAV)}</Size></Contents>"
            return self.reply(200, f"<ListBucketResult>{found}</ListBucketResult>".encode())
        body = self.server.body
        headers = {"ETag": f'"{"0" * 32}"', "x-amz-server-side-encryption": "aws:kms"}
        if asked := self.headers["Range"]:
            first, last = map(int, asked.removeprefix("bytes=").split("-"))
            headers["Content-Range"] = f"bytes {first}-{min(last, len(body) - 1)}/{len(body)}"
            return self.reply(206, body[first : last + 1], headers)
        if self.headers["x-amz-checksum-mode"] == "ENABLED":
            headers["x-amz-checksum-crc64nvme"] = self.server.checksum
            headers["x-amz-checksum-type"] = "FULL_OBJECT"
        self.reply(200, body, headers)

    do_HEAD = do_GET

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def aws(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Buckets) as server:
        server.requests, server.body, server.checksum = [], WAV, encoded(crc64nvme(WAV))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.delenv(s3.REQUESTER_PAYS, raising=False)
        monkeypatch.setattr(s3, "_FIRST_PAUSE_S", 1e-5)
        monkeypatch.setattr(s3, "_readable_buckets", set())
        s3._client.cache_clear()
        yield server
        server.shutdown()
    s3._client.cache_clear()


@pytest.fixture
def no_account(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")


def test_a_zeroed_copy_under_kms_is_noticed_and_fetched_again(aws, tmp_path):
    url = "s3://private/a.wav"
    assert read_lines(batfm.stage(url, tmp_path))[0]["verified"] == "checksum"
    (copy := tmp_path / staged_name(url)).write_bytes(bytes(len(WAV)))
    assert batfm.stage(url, tmp_path, download=False).recordings == 0
    assert batfm.stage(url, tmp_path).recordings == 1 and copy.read_bytes() == WAV


def test_a_zeroed_download_is_never_kept(aws, monkeypatch):
    monkeypatch.setenv("AWS_RESPONSE_CHECKSUM_VALIDATION", "when_required")
    aws.body = bytes(len(WAV))
    with pytest.raises(OSError, match="does not match its checksum"):
        s3_transfer.download("s3://private/a.wav", io.BytesIO())


@pytest.mark.parametrize(
    ("name", "check_value"), [("CRC64NVME", "ae8b14860a799888"), ("CRC32C", "e3069283")]
)
def test_the_published_check_values(name, check_value):
    about = {"ContentLength": 9, f"Checksum{name}": encoded(bytes.fromhex(check_value))}
    assert s3_transfer.compare("", io.BytesIO(b"123456789"), about) == "checksum"
    assert s3_transfer.compare("", io.BytesIO(bytes(9)), about) is None


@pytest.mark.parametrize("name", ["CRC32", "SHA256"])
def test_the_checksum_of_a_multipart_upload(name, monkeypatch):
    def digest(data):
        return zlib.crc32(data).to_bytes(4) if name == "CRC32" else hashlib.sha256(data).digest()

    parts = [WAV[:100_000], WAV[100_000:]]
    stored = encoded(digest(b"".join(map(digest, parts)))) + "-2"
    about = {"ContentLength": len(WAV), f"Checksum{name}": stored, "ChecksumType": "COMPOSITE"}
    monkeypatch.setattr(s3_transfer, "_part_sizes", lambda *_: [list(map(len, parts))])
    assert s3_transfer.compare("", io.BytesIO(WAV), about) == "checksum"
    assert s3_transfer.compare("", io.BytesIO(bytes(len(WAV))), about) is None


def test_a_public_bucket_is_read_without_an_account(aws, no_account, tmp_path):
    manifest = batfm.catalog("s3://public", tmp_path / "m.jsonl")
    assert read_lines(manifest)[0]["duration_s"] == 0.3
    assert batfm.stage(manifest, tmp_path / "staged").recordings == 1
    assert set(aws.requests) == {("public", False, False)}


def test_one_forbidden_object_in_a_public_bucket_goes_to_the_ledger(aws, no_account, tmp_path):
    urls = ["s3://public/secret.wav", "s3://public/a.wav"]
    assert batfm.stage(urls, tmp_path, workers=1).recordings == 1
    assert "not public" in read_lines(tmp_path / "skipped.jsonl")[0]["cause"]


def test_a_private_bucket_without_an_account_stops_the_job(aws, no_account, tmp_path):
    with pytest.raises(batfm.BatfmError, match=r"private/a\.wav: .*no AWS credentials"):
        batfm.stage(["s3://public/a.wav", "s3://private/a.wav"], tmp_path)
    assert not (tmp_path / "skipped.jsonl").exists()


@pytest.mark.parametrize("source", ["s3://paid", "s3://paid/a.wav"])
def test_requester_pays_is_never_assumed_and_the_error_names_the_remedy(aws, tmp_path, source):
    result = cli("stage", source, "--out", tmp_path)
    assert result.returncode == 1 and "set BATFM_REQUESTER_PAYS=paid to" in result.stderr
    assert set(aws.requests) == {("paid", True, False)}


def test_only_the_named_buckets_are_paid_for(aws, tmp_path, monkeypatch):
    monkeypatch.setenv("BATFM_REQUESTER_PAYS", "private-2, paid")
    manifest = batfm.catalog(["s3://paid", "s3://private"], tmp_path / "m.jsonl")
    for download in (True, False):
        assert batfm.stage(manifest, tmp_path / "staged", download=download).recordings == 2
    assert set(aws.requests) == {("paid", True, True), ("private", True, False)}
