"""One spelling for names that look the same."""

import unicodedata


def canonical(name: str) -> str:
    """macOS stores accents apart from their letters, and pasted text has no-break spaces."""
    return " ".join(unicodedata.normalize("NFC", name).split())
