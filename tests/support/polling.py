import time


def wait_until(condition, timeout_s=120, interval_s=0.02):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, (
            f"{condition.__qualname__} still false after {timeout_s} s"
        )
        time.sleep(interval_s)
    return result
