"""A program that holds POSIX locks for the process at the other end of its standard input.

No task runs in it, so nothing closes a file by chance. It ends when that process does.
"""

import errno
import fcntl
import os
import socket
from contextlib import suppress

_KINDS = {
    b"shared": fcntl.LOCK_SH | fcntl.LOCK_NB,
    b"alone": fcntl.LOCK_EX | fcntl.LOCK_NB,
    b"free": fcntl.LOCK_UN,
}


def _perform(verb: bytes, *words: bytes) -> int:
    if verb == b"open":
        descriptor = os.open(bytes.fromhex(words[0].decode()), os.O_RDWR)
        if os.fstat(descriptor).st_ino != int(words[1]):
            os.close(descriptor)
            raise OSError(errno.ESTALE, "replaced")
        return descriptor
    if verb == b"close":
        os.close(int(words[0]))
    elif verb in _KINDS:
        descriptor, start, length = map(int, words)
        fcntl.lockf(descriptor, _KINDS[verb], length, start)
    return 0


def main() -> None:
    # So that it is no child of the application, which may wait for all of those.
    if os.fork():
        os._exit(0)
    with socket.socket(fileno=0) as line, suppress(ConnectionError):
        for request in line.makefile("rb"):
            number, *words = request.split()
            try:
                result = _perform(*words)
            except OSError as error:
                result = -(error.errno or errno.EIO)
            line.sendall(b"%s %d\n" % (number, result))


if __name__ == "__main__":
    main()
