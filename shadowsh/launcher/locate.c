#include "locate.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define FORMAT(buffer, ...) (snprintf(buffer, PATH_MAX, __VA_ARGS__) < PATH_MAX)

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* FNV-1a. The supervisor checks the project's full path, so a collision only fails. */
static uint64_t project_key(const char *project) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *project; project++)
        hash = (hash ^ (unsigned char)*project) * UINT64_C(0x100000001b3);
    return hash;
}

void take_pins(void) {
    static char pins[4 * PATH_MAX];
    const char *started = (const char *)getauxval(AT_EXECFN);
    const char *name = started ? strrchr(started, '/') : NULL;
    char path[PATH_MAX];
    if (!name || strcmp(name, "/bash") != 0 ||
        !FORMAT(path, "%.*s/.shadowsh-pins", (int)(name - started), started))
        return;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    ssize_t size = read(file, pins, sizeof pins - 1);
    close(file);
    for (char *pin = pins; pin < pins + size; pin += strlen(pin) + 1)
        putenv(pin);
}

static bool is_project_root(const char *directory, const char *sessions) {
    char path[PATH_MAX];
    struct stat status;
    if (FORMAT(path, "%s/%016" PRIx64, sessions, project_key(directory)) && !stat(path, &status))
        return true;
    return FORMAT(path, "%s/.git", directory) && !lstat(path, &status);
}

static bool find_project(const char *cwd, const char *home, const char *sessions,
                         char project[PATH_MAX]) {
    const char *pinned = variable("SHADOWSH_PROJECT");
    if (pinned)
        return realpath(pinned, project);
    char real_home[PATH_MAX];
    if (!realpath(home, real_home) || !FORMAT(project, "%s", cwd))
        return false;
    while (*project && strcmp(project, real_home) != 0) {
        if (is_project_root(project, sessions))
            return true;
        *strrchr(project, '/') = '\0';
    }
    return strcmp(cwd, real_home) == 0;
}

int connect_to_session(const char *cwd, char project[PATH_MAX]) {
    const char *home = variable("HOME"), *state = variable("XDG_STATE_HOME");
    const char *name = variable("SHADOWSH_SESSION");
    if (!home || *home != '/' || *cwd != '/' || (name && (*name == '.' || strchr(name, '/'))))
        return -1;

    char sessions[PATH_MAX], session[PATH_MAX];
    bool fits = state && *state == '/' ? FORMAT(sessions, "%s/shadowsh/sessions", state)
                                       : FORMAT(sessions, "%s/.local/state/shadowsh/sessions", home);
    if (!fits || !find_project(cwd, home, sessions, project) ||
        !FORMAT(session, "%s/%016" PRIx64 "/%s", sessions, project_key(project),
                name ? name : "default"))
        return -1;

    int directory = open(session, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return -1;
    /* By descriptor, since a socket address holds only 107 bytes. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", directory);
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (connect(connection, (struct sockaddr *)&address, sizeof address) != 0 ||
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
        peer.uid != geteuid()) {
        close(connection);
        connection = -1;
    }
    close(directory);
    return connection;
}
