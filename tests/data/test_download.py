import hashlib
import json
import random
import socketserver
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from threading import Thread

import pytest
import requests
from http_server import Fault, get_url_path, serve_files

from hepad.core.errors import InputError
from hepad.data.catalogue import CATALOGUE
from hepad.data.download import fetch_catalogue_file

CONTENT = random.Random(0).randbytes(2_000_000)
MD5 = hashlib.md5(CONTENT).hexdigest()
BOX, BACKGROUND = CATALOGUE["bb1"].files[0], CATALOGUE["background"].files[0]
RECORD = json.dumps({"files": [{"key": BACKGROUND.name, "checksum": f"md5:{MD5}"}]}).encode()
PARTIAL_NAME = f".{BOX.name}.partial"


@pytest.fixture
def server():
    files = {get_url_path(file): CONTENT for file in (BOX, BACKGROUND)}
    with serve_files(files | {f"/api/records/{BACKGROUND.record}": RECORD}) as server:
        yield server


@pytest.fixture(autouse=True)
def delays(monkeypatch):
    """The seconds of each sleep between attempts, which is skipped."""
    delays = []
    monkeypatch.setattr("time.sleep", delays.append)
    return delays


def fetch_box(server, directory):
    return fetch_catalogue_file(BOX.name, directory, server.url, {BOX.name: MD5}).read_bytes()


def list_files(directory):
    return [path.name for path in directory.iterdir() if path.suffix != ".lock"]


def test_concurrent_runs_download_once(server, tmp_path):
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(fetch_box, 3 * [server], 3 * [tmp_path / "data"])) == {CONTENT}
    assert server.requests == [(200, None)]


def test_an_existing_file_is_used_unchanged(server, tmp_path):
    (tmp_path / BOX.name).write_bytes(b"the user's copy")
    assert fetch_box(server, tmp_path) == b"the user's copy"
    assert server.requests == []


def test_the_record_api_gets_the_user_agent_and_retries(server, tmp_path):
    assert requests.get(f"{server.url}/api/records/{BACKGROUND.record}").status_code == 403
    server.faults.append(Fault(429))
    assert fetch_catalogue_file(BACKGROUND.name, tmp_path, server.url + "/", {}).read_bytes() == CONTENT
    assert [request.status for request in server.requests] == [403, 429, 200, 200]


def test_retry_after_is_honoured_as_seconds_and_as_a_date(server, tmp_path, delays):
    server.faults += [Fault(429, "7"), Fault(503, formatdate(time.time() + 300, usegmt=True))]
    assert fetch_box(server, tmp_path) == CONTENT
    assert delays == [7, pytest.approx(300, abs=20)]


def test_server_errors_back_off_exponentially_and_then_fail(server, tmp_path, delays):
    server.faults += 20 * [Fault(502)]
    with pytest.raises(InputError, match="HTTP 502"):
        fetch_box(server, tmp_path)
    assert delays == [2, 4, 8, 16, 32, 60, 60]


def test_a_transfer_resumes_at_each_interruption_while_it_progresses(server, tmp_path):
    server.faults += 15 * [Fault(body_bytes=123_457)]
    assert fetch_box(server, tmp_path) == CONTENT
    assert server.requests == [(200, None), *((206, count * 123_457) for count in range(1, 16))]
    assert list_files(tmp_path) == [BOX.name]


@pytest.mark.parametrize("fault", [Fault(body_bytes=0), Fault(503)])
def test_the_next_run_resumes_a_failed_download(server, tmp_path, fault):
    server.faults += [Fault(body_bytes=1_500_001), *20 * [fault]]
    with pytest.raises(InputError, match=r"the download failed .* run again to resume"):
        fetch_box(server, tmp_path)
    assert list_files(tmp_path) == [PARTIAL_NAME]
    server.faults.clear()
    server.requests.clear()
    assert fetch_box(server, tmp_path) == CONTENT
    assert server.requests == [(206, 1_500_001)]


@pytest.mark.parametrize(
    "faults",
    [
        pytest.param([Fault(body_bytes=1000), Fault(range_bytes=500)], id="a short range"),
        pytest.param(
            [Fault(body_bytes=1000, has_length=False), Fault(body_bytes=500, has_length=False)],
            id="no length",
        ),
    ],
)
def test_a_body_that_ends_early_without_an_error_is_resumed(server, tmp_path, faults):
    server.faults += faults
    assert fetch_box(server, tmp_path) == CONTENT
    assert server.requests == [(200, None), (206, 1000), (206, 1500)]


def test_a_complete_body_needs_no_length(server, tmp_path):
    server.faults.append(Fault(has_length=False))
    assert fetch_box(server, tmp_path) == CONTENT
    assert server.requests == [(200, None)]


def test_a_long_retry_after_is_an_error(server, tmp_path, delays):
    server.faults.append(Fault(503, "86400"))
    with pytest.raises(InputError, match="Retry-After: 86400, above the limit of 600 s"):
        fetch_box(server, tmp_path)
    assert delays == []


def test_a_connection_that_is_closed_during_the_tls_handshake_is_retried(tmp_path, monkeypatch):
    greetings = []

    class ClosingHandler(socketserver.BaseRequestHandler):
        def handle(self):
            greetings.append(self.request.recv(1 << 16))

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socketserver.TCPServer(("127.0.0.1", 0), ClosingHandler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with pytest.raises(InputError, match=r"the download failed \(SSLError\)"):
            fetch_catalogue_file(BOX.name, tmp_path, f"https://127.0.0.1:{server.server_address[1]}", {})
        server.shutdown()
    assert len(greetings) == 5


def test_a_server_that_ignores_ranges_restarts_the_file(server, tmp_path):
    server.accepts_ranges = False
    server.faults.append(Fault(body_bytes=1000))
    assert fetch_box(server, tmp_path) == CONTENT
    assert server.requests == [(200, None), (200, 1000)]


def test_a_server_that_ignores_ranges_and_always_interrupts_is_abandoned(server, tmp_path):
    server.accepts_ranges = False
    server.faults += 50 * [Fault(body_bytes=1000)]
    with pytest.raises(InputError, match="the download failed"):
        fetch_box(server, tmp_path)
    assert len(server.requests) == 9


@pytest.mark.parametrize(
    ("partial_content", "statuses"),
    [
        pytest.param(b"", [200], id="empty"),
        pytest.param(CONTENT, [416], id="complete"),
        pytest.param(CONTENT + b"more", [416, 200], id="too long"),
        pytest.param(CONTENT[:500] + bytes(500), [206, 200], id="corrupt"),
        pytest.param(CONTENT[::-1], [416, 200], id="another file of the same size"),
    ],
)
def test_any_partial_file_ends_in_the_right_content(server, tmp_path, partial_content, statuses):
    (tmp_path / PARTIAL_NAME).write_bytes(partial_content)
    assert fetch_box(server, tmp_path) == CONTENT
    assert [request.status for request in server.requests] == statuses
    assert list_files(tmp_path) == [BOX.name]


def test_a_partial_file_from_a_wrong_mirror_is_discarded(server, tmp_path):
    with serve_files({get_url_path(BOX): CONTENT[::-1]}) as mirror:
        mirror.faults += [Fault(body_bytes=1000), Fault(410)]
        with pytest.raises(InputError, match="HTTP 410"):
            fetch_box(mirror, tmp_path)
    assert fetch_box(server, tmp_path) == CONTENT
    assert server.requests == [(206, 1000), (200, None)]


def test_a_wrong_checksum_leaves_no_file(server, tmp_path):
    with pytest.raises(InputError, match=f"md5 {MD5}, not {BOX.md5}"):
        fetch_catalogue_file(BOX.name, tmp_path, server.url, {})
    assert list_files(tmp_path) == []
    assert len(server.requests) == 1


def test_a_missing_file_is_reported_without_a_retry(server, tmp_path):
    with pytest.raises(InputError, match="HTTP 404"):
        fetch_catalogue_file(CATALOGUE["bb1"].masterkey.name, tmp_path, server.url, {})
    assert len(server.requests) == 1


def test_without_a_connection_the_error_gives_the_url_and_the_path(server, tmp_path, delays):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError) as exception_info:
        fetch_box(server, tmp_path)
    assert f"{BOX.name}?download=1 and save it as {tmp_path / BOX.name}" in str(exception_info.value)
    assert sum(delays) < 15
