from pathlib import Path

import click

from upcall.util.extras import require_extra


@click.command("test-alert")
@click.argument("store", type=click.Path(exists=True, file_okay=False, path_type=Path))
@require_extra("serve")
def command(store: Path) -> None:
    """Send a test alert to each destination in STORE/settings.toml.

    Each gets one attempt, and the exit status is 1 if any fails. The service need not be running.
    """
    from upcall_train.shore.alerts.destination_check import send_test_alerts

    has_failed = False
    for name, error_message in send_test_alerts(store):
        click.echo(f"{name}: {f'FAILED: {error_message}' if error_message else 'sent'}")
        has_failed |= bool(error_message)
    raise SystemExit(int(has_failed))
