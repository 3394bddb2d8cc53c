#include "rings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/un.h>
#include <unistd.h>

#define REAL_SHELLS "/run/shadowsh/real"

static char real_shell[sizeof REAL_SHELLS + PATH_MAX];

bool stands_in_for(char shell[PATH_MAX]) {
    ssize_t size = readlink("/proc/self/exe", shell, PATH_MAX - 1);
    if (size < 0)
        return false;
    shell[size] = '\0';
    snprintf(real_shell, sizeof real_shell, REAL_SHELLS "%s", shell);
    return access(real_shell, F_OK) == 0;
}

static _Noreturn void stay(const char *shell, char **argv) {
    execv(real_shell, argv);
    fail("cannot run %s: %s", shell, strerror(errno));
}

void stay_for_installed_script(const char *shell, char **argv) {
    char **word = argv + 1;
    /* Only options that take no argument, and do not make the shell read commands elsewhere. */
    while (*word && **word == '-' && strspn(*word + 1, "-efupxv") == strlen(*word + 1))
        word++;
    struct stat file;
    struct statvfs mount;
    if (*word && strchr(*word, '/') && !strchr("-+", **word) && stat(*word, &file) == 0 &&
        S_ISREG(file.st_mode) && statvfs(*word, &mount) == 0 && mount.f_flag & ST_RDONLY)
        stay(shell, argv);
}

int leave_or_stay(const char *shell, char **argv, struct bytes request) {
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = AGENT_DIRECTORY "/socket"};
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct frame answer;
    if (connect(connection, (struct sockaddr *)&address, sizeof address) != 0 ||
        !send_frame(connection, KIND_WHERE, request, NULL, 0) ||
        !receive_frame(connection, &answer))
        fail("cannot reach the session from the agent's cell\n"
             "hint: the agent's own sandbox may be in the way; switch it off");
    if (answer.kind == KIND_STAY) {
        if (answer.payload.size)
            putenv(answer.payload.data);
        stay(shell, argv);
    }
    if (answer.kind != KIND_ACCEPTED) {
        fprintf(stderr, "shadowsh: %s\n", answer.payload.data);
        _exit(2); /* the code with which a hook blocks */
    }
    return connection;
}
