"""Rows under a header, from any format, read as chats or as canned replies."""
