"""What a run can change without stopping: its models, thresholds and duty cycle."""

from dataclasses import dataclass

from upcall.buoy.settings import OTHER_CLASSES, Settings
from upcall.errors import UpcallError
from upcall.model.model import Model


@dataclass(frozen=True, eq=False)
class RuntimeConfig:
    model: Model
    settings: Settings

    @property
    def thresholds(self) -> dict[str, float]:
        return self.settings.resolve_thresholds(self.model.thresholds)

    def check_labels(self) -> None:
        labels = self.model.labels
        if unknown := sorted(self.settings.thresholds_by_label.keys() - {OTHER_CLASSES, *labels}):
            raise UpcallError(
                f"the threshold for {unknown[0]!r} is ignored: "
                f"{self.model.name} detects {', '.join(labels)}"
            )
