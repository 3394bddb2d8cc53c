/* What a child inherits, apart from its arguments, environment, directory and descriptors. */
#pragma once

#include <sched.h>
#include <stdint.h>

#define LIMIT_COUNT 16

struct inherited {
    uint64_t ignored_signals, blocked_signals; /* bit n - 1 is signal n */
    int32_t umask, nice, scheduler, io_priority, personality, leads_group;
    struct {
        uint64_t soft, hard;
    } limits[LIMIT_COUNT];
    cpu_set_t cpus;
};

void capture_inherited(struct inherited *state);
void restore_inherited(const struct inherited *state);
