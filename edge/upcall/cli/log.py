from datetime import datetime
from math import inf
from pathlib import Path

import click

from upcall.buoy.state import State
from upcall.cli.buoy_options import parse_time_option, state_argument
from upcall.cli.options import add_output_options

_PERIODS_S = {"hourly": 3600, "daily": 86_400}


@click.command("log")
@state_argument
@add_output_options
@click.option(
    "--since", metavar="TIME", callback=parse_time_option, help="From this UTC date or time on."
)
@click.option(
    "--until", metavar="TIME", callback=parse_time_option, help="Up to, but not including, this."
)
@click.option(
    "--presence",
    type=click.Choice(list(_PERIODS_S), case_sensitive=False),
    help="Count detections by hour or day, beside the seconds analysed and each gap's cause.",
)
@click.option("--effort", is_flag=True, help="List the spans analysed, and the gaps.")
@click.option("--health", is_flag=True, help="List levels, faults and the system's health.")
@click.option(
    "--clips",
    type=click.Path(file_okay=False, path_type=Path),
    help="Save the clips here. Their rows then give the clip's file and times within it.",
)
@click.option("--repair", is_flag=True, help="First replace a corrupt log with what can be read.")
def command(
    state: State,
    output: str | None,
    output_format: str | None,
    since: datetime | None,
    until: datetime | None,
    presence: str | None,
    effort: bool,
    health: bool,
    clips: Path | None,
    repair: bool,
) -> None:
    """Export a buoy's detections, presence, effort or health."""
    from upcall.buoy.log import export
    from upcall.buoy.log.reader import Log
    from upcall.buoy.log.writer import repair_log
    from upcall.events.writers import choose_format, infer_format, write_events
    from upcall.util.output_guard import check_replaceable

    if sum(map(bool, (presence, effort, health, clips))) > 1:
        raise click.UsageError("choose one of --presence, --effort, --health and --clips")
    if not (presence or effort or health):
        choose_format(output, output_format)
    elif infer_format(output, output_format) == "csv":
        check_replaceable(output, export.LOG_TABLE_OUTPUT)
    else:
        raise click.UsageError("presence, effort and health are written only as CSV")
    span = (since.timestamp() if since else -inf, until.timestamp() if until else inf)
    if span[0] >= span[1]:
        raise click.UsageError("--until must be later than --since")
    log = Log(state.check_exists())
    if repair and (directory := repair_log(state)):
        click.echo(f"The corrupt log is kept in {directory}.", err=True)
    log.read_last_detection()  # A log that cannot be read raises before the header is printed.
    if presence:
        export.write_table(export.build_presence_rows(log, _PERIODS_S[presence], *span), output)
    elif effort or health:
        export.write_table(
            (export.build_effort_rows if effort else export.build_health_rows)(log, *span), output
        )
    else:
        detections = export.merge_classes_by_time(log.detections(0, *span))
        events = (
            export.export_clips(log, detections, clips)
            if clips
            else (row.event for row in detections)
        )
        write_events(events, output, output_format)
