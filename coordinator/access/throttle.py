"""Limits on password guesses."""

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

WINDOW_MINUTES = 5
# The limit on a name alone is the loosest, so that a guesser elsewhere cannot easily lock its owner out.
_PER_NAME_AND_ADDRESS = RateLimitItemPerMinute(5, WINDOW_MINUTES)
_PER_ADDRESS = RateLimitItemPerMinute(20, WINDOW_MINUTES)
_PER_NAME = RateLimitItemPerMinute(50, WINDOW_MINUTES)


class LoginThrottle:
    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def admit(self, name: str, address: str) -> bool:
        """Counts the attempt before its password is checked, so that parallel guesses gain nothing."""
        return (
            self._limiter.test(_PER_ADDRESS, address)
            and self._limiter.test(_PER_NAME, name)
            and self._limiter.hit(_PER_NAME_AND_ADDRESS, name, address)
        )

    def failed(self, name: str, address: str) -> None:
        self._limiter.hit(_PER_ADDRESS, address)
        self._limiter.hit(_PER_NAME, name)

    def succeeded(self, name: str, address: str) -> None:
        self._limiter.clear(_PER_NAME_AND_ADDRESS, name, address)
