import click

from upcall.buoy.state import State
from upcall.cli.buoy_options import state_argument


@click.command("status")
@state_argument
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(state: State, as_json: bool) -> None:
    """Say whether the buoy is hearing. The exit status is 1 if not."""
    import json

    from upcall.buoy.status import get_status
    from upcall.util.utc import format_unix_time

    status = get_status(state)
    last_detection_utc = (
        None
        if status.last_detection_utc_s is None
        else format_unix_time(status.last_detection_utc_s)
    )
    if as_json:
        fields = status.to_record() | {
            "faults": status.faults.list_names(),
            "last_detection_utc": last_detection_utc,
        }
        del fields["last_detection_utc_s"]
        click.echo(json.dumps(fields))
    else:
        click.echo(f"{'Hearing' if status.hearing else 'NOT HEARING'}: {status.reason}")
        thresholds = ", ".join(
            f"{label} from {threshold:.3g}" for label, threshold in status.thresholds.items()
        )
        lines = {
            "source": status.rate_hz and f"{status.source} at {status.rate_hz} Hz",
            "model": " ".join(filter(None, (status.model_name, status.model, status.backend))),
            "threshold": thresholds,
            "level": status.level_db is not None
            and f"{status.level_db:.0f} dBFS, peak {status.peak_db:.0f}",
            "detections": f"{status.detections}, the last at {last_detection_utc}"
            if last_detection_utc
            else "none",
            "analysed": f"{status.analysed_s / 3600:.2f} hours",
            "clock": "trusted" if status.time_trusted else "not confirmed",
            "disk": f"{status.disk_free_mb:,.0f} MB free",
            "faults": ", ".join(status.faults.list_names()) or "none",
        }
        for name, text in lines.items():
            if text:
                click.echo(f"  {name:<11}{text}")
    raise SystemExit(0 if status.hearing else 1)
