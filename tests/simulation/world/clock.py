"""Virtual time, in whole seconds."""

from datetime import UTC, datetime

MINUTE, HOUR, DAY = 60, 3600, 86400
_START = int(datetime(2027, 3, 1, 9, tzinfo=UTC).timestamp())


class Clock:
    def __init__(self):
        self.seconds = _START
        self.observers = []
        """Each is called just before the time moves on."""

    def advance(self, seconds):
        for observe in self.observers if seconds else ():
            observe()
        self.seconds += seconds

    def since(self, moment):
        return self.seconds - moment

    @property
    def now(self):
        return datetime.fromtimestamp(self.seconds, UTC)

    @property
    def stamp(self):
        return self.stamp_in(0)

    def stamp_in(self, seconds):
        return datetime.fromtimestamp(self.seconds + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
