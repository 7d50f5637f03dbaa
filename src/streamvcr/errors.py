"""What streamvcr raises.

Exception
└── StreamvcrError
    ├── UsageError          a wrong option, argument or position (also a ValueError)
    ├── UnknownDialectError
    └── CassetteError       a file that cannot be read
BaseException
└── CassetteFailure         fails the test even if it is caught
    ├── CassetteMiss        a request that has no recording
    └── Hang                a wait that nothing would ever end
"""


class StreamvcrError(Exception):
    pass


class UsageError(StreamvcrError, ValueError):
    pass


class UnknownDialectError(StreamvcrError):
    pass


class CassetteError(StreamvcrError):
    pass


class CassetteFailure(BaseException):
    """Not an `Exception`, so that no SDK retries it or passes it off as a connection error."""


class CassetteMiss(CassetteFailure):
    pass


class Hang(CassetteFailure):
    pass
