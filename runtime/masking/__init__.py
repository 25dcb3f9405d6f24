"""Finding customers' details in chats, and replacing them with placeholders. `mask_chats` is the only entry point."""

from .chats import KINDS, TEAM_CHATS, MaskedTurn, mask_chats

__all__ = ["KINDS", "TEAM_CHATS", "MaskedTurn", "mask_chats"]
