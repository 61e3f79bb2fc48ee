"""What one request may ask for. docs/web.md states these, and the pages read them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    request_bytes: int = 8 << 20
    text_characters: int = 500_000
    chat_characters: int = 100_000
    chat_messages: int = 200
    tokenizers: int = 6
    page_size: int = 500
    page_tokens: int = 40_000
    """Shared among the documents of a page."""
    preview_tokens: int = 400
    """Of one document on a page of several."""
    document_tokens: int = 100_000
    search_characters: int = 500
    search_hits: int = 500
    search_seconds: int = 10
    compare_bytes: int = 4_000_000
    compare_seconds: int = 600


LIMITS = Limits()
