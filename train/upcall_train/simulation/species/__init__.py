"""The species that the simulator can synthesize, by the name of their built-in model."""

from upcall_train.simulation.species.base import Species
from upcall_train.simulation.species.blue import BLUE
from upcall_train.simulation.species.fin import FIN
from upcall_train.simulation.species.humpback import HUMPBACK
from upcall_train.simulation.species.minke import MINKE
from upcall_train.simulation.species.right_whale import (
    NORTH_ATLANTIC_RIGHT_WHALE,
    SOUTHERN_RIGHT_WHALE,
)
from upcall_train.simulation.species.sei import SEI

__all__ = ["HUMPBACK", "SPECIES"]

SPECIES: dict[str, Species] = {
    "right-whale": NORTH_ATLANTIC_RIGHT_WHALE,
    "southern-right-whale": SOUTHERN_RIGHT_WHALE,
    "humpback": HUMPBACK,
    "fin": FIN,
    "sei": SEI,
    "blue": BLUE,
    "minke": MINKE,
}
