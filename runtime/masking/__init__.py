"""Finding customers' details in chats, and replacing them with placeholders. `mask_chats` is the only entry point."""

from .chats import TEAM_CHATS, mask_chats
from .details import KINDS
from .replacing import MaskedTurn
from .team_rules import NO_RULES, TeamRules

__all__ = ["KINDS", "NO_RULES", "TEAM_CHATS", "MaskedTurn", "TeamRules", "mask_chats"]
