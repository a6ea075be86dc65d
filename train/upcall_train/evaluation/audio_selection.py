"""Select the audio on which a class can be scored."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from upcall.scan.duplicates import find_duplicates
from upcall.scan.planning import read_headers
from upcall_train.acoustics.call_extraction import LabelledChannel
from upcall_train.dataset.label_directory import create_directory_finder
from upcall_train.evaluation.scoring import ChannelCalls

_log = logging.getLogger(__name__)


class AudioSelector:
    """Groups `sources` by labelled directory: the nearest with a `labels` table, or one of `roots`.

    With `is_one_table`, a single table labels them all.
    """

    def __init__(
        self, sources: Sequence[LabelledChannel], roots: Sequence[Path], is_one_table: bool
    ) -> None:
        find_directory = create_directory_finder(set(roots))
        self._directories: dict[str, list[LabelledChannel]] = defaultdict(list)
        for source in sources:
            parent = source.recording.path.parent
            if is_one_table:
                name = "the labelled audio"
            else:
                # A clip's own directory is named for one class of its set.
                name = str(
                    find_directory(parent)
                    or (parent.parent if source.recording.is_clip else parent)
                )
            self._directories[name].append(source)
        files = dict.fromkeys(str(source.recording.path) for source in sources)
        headers = read_headers((file, file) for file in files)
        self._originals = find_duplicates([each for each in headers if not isinstance(each, str)])

    def select_channels(
        self, label: str, call_names: Collection[str], min_rate_hz: int
    ) -> list[ChannelCalls]:
        """Return the channels to score `label` on, each with its calls named in `call_names`.

        A directory with calls of other classes only was not labelled for this one. A directory
        with no calls at all is negative audio for every class.
        """
        selected: dict[tuple[str, int], ChannelCalls] = {}
        for directory, sources in self._directories.items():
            names = {call.label for source in sources for call in source.recording.calls}
            if names and names.isdisjoint(call_names):
                _log.warning(
                    "%s is not scored on %s, whose labels name only %s",
                    label,
                    directory,
                    ", ".join(sorted(names)),
                )
                continue
            usable = [source for source in sources if source.recording.rate_hz >= min_rate_hz]
            if excluded := [s.recording.path for s in sources if s.recording.rate_hz < min_rate_hz]:
                _log.warning(
                    "%s is not scored on %s%s: it needs a sample rate of %d Hz",
                    label,
                    excluded[0],
                    f" and {len(excluded) - 1} more" if excluded[1:] else "",
                    min_rate_hz,
                )
            for source in usable:
                calls = [
                    replace(call, channel=source.channel)
                    for call in source.recording.calls
                    if call.label in call_names
                ]
                # Of the copies of a recording, the labels may name only one.
                file = str(source.recording.path)
                key = self._originals.get(file, file), source.channel
                if key not in selected or len(calls) > len(selected[key].calls):
                    selected[key] = ChannelCalls(source, calls)
        return list(selected.values())
