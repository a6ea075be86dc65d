import os
import re
import signal
import subprocess
from http.cookiejar import CookieJar
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, build_opener

import psutil
import pytest

from tests.support.polling import wait_until
from tests.support.processes import UPCALL, start_process
from upcall.errors import UpcallError
from upcall_bridge.shore.database.store import read_store
from upcall_train.fleet_demo.fleet import run_fleet_demo


def count_evidence(store):
    with read_store(store) as connection:
        return connection.execute("SELECT count(*) FROM evidence").fetchone()[0]


def test_demo_alerts_and_stops_on_ctrl_c(tmp_path):
    directory, output_path = tmp_path / "fleet", tmp_path / "output.txt"
    arguments = *UPCALL, "demo", "--fleet", "-o", directory
    with (
        output_path.open("w") as output,
        start_process(*arguments, stdout=output, stderr=subprocess.STDOUT, process_group=0) as demo,
    ):
        try:
            for expected in ("south-3 is deaf", "URGENT north-1: upcall"):
                wait_until(lambda text=expected: text in output_path.read_text() or demo.poll())
                assert expected in output_path.read_text()
            wait_until(lambda: count_evidence(directory / "store"))
            pattern = r"Open (\S+) and log in as (\w+), password (\w+)"
            url, name, password = re.match(pattern, output_path.read_text()).groups()
            opener = build_opener(HTTPCookieProcessor(CookieJar()))
            form = urlencode({"name": name, "password": password}).encode()
            with opener.open(f"{url}login", form) as response:
                assert b"east-2" in response.read()
            with pytest.raises(UpcallError, match="another demo is running"):
                run_fleet_demo(directory, print)
            children = psutil.Process(demo.pid).children()
        finally:
            os.killpg(demo.pid, signal.SIGINT)
        assert demo.wait(60) == 0
    assert len(children) == 7
    assert not any(child.is_running() for child in children)
    for path in (output_path, *directory.glob("logs/*")):
        assert "Traceback" not in path.read_text()


def test_demo_refuses_directory_with_other_files(tmp_path):
    (tmp_path / "store").mkdir()
    with pytest.raises(UpcallError, match="holds other files"):
        run_fleet_demo(tmp_path, print)
    assert (tmp_path / "store").exists()
