"""What a job raises. Each is also the built-in exception that one would expect."""


class HeadraceError(Exception):
    """The base of all of them. The message is one line: the place, the cause, the way out."""


class UsageError(HeadraceError, ValueError):
    """The job or one of its options is wrong."""


class DataError(HeadraceError, ValueError):
    """The input is malformed, or a value does not fit the schema."""


class NotFoundError(HeadraceError, FileNotFoundError):
    """There is no such file or collection."""


class ExistsError(HeadraceError, FileExistsError):
    """The target is there, and the mode does not allow that."""


class DeniedError(HeadraceError, PermissionError):
    """The credentials are wrong, or give too few rights."""


class UnavailableError(HeadraceError, ConnectionError):
    """A server cannot be reached, or a read broke off. Trying again may work."""


class StorageError(HeadraceError, OSError):
    """Any other failure of a disk or a server."""


class OutOfMemoryError(HeadraceError, MemoryError):
    """An allocation failed."""
