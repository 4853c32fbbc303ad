"""Counts in messages."""


def counted(number: int, noun: str) -> str:
    """Such as "1 call" or "1,200 calls"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
