"""Topic names: upcall/NAME/NUMBER/KIND, where NAME and NUMBER are the buoy's address."""

import re
from enum import StrEnum
from urllib.parse import quote, unquote

from upcall_bridge.errors import MessageError
from upcall_bridge.wire.records import Address


class TopicKind(StrEnum):
    MESSAGE = "message"
    CLIP = "clip"
    COMMAND = "command"


SHORE_TOPIC_FILTERS = (f"upcall/+/+/{TopicKind.MESSAGE}", f"upcall/+/+/{TopicKind.CLIP}")
_TOPIC = re.compile(rf"upcall/([^/]+)/([0-9a-f]{{6}})/({'|'.join(TopicKind)})")


def encode_name(name: str) -> str:
    """Percent-encode `name`, so that it is one topic level with no wildcard."""
    return quote(name, safe="")


def build_topic(address: Address, kind: TopicKind) -> str:
    return f"upcall/{encode_name(address.name)}/{address.number:06x}/{kind}"


def parse_topic(topic: str) -> tuple[Address, TopicKind]:
    """Invert `build_topic`, or raise MessageError."""
    if match := _TOPIC.fullmatch(topic):
        address, kind = Address(unquote(match[1]), int(match[2], 16)), TopicKind(match[3])
        # A second spelling of a name would bypass the broker's ACL for that name.
        if build_topic(address, kind) == topic:
            return address, kind
    raise MessageError(f"topic must be upcall/NAME/NUMBER/KIND, got {topic[:200]!r}")
