"""Text in: conversations and chats as callers give them, their tokens and their words."""
