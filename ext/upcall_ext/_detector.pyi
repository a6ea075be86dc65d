from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from upcall_ext.parameters import (
    Candidate,
    FeatureInfo,
    SpectrogramConfig,
    TreeTables,
    WindowConfig,
)

CONSTANTS: dict[str, int]

class WindowConsumer:
    lookback_columns: int
    lookahead_columns: int
    def __init__(self, config: WindowConfig) -> None: ...

class FeatureExtractor(WindowConsumer):
    def pop_results(self) -> list[tuple[int, bytes]]: ...

class ClassDetector(WindowConsumer):
    def __init__(
        self,
        config: WindowConfig,
        gate: TreeTables | None,
        gate_cut: float,
        trees: TreeTables,
        context: TreeTables | None,
        min_margin: float,
        returns_context_rows: bool = False,
    ) -> None: ...
    def pop_results(self) -> list[Candidate]: ...

class BandMeter:
    def __init__(self, weights: list[float], block_columns: int) -> None: ...
    def pop_blocks(self) -> bytes: ...

class SpectrogramBuffer:
    def __init__(
        self,
        config: SpectrogramConfig,
        consumers: Iterable[WindowConsumer],
        meters: Iterable[BandMeter] = (),
    ) -> None: ...
    def reset(self, start_sample: int) -> None: ...
    def feed(self, array: NDArray[Any]) -> bool: ...
    def finish(self) -> None: ...

def list_features(config: WindowConfig) -> list[FeatureInfo]: ...
