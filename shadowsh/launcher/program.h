/* Replacing this process with the command, and failing as a shell would. */
#pragma once

#include <stdbool.h>

_Noreturn void exec_program(const char *program, char **argv, bool is_shell);
