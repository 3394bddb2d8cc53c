"""The program that builds a cell and then becomes its init. Its standard input is a socket to
the supervisor. It is a program of its own because a threaded process cannot enter namespaces."""

import os
import socket
from typing import NoReturn

import msgspec

from shadowsh.errors import ShadowError, explain
from shadowsh.jail import layers
from shadowsh.jail.diagnosis import Layer, setting_up
from shadowsh.jail.mounts import CellSpec
from shadowsh.linux import frames, namespaces
from shadowsh.net import interface
from shadowsh.places import INIT
from shadowsh.protocol.wire import Kind, encode_error


def _become_init(supervisor: socket.socket, spec: CellSpec, filters: layers.Filters) -> NoReturn:
    """As process 1, enter the cell's root, confine ourselves, and exec the init program."""
    # By the host's /proc, which is still mounted here.
    host_pid = int(os.readlink("/proc/self"))
    frames.send_number(supervisor, Kind.STARTED, host_pid)
    handles = [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("net", "mnt")]
    os.setsid()
    layers.enter_root(spec)
    handles.append(os.open("/", os.O_RDONLY | os.O_DIRECTORY))
    if spec.has_landlock:
        layers.enforce_landlock(spec)
    namespaces.drop_capabilities()
    if (listener := layers.enforce_seccomp(filters)) is not None:
        handles.append(listener)
    frames.send(supervisor, Kind.HANDLES, descriptors=handles)
    null = os.open("/dev/null", os.O_RDWR)
    for standard in (1, 2):
        os.dup2(null, standard)
    os.execve(INIT, ["shadowsh-init"], {})


def main() -> None:
    """Read a CellSpec from the supervisor and build that cell, or report why not."""
    supervisor = socket.socket(fileno=0)
    try:
        # First, since finding libseccomp starts a child, which must not become process 1.
        filters = layers.compile_seccomp(renames=True)
        order = frames.receive(supervisor)
        if order is None:
            return
        spec = msgspec.msgpack.decode(order.payload, type=CellSpec)
        if spec.is_nested or not spec.renames:
            filters = layers.compile_seccomp(renames=spec.renames, is_nested=spec.is_nested)
        if spec.has_landlock:  # while the host's /sys is there for a diagnosis
            layers.check_landlock()
        layers.enter_namespaces(spec.most_processes)
        with setting_up(Layer.LOOPBACK):
            interface.bring_up_loopback()
        if os.fork() == 0:
            _become_init(supervisor, spec, filters)
    except ShadowError as error:
        frames.send(supervisor, Kind.FAILED, encode_error(error))
    except OSError as error:
        frames.send(supervisor, Kind.FAILED, encode_error(explain("start the jail", error)))
    os._exit(0)  # the supervisor is waiting, and there is nothing to tidy


if __name__ == "__main__":
    main()
