"""A seeded, model-based test of `run`, `bridge` and `shore` together.

Each `run` and `bridge` is a forked child on a simulated clock, so that a kill is a real SIGKILL.
The model records what was heard and logged, and which faults can explain a loss.
"""

import json
import logging
import os
import random
import resource
import shutil
import signal
import time
import traceback
from collections import Counter
from contextlib import suppress
from functools import cache
from types import SimpleNamespace

from tests.support.audio import RATE_HZ, generate_audio
from tests.support.buoy import FakeAudioSource
from tests.support.models import SMALL_MODEL, relabel_model
from upcall.buoy import clock
from upcall.buoy.log import Log, background_writer
from upcall.buoy.log.export import summarize_periods
from upcall.buoy.log.records import Fault
from upcall.buoy.model_store import history
from upcall.buoy.model_store.installer import install_models
from upcall.buoy.runtime import service
from upcall.buoy.runtime.channel import Channel
from upcall.buoy.settings import change_settings
from upcall.buoy.state import State
from upcall.errors import UpcallError
from upcall_bridge.errors import LinkError, SessionError
from upcall_bridge.links.base import Link
from upcall_bridge.service.buoy_client import BuoyClient
from upcall_bridge.service.outbox_file import open_outbox
from upcall_bridge.service.scheduler import MessageScheduler
from upcall_bridge.service.sender import MessageSender
from upcall_bridge.shore.message_store import MessageStore, find_sequence_conflicts

START_UTC_S = 1_800_000_000
CLOCK_STEP_S = 10_000_000  # Clock errors are multiples of this, so a time modulo it names a call.
RUN_S = 60
OPERATIONS = {
    "run": 5, "kill_run": 2, "bridge": 4, "kill_bridge": 2, "reboot": 1, "snapshot": 2,
    "restore_file": 2, "restore_directory": 1, "delete_file": 1, "flip_bit": 3, "fill_disk": 1,
    "step_clock": 1, "break_settings": 1, "change_model": 1,
}  # fmt: skip
USER_VERSION_BYTES = range(60, 64)  # A change here cannot be told from a later release's file.


@cache
def get_audio():
    return generate_audio(RUN_S, range(3, RUN_S - 2, 5)).reshape(RUN_S // 5, -1)


@cache
def get_model_sets():
    upcall, fin = relabel_model(SMALL_MODEL, "upcall"), relabel_model(SMALL_MODEL, "fin")
    return [[upcall], [fin], [upcall, fin], [relabel_model(SMALL_MODEL, "dolphin", rate_hz=48_000)]]


def get_call_key(utc_s, label):
    return round(utc_s % CLOCK_STEP_S / 5), label  # Calls are 5 s apart, well inside their bins.


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


class LossyLink(Link):
    def __init__(self, rng, emit, loss_probability, kill_probability):
        self._rng, self._emit = rng, emit
        self._loss_probability, self._kill_probability = loss_probability, kill_probability

    def _kill_at_random(self):
        if self._rng.random() < self._kill_probability:
            kill_process()

    def prepare_message(self, payload):
        self._kill_at_random()
        self._payload = payload

    def send_message(self):
        self._kill_at_random()
        is_lost = self._rng.random() < self._loss_probability
        if not is_lost or self._rng.random() < 0.5:  # A dropped session may still have arrived.
            self._emit("payload", self._payload.hex())
        self._kill_at_random()
        if is_lost:
            raise SessionError("the session dropped", maybe_billed=True)


class FaultModel:
    def __init__(self, directory, seed):
        self.rng, self.state = random.Random(seed), State(directory / "state")
        self.snapshot_directory = directory / "snapshot"
        self.operations, self.store = [], MessageStore()
        self.now_s = self.boot_s = self.clock_error_s = 0
        self.file_size_limit = None
        self.logged, self.snapshot_logged = set(), set()
        self.heard_s = Counter()
        self.erased = set()  # Lost together with every record of their existence.
        self.altered = set()  # The files changed behind the product's back since it last ran.
        self.was_copied = self.was_outbox_lost = False

    def install_clock(self):
        logging.disable()
        clock.get_uptime_s = lambda: self.now_s - self.boot_s + 100
        clock.get_boot_id = lambda: f"boot-{self.boot_s}"
        clock.time = SimpleNamespace(time=lambda: START_UTC_S + self.now_s + self.clock_error_s)
        clock._is_disciplined = lambda: True
        background_writer._COMMIT_INTERVAL_S = 0.001
        service.release_free_memory = lambda: None

    def run_in_child(self, function, may_be_killed=False):
        """Return whether `function` completed. It reports to this process through `emit`."""
        reader, writer = os.pipe()
        if not (pid := os.fork()):
            try:
                signal.alarm(120)
                if self.file_size_limit:
                    resource.setrlimit(resource.RLIMIT_FSIZE, (self.file_size_limit,) * 2)
                function(lambda *record: os.write(writer, json.dumps(record).encode() + b"\n"))
            except BaseException:
                os.write(writer, json.dumps(["error", traceback.format_exc()]).encode() + b"\n")
            finally:
                os._exit(0)
        os.close(writer)
        with os.fdopen(reader) as pipe:
            records = [json.loads(line) for line in pipe]
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status == 0 or (may_be_killed and status == -signal.SIGKILL), f"exit status {status}"
        errors = []
        for kind, *values in records:
            if kind == "payload":
                self.store.add_payload(bytes.fromhex(values[0]))
            elif kind == "detection":
                self.logged.add(get_call_key(*values))
            elif kind == "heard":
                self.heard_s.update(dict.fromkeys(values[0], values[1]))
            else:
                errors += values
        assert self.file_size_limit or not errors, errors[0]
        is_complete = status == 0 and not errors and not self.file_size_limit
        self.file_size_limit = None
        return is_complete

    def do_run(self, kill_after_blocks=None):
        delay_s = self.rng.uniform(0, 0.01)

        def generate_blocks():
            for index, block in enumerate(get_audio()):
                if index == kill_after_blocks:
                    time.sleep(delay_s)
                    kill_process()
                self.now_s += 5
                yield block.tobytes()

        def run(emit):
            def feed_and_record(channel, samples):
                emit("heard", list(channel.detector.thresholds), len(samples) / RATE_HZ)
                return feed(channel, samples)

            def report(events):
                for event in events:
                    emit("detection", event.start_utc.timestamp(), event.label)

            feed, Channel.feed = Channel.feed, feed_and_record
            source = FakeAudioSource(generate_blocks())
            source.can_buffer = False
            service.run_buoy(self.state, audio=source, report=report)

        known_count = len(self.logged)
        is_complete = self.run_in_child(run, kill_after_blocks is not None)
        self.now_s += RUN_S + 20
        with suppress(UpcallError):  # A kill may come between a commit and its report.
            rows = Log(self.state).detections()
            self.logged |= {get_call_key(row.at.utc_s, row.event.label) for row in rows}
        if is_complete:
            assert len(self.logged) > known_count, "the run logged nothing"
            self.altered -= {"log", "counter"}

    def do_kill_run(self):
        self.do_run(self.rng.randrange(len(get_audio())))

    def do_bridge(self, kill_probability=0.0, loss_probability=0.3, steps=3, step_s=1800):
        seed = self.rng.random()

        def run(emit):
            link = LossyLink(random.Random(seed), emit, loss_probability, kill_probability)
            client = BuoyClient(self.state)
            with open_outbox(self.state) as outbox:
                scheduler = MessageScheduler(client, outbox)
                sender = MessageSender(link, outbox, scheduler)
                for _ in range(steps):
                    self.now_s += step_s
                    scheduler.enqueue_new_detections()
                    with suppress(LinkError):
                        while sender.send_next_message():
                            pass

        if self.run_in_child(run, kill_probability > 0):
            self.altered -= {"outbox", "backup"}
        self.now_s += steps * step_s

    def do_kill_bridge(self):
        self.do_bridge(kill_probability=0.2)

    def do_reboot(self):
        self.now_s = self.boot_s = self.now_s + 600

    def do_snapshot(self):
        shutil.rmtree(self.snapshot_directory, ignore_errors=True)
        shutil.copytree(
            self.state.directory, self.snapshot_directory, ignore=lambda *_: ["reserve"]
        )
        self.snapshot_logged = self.logged - self.erased
        self.snapshot_altered = set(self.altered)

    def choose_file(self, directory):
        files = sorted(
            path for path in directory.rglob("*") if path.is_file() and path.name != "reserve"
        )
        weights = [
            5 if ".sqlite" in path.name and "damaged" not in str(path) else 1 for path in files
        ]
        [path] = self.rng.choices(files, weights)
        name = str(path.relative_to(directory))
        self.operations[-1] += f" {name}"
        prefixes = {
            "log.sqlite": "log",
            "detection-count": "counter",
            "bridge/outbox.sqlite": "outbox",
            "outbox.backup": "backup",
        }
        self.altered |= {role for prefix, role in prefixes.items() if name.startswith(prefix)}
        self.record_double_faults()
        return path, self.state.directory / name

    def record_double_faults(self):
        """A file and its only witness were both altered, so the product cannot know its loss."""
        if self.altered >= {"log", "counter"}:
            self.erased |= self.logged
        if self.altered >= {"outbox", "backup"}:
            self.was_outbox_lost = True

    def do_restore_file(self):
        source, target = self.choose_file(self.snapshot_directory)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)

    def do_restore_directory(self):
        shutil.rmtree(self.state.directory)
        shutil.copytree(self.snapshot_directory, self.state.directory)
        self.erased |= self.logged - self.snapshot_logged
        self.was_copied, self.altered = True, set(self.snapshot_altered)

    def do_delete_file(self):
        self.choose_file(self.state.directory)[0].unlink()

    def do_flip_bit(self):
        path, _ = self.choose_file(self.state.directory)
        data = path.read_bytes()
        for offset in (self.rng.randrange(len(data)) for _ in range(200 * bool(data))):
            if data[offset] and not (path.suffix == ".sqlite" and offset in USER_VERSION_BYTES):
                self.operations[-1] += f" at {offset}"
                with path.open("r+b") as file:
                    file.seek(offset)
                    file.write(bytes([data[offset] ^ 1 << self.rng.randrange(8)]))
                return

    def do_fill_disk(self):
        """The next process cannot write past this offset in any file."""
        self.file_size_limit = self.rng.choice([1, 5000, 40_000, 150_000])

    def do_step_clock(self):
        self.clock_error_s = self.rng.choice([0, -3, 60]) * CLOCK_STEP_S

    def do_break_settings(self):
        with self.state.settings.open("a") as file:
            file.write(
                self.rng.choice(["\ntreshold = 0.5\n", "\nchannels = [\n", "\nquota_mb = -1\n"])
            )

    def do_change_model(self):
        with suppress(UpcallError):
            if self.rng.random() < 0.3:
                history.roll_back_models(self.state)
            else:
                install_models(self.state, self.rng.choice(get_model_sets()))

    def run_sequence(self, length):
        """Apply random operations, let the buoy recover, check it, and count the outcomes."""
        self.install_clock()
        change_settings(self.state, name="north-1", daily_budget_units=self.rng.choice([12, 100]))
        install_models(self.state, get_model_sets()[0])
        names = self.rng.choices(list(OPERATIONS), list(OPERATIONS.values()), k=length)
        for name in ["run", "bridge", "snapshot", *names]:
            self.operations.append(name)
            getattr(self, f"do_{name}")()
        self.file_size_limit = None
        self.do_run()
        known_payloads = set(self.store.messages)
        self.do_bridge(loss_probability=0, steps=16, step_s=43_200)
        new = [
            self.store.messages[payload] for payload in self.store.messages.keys() - known_payloads
        ]
        assert any(m.heartbeat and m.heartbeat.effort_s for m in new), (
            "no heartbeat reports the last run"
        )
        return Counter(name.split()[0] for name in self.operations) + self.check_invariants()

    def check_invariants(self):
        messages = list(self.store.messages.values())
        heartbeats = [message.heartbeat for message in messages if message.heartbeat]
        ashore = Counter(
            get_call_key(e.start_utc.timestamp(), e.label) for e in self.store.list_events()
        )
        tallied_count = sum(tally.count for message in messages for tally in message.tallies)
        lost_count = sum(
            max(m.heartbeat.lost for m in messages if m.heartbeat and m.instance == instance)
            for instance in {message.instance for message in messages if message.heartbeat}
        )
        missing = self.logged - ashore.keys()
        assert len(missing - self.erased) <= tallied_count + lost_count, (
            f"lost silently: {sorted(missing)}"
        )
        if self.was_copied:
            assert any(each.faults & Fault.STATE_COPIED for each in heartbeats), (
                "the copy is unreported"
            )
        if not (self.was_copied or self.was_outbox_lost):
            assert not find_sequence_conflicts(messages), "a sequence number was used twice"
            assert max(ashore.values(), default=1) == 1, "a detection is ashore twice"
            assert tallied_count <= len(missing), (
                "a detection is tallied and sent, or tallied twice"
            )
            for label in {each.label for heartbeat in heartbeats for each in heartbeat.classes}:
                reports = [c.effort_s for h in heartbeats for c in h.classes if c.label == label]
                assert sum(reports) <= self.heard_s[label] + 0.5 * len(reports), (
                    f"excess effort ashore for {label}"
                )
        logged_s = Counter()
        for period in summarize_periods(Log(self.state), 86_400, 0, 2**33):
            logged_s.update(period.analysed_s_by_label)
        for label, duration_s in logged_s.items():
            assert duration_s <= self.heard_s[label] + 0.01, f"excess effort logged for {label}"
        return Counter(
            {
                "detections logged": len(self.logged),
                "ashore": len(ashore),
                "tallied": tallied_count,
                "reported as lost": lost_count,
                "erased with their record": len(missing & self.erased),
                "sequences with a copy or a double fault": self.was_copied or self.was_outbox_lost,
            }
        )
