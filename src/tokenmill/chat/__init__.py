"""Conversations and preference pairs, from records to ids and loss masks."""
