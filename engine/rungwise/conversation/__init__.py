"""A conversation with a model, in terms that belong to no vendor."""

from rungwise.conversation.exchange import Failure, FailureKind, Reply, Request, Stop, ToolSpec, Usage
from rungwise.conversation.messages import (
    EFFORTS,
    Block,
    Effort,
    EffortChange,
    Image,
    Json,
    Message,
    Opaque,
    Part,
    Role,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

__all__ = [
    "EFFORTS",
    "Block",
    "Effort",
    "EffortChange",
    "Failure",
    "FailureKind",
    "Image",
    "Json",
    "Message",
    "Opaque",
    "Part",
    "Reply",
    "Request",
    "Role",
    "Stop",
    "Text",
    "Thinking",
    "ToolCall",
    "ToolResult",
    "ToolSpec",
    "Usage",
]
