import subprocess
import sys
from pathlib import Path

import upcall.buoy


def test_systemd_accepts_the_unit(require_dependency, tmp_path):
    unit = Path(upcall.buoy.__file__).with_name("runtime").joinpath("upcall.service").read_text()
    copy = tmp_path / "upcall.service"
    copy.write_text(unit.replace("/opt/upcall/bin/upcall", sys.executable))
    verify = [require_dependency("systemd-analyze"), "verify", copy]
    process = subprocess.run(verify, capture_output=True, text=True, check=True)
    assert "upcall.service" not in process.stderr
