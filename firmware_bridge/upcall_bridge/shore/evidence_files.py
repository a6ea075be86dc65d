"""Write each message's evidence as an image."""

import re
from pathlib import Path

from upcall.util.output_guard import OutputKind
from upcall.util.table_output import open_output
from upcall_bridge.shore.message_store import MessageStore
from upcall_bridge.wire.evidence_image import get_evidence_file_name, render_evidence_svg

_SVG_OUTPUT = OutputKind("an SVG image", rb"<svg ")


def write_evidence_images(store: MessageStore, output_directory: Path) -> None:
    """Create `output_directory` only if there is evidence."""
    for name, message in store.name_messages():
        if evidence := message.evidence:
            prefix = re.sub(r"[^\w@-]", "_", name)
            path = output_directory / f"{prefix}_{get_evidence_file_name(evidence)}"
            with open_output(path, _SVG_OUTPUT) as stream:
                stream.write(render_evidence_svg(evidence))
