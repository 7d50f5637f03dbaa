"""What streamvcr raises.

Exception
└── StreamvcrError
    ├── UsageError          a wrong option, argument or position (also a ValueError)
    ├── UnknownDialectError
    └── CassetteError       a file that cannot be read
BaseException
└── CassetteFailure         a miss or a like fault of the test, raised inside the client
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
