"""`upcall serve` as it is deployed: a process under systemd, behind nginx."""

import socket
import ssl
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPSConnection
from importlib.resources import files
from urllib.parse import urlencode, urlsplit

import psutil

from tests.support.messages import ONE_CALL
from tests.support.mosquitto import HOST, create_certificates
from tests.support.polling import wait_until
from tests.support.processes import start_process
from tests.support.shore import make_rock7_post, read_token, start_server
from upcall_bridge.wire.messages import encode_message

PACKAGE = files("upcall_train.shore")
POST = urlencode(make_rock7_post(encode_message(ONE_CALL)))


def send_request(connection, method, path, body=None, **headers):
    headers = {"Content-Type": "application/x-www-form-urlencoded"} | headers
    with closing(connection):
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


@contextmanager
def start_nginx(program, directory, upstream_url):
    """Run the shipped site configuration, and yield an HTTPS connection to it."""
    create_certificates(directory)
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
    site = (PACKAGE / "upcall-shore.conf").read_text()
    site = site.replace("listen 443", f"listen {HOST}:{port}")
    site = site.replace("http://127.0.0.1:8643", upstream_url)
    site = site.replace("/etc/upcall", str(directory)).replace("/var/log/nginx", str(directory))
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    defaults = "access_log default.log;" + "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (directory / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{{defaults}\n{site}}}"
    )
    with start_process(program, "-p", directory, "-c", "nginx.conf", "-e", "error.log") as process:
        wait_until(lambda: (directory / "nginx.pid").exists() or process.poll() is not None)
        assert process.poll() is None
        context = ssl.create_default_context(cafile=directory / "ca.crt")
        yield HTTPSConnection(HOST, port, context=context)


def test_service_behind_nginx_logs_no_secret(require_dependency, tmp_path, cli):
    store, proxy_directory = tmp_path / "store", tmp_path / "nginx"
    with (
        start_server(store) as (server, url),
        start_nginx(require_dependency("nginx"), proxy_directory, url) as proxy,
    ):
        token, password = read_token(store), (store / "admin.password").read_text().strip()
        path, origin = f"/ingest/{token}", f"https://{HOST}:{proxy.port}"
        form = urlencode({"name": "admin", "password": password})
        login = send_request(proxy, "POST", "/login", form, Origin=origin)
        assert (login.status, login.headers["Location"]) == (303, "/")
        assert "; Secure" in login.headers["Set-Cookie"]
        assert send_request(proxy, "POST", path, POST).status == 200

        oversized = {"Content-Length": "200000"}
        errors = [
            send_request(proxy, "GET", path),
            send_request(proxy, "POST", f"/Ingest/{token}", POST),
            send_request(proxy, "POST", path, **oversized),
            send_request(HTTPConnection(HOST, urlsplit(url).port), "POST", path, **oversized),
            send_request(HTTPConnection(HOST, proxy.port), "POST", path, POST),
        ]
        server.kill()
        server.wait()
        errors.append(send_request(proxy, "POST", path, POST))
        assert [response.status for response in errors] == [405, 404, 413, 413, 400, 502]
        wait_until(lambda: " 502 " in (proxy_directory / "upcall.log").read_text())

    texts = [path.read_text() for path in tmp_path.rglob("*.log")]
    output = "".join([*texts, *(response.text for response in errors)])
    assert "/ingest/TOKEN" in output
    assert token not in output
    assert password not in output
    assert len(cli("shore", store).stdout.splitlines()) == 2


def test_server_listens_on_loopback_loads_no_xgboost_and_stops_on_sigterm(tmp_path):
    with start_server(tmp_path / "store") as (server, _):
        process = psutil.Process(server.pid)
        assert {connection.laddr.ip for connection in process.net_connections()} == {HOST}
        assert not [region for region in process.memory_maps() if "xgboost" in region.path]
        server.terminate()
        assert server.wait(60) == 0


def test_systemd_accepts_the_unit(require_dependency, tmp_path):
    unit = tmp_path / "upcall-shore.service"
    unit.write_text(
        (PACKAGE / unit.name).read_text().replace("/opt/upcall/bin/upcall", sys.executable)
    )
    verify = [require_dependency("systemd-analyze"), "verify", unit]
    assert (
        unit.name not in subprocess.run(verify, capture_output=True, text=True, check=True).stderr
    )
