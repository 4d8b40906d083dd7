"""Plain sentences on how logs were read and split."""

LEFT_OUT = "Left out: "


class Notes(list[str]):
    """A report for outsiders may print these, so they name columns and quote no cell."""

    def left_out(self, count: int, noun: str, reason: str = "") -> None:
        """Counts what the model will not read, if anything."""
        if count:
            self.append(f"{LEFT_OUT}{counted(count, noun)} {reason}".rstrip() + ".")


def counted(count: int, noun: str) -> str:
    """Returns "1 chat" or "2 chats"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
