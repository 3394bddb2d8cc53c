"""The places of the system that every jail has."""

SYSTEM = (
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt",
    "/nix/store", "/gnu/store", "/var/lib/dpkg", "/var/cache/fontconfig",
    "/var/lib/ca-certificates", "/sys/devices/system/cpu", "/sys/devices/system/node",
    "/sys/kernel/mm", "/sys/fs/cgroup",
)  # fmt: skip
# How many levels of each are searched for what not everyone may read, which is left out.
SEARCHED_FOR_PRIVATE = {"/etc": 32, "/usr/local/etc": 32, "/opt": 2}
LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/dev/ptmx": "pts/ptmx",
    "/var/run": "/run",
}
# These come from a sysfs of the cell's own. SYSTEM's parts of /sys are for where it can have none.
INTERFACES = ("/sys/class/net", "/sys/devices/virtual/net")
KERNEL = ("/proc", "/sys", "/dev/pts")
# What packages install, which holds none of the person's secrets.
DISTRIBUTION = (
    "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib32", "/usr/lib64", "/usr/libexec",
    "/usr/include", "/usr/share", "/usr/games", "/nix", "/gnu",
)  # fmt: skip
