"""Runs a command with no network beyond loopback: `python tools/offline.py COMMAND...`.

On Linux the command gets a network namespace of its own. Where that cannot be had, this fails,
unless the first argument is --if-possible.
"""

import ctypes
import os
import socket
import struct
import sys
from pathlib import Path

NEW_USERS, NEW_NETWORK = 0x10000000, 0x40000000
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def isolate():
    if sys.platform != "linux":
        raise OSError("network namespaces need Linux")
    import fcntl

    user = os.getuid()
    group = os.getgid()
    if ctypes.CDLL(None, use_errno=True).unshare(NEW_NETWORK | (NEW_USERS if user else 0)):
        raise OSError(os.strerror(ctypes.get_errno()))
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as control:
        fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))


def can_isolate():
    """Tried in a child, since half a namespace cannot be left."""
    if os.fork() == 0:
        try:
            isolate()
        except OSError:
            os._exit(1)
        os._exit(0)
    return os.wait()[1] == 0


def main():
    is_optional = sys.argv[1] == "--if-possible"
    command = sys.argv[1 + is_optional :]
    if not is_optional or can_isolate():
        isolate()
    else:
        print("offline.py: this system gives no network namespace", file=sys.stderr)
    os.execvpe(command[0], command, {**os.environ, "AWS_EC2_METADATA_DISABLED": "true"})


if __name__ == "__main__":
    main()
