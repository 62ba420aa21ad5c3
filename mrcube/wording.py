"""Numbers as people read them."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def in_bytes(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.{int(size < 100 and unit != 'B')}f} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
