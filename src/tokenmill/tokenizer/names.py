"""Short names for well-known tokenizers. A name loads what it names, never a look-alike."""

from dataclasses import dataclass
from typing import Literal

_GEMMA = "https://raw.githubusercontent.com/google/gemma_pytorch"


@dataclass(frozen=True)
class KnownName:
    origin: Literal["built in", "hub", "tiktoken", "url"]
    address: str
    sha256: str | None = None
    note: str = ""


KNOWN_NAMES = {
    "bytes": KnownName("built in", "bytes"),
    "gpt2": KnownName("hub", "openai-community/gpt2"),
    "cl100k_base": KnownName("tiktoken", "cl100k_base"),
    "o200k_base": KnownName("tiktoken", "o200k_base"),
    "llama-3": KnownName(
        "hub", "NousResearch/Meta-Llama-3-8B", note="an open copy of Meta's gated repository"
    ),
    "mistral": KnownName("hub", "mistralai/Mistral-7B-v0.1"),
    "qwen-2.5": KnownName("hub", "Qwen/Qwen2.5-7B"),
    "gemma-2": KnownName("hub", "google/gemma-2-2b", note="gated"),
    "command-r": KnownName("hub", "CohereLabs/c4ai-command-r-v01", note="gated"),
    "olmo-3": KnownName("hub", "allenai/dolma2-tokenizer"),
    # The addresses and hashes are those that Google's google-genai client uses.
    "gemini-1.5": KnownName(
        "url",
        f"{_GEMMA}/33b652c465537c6158f9a472ea5700e5e770ad3f/tokenizer/tokenizer.model",
        "61a7b147390c64585d6c3543dd6fc636906c9af3865a5548f27f31aee1d4c8e2",
    ),
    "gemini-2": KnownName(
        "url",
        f"{_GEMMA}/014acb7ac4563a5f77c76d7ff98f31b568c16508"
        "/tokenizer/gemma3_cleaned_262144_v2.spiece.model",
        "1299c11d7cf632ef3b4e11937501358ada021bbdf7c47638d13c0ee982f2e79c",
    ),
}
