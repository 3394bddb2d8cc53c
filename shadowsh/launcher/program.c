#include "program.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A shell's bare name is looked up here first: on PATH it may lead back to the launcher. */
static const char *const SHELL_DIRECTORIES[] = {"/bin", "/usr/bin", "/usr/local/bin", NULL};

_Noreturn void exec_program(const char *program, char **argv, bool is_shell) {
    if (is_shell && !strchr(program, '/')) {
        for (const char *const *directory = SHELL_DIRECTORIES; *directory; directory++) {
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%s/%s", *directory, program);
            execv(path, argv);
        }
    }
    execvp(program, argv);
    int error = errno;
    bool missing = error == ENOENT || error == ENOTDIR;

    char shown[256];
    snprintf(shown, sizeof shown, "%s", program);
    for (char *c = shown; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';
    fprintf(stderr, "%s: %s: %s\n", is_shell ? "shadowsh" : "shadow", shown,
            missing ? "command not found" : strerror(error));
    if (is_shell)
        fputs("hint: set SHADOWSH_SHELL to a shell that is installed\n", stderr);
    _exit(missing ? 127 : 126);
}
