/* In an agent's cell the launcher is mounted over every shell. See agents/rings.py. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "wire.h"

#define AGENT_DIRECTORY "/run/shadowsh/agent"

/* Whether we stand in for a shell, whose path is then in `shell`. */
bool stands_in_for(char shell[PATH_MAX]);

/* A script of a read-only install, such as a version manager's shim, is part of the agent. */
void stay_for_installed_script(const char *shell, char **argv);

/* Returns a connection if the command is to run in the sealed cell. Otherwise it runs here. */
int leave_or_stay(const char *shell, char **argv, struct bytes request);
