"""Kill the server, the broker and the bridges at random, and check what was stored and sent."""

import random
import re
import subprocess
import time
from collections import Counter
from contextlib import ExitStack

from tests.support.alert_receivers import (
    SMTP_PASSWORD,
    WEBHOOK_SECRET,
    create_server_context,
    start_smtp_server,
    start_webhook,
    write_alert_settings,
)
from tests.support.messages import make_event
from tests.support.mosquitto import PASSWORD, start_mosquitto
from tests.support.polling import wait_until
from tests.support.processes import UPCALL
from upcall.buoy.log.records import Detection, Run, Timestamp
from upcall.buoy.log.writer import LogWriter
from upcall.buoy.state import State
from upcall_bridge.shore.database.store import read_store


class RestartableCommand:
    def __init__(self, log, *arguments):
        self._log, self._command = log, [*UPCALL, *map(str, arguments)]
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=self._log, stderr=self._log)

    def kill(self):
        self._process.kill()
        self._process.wait()


class KillExperiment:
    """Every detection has its own label, so that each must raise one alert."""

    def __init__(self, stack, require_dependency, directory, buoy_count):
        names = [f"buoy-{index}" for index in range(buoy_count)]
        self.store, self.log_path = directory / "store", directory / "processes.log"
        self.expected, self.kill_counts = [], Counter()
        tls_context = create_server_context(directory / "ca")
        self.mailbox = stack.enter_context(start_smtp_server(tls_context))
        self.webhook = stack.enter_context(start_webhook())
        write_alert_settings(
            self.store,
            digest_minutes=0,
            urgent_labels=[f"class-{index}" for index in range(0, 10_000, 2)],
            ca_file=str(directory / "ca/ca.crt"),
            email=self.mailbox.settings,
            webhooks={"team": {"url": self.webhook.url}},
        )
        broker = stack.enter_context(
            start_mosquitto(require_dependency, directory / "broker", names)
        )
        log = stack.enter_context(self.log_path.open("a"))
        arguments = "serve", self.store, "--port", 0, "--mqtt", broker.url, *broker.options
        self.targets = {"server": RestartableCommand(log, *arguments)}
        stack.callback(lambda: [target.kill() for target in self.targets.values()])
        self.targets["broker"], self.writers = broker, {}
        for name in names:
            (state := directory / name).mkdir()
            (state / "settings.toml").write_text(f'version = 1\nname = "{name}"\n')
            self.writers[name] = stack.enter_context(LogWriter(State(state), Run(source="test")))
            arguments = "bridge", state, "--link", "mqtt", "--url", broker.url, *broker.options
            self.targets[name] = RestartableCommand(log, *arguments)

    def add_detections(self):
        for name, writer in self.writers.items():
            label = f"class-{len(self.expected)}"
            writer.write([Detection(Timestamp(time.time(), True), make_event(0, label=label))])
            self.expected.append((name, label))

    def restart_target(self, name):
        self.targets[name].kill()
        self.targets[name].start()
        self.kill_counts[name if name in ("server", "broker") else "bridge"] += 1

    def kill_server_before_reply(self):
        """Kill it between a send and its record, an interval that a random kill rarely hits."""
        killed = []

        def kill_server():
            self.webhook.on_post = lambda: None
            self.targets["server"].kill()
            killed.append(True)

        self.webhook.on_post = kill_server
        self.add_detections()
        wait_until(lambda: killed)
        self.restart_target("server")

    def list_messages(self):
        """Return each destination's messages as (id, its alerts' buoys and labels)."""
        pattern = r"(buoy-\d+): (class-\d+) at"
        mails = [
            (mail["Message-ID"], tuple(re.findall(pattern, mail.get_content())))
            for mail in self.mailbox.messages
        ]
        posts = [
            (post["id"], tuple((a["buoy"], a["label"]) for a in post["alerts"] if a["label"]))
            for post in self.webhook.posts
        ]
        return mails, posts

    def is_delivered(self):
        return all(
            {alert for _, alerts in messages for alert in alerts} >= set(self.expected)
            for messages in self.list_messages()
        )

    def check_results(self):
        with read_store(self.store) as connection:
            query = "SELECT display_name, label FROM detections JOIN buoys ON buoys.id = buoy_id"
            assert sorted(map(tuple, connection.execute(query))) == sorted(self.expected)
        repeat_count = 0
        for messages in self.list_messages():
            distinct = set(messages)
            assert len(dict(distinct)) == len(distinct), "a repeat has other content"
            assert sorted(a for _, alerts in distinct for a in alerts) == sorted(self.expected)
            assert len(messages) - len(distinct) <= self.kill_counts["server"]
            repeat_count += len(messages) - len(distinct)
        log = self.log_path.read_text()
        for text in ("Traceback", PASSWORD, SMTP_PASSWORD, WEBHOOK_SECRET):
            assert text not in log, log
        return {"detections": len(self.expected), "repeats": repeat_count} | self.kill_counts


def run_kill_experiment(require_dependency, directory, *, seed, round_count, buoy_count):
    """In each round, kill every process once, in random order. Return the counts."""
    rng = random.Random(seed)
    with ExitStack() as stack:
        experiment = KillExperiment(stack, require_dependency, directory, buoy_count)
        experiment.kill_server_before_reply()
        for _ in range(round_count):
            # Otherwise most kills would fall in a start-up or a back-off, with no traffic.
            experiment.add_detections()
            wait_until(experiment.is_delivered)
            for name in rng.sample(list(experiment.targets), len(experiment.targets)):
                for _ in range(rng.randrange(1, 10)):
                    experiment.add_detections()
                    time.sleep(rng.uniform(0, 0.3))
                experiment.restart_target(name)
        experiment.add_detections()
        wait_until(experiment.is_delivered)
        return experiment.check_results()
