"""The host that replays recorded sessions: `runner simulate`."""
