"""Counts with their nouns for messages, so that no message says "1 entities"."""


def counted(number: int, singular: str, plural: str | None = None) -> str:
    """Return "1 token" or "1,200 tokens". Pass `plural` if adding an s would be wrong."""
    noun = singular if number == 1 else plural or f"{singular}s"
    return f"{number:,} {noun}"
