"""Write the review screenshot: python -m tests.train.review.screenshot docs/images/review.png"""

import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support import review as support
from tests.support.processes import UPCALL

DEPLOYMENTS = "--deployments archive/deployments.csv"
COMMANDS = (
    "simulate --archive -o archive",
    f"detect archive {DEPLOYMENTS} --model right-whale --model sei --model fin -o simulated.csv",
)


def main(output):
    with TemporaryDirectory() as temporary_directory, chdir(temporary_directory):
        for command in COMMANDS:
            subprocess.run([*UPCALL, *command.split()], check=True)
        options = [*DEPLOYMENTS.split(), "--analyst", "analyst"]
        with (
            support.run_review_server("simulated.csv", *options) as (_, url),
            support.start_chromium(shutil.which("chromium"), shutil.which("chromedriver")) as page,
        ):
            page.get(url)
            support.press_verdict_keys(page, "a" * 20)
            support.wait_until_shown(page)
            support.wait_until_rendered(page)
            page.save_screenshot(output)


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()))
