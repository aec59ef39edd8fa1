class Refusal(Exception):
    """A request that cannot be served, in words that are fit for its sender."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status
