#include "inherit.h"

#include <signal.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define IOPRIO_WHO_PROCESS 1
#define BIT(signal) (UINT64_C(1) << ((signal) - 1))

void capture_inherited(struct inherited *state) {
    *state = (struct inherited){
        .umask = umask(0),
        .nice = getpriority(PRIO_PROCESS, 0),
        .scheduler = sched_getscheduler(0),
        .io_priority = syscall(SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0),
        .personality = personality(0xffffffff),
        .leads_group = getpgrp() == getpid(),
    };
    umask(state->umask);
    sched_getaffinity(0, sizeof state->cpus, &state->cpus);
    for (int i = 0; i < LIMIT_COUNT; i++) {
        struct rlimit limit;
        getrlimit(i, &limit);
        state->limits[i].soft = limit.rlim_cur;
        state->limits[i].hard = limit.rlim_max;
    }
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number <= 64; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            state->ignored_signals |= BIT(number);
        if (sigismember(&blocked, number) == 1)
            state->blocked_signals |= BIT(number);
    }
}

/* Expects every signal to have its default action. Raising a hard limit or a priority takes
 * privilege, so in those the command gets at most what the session started with. */
void restore_inherited(const struct inherited *state) {
    umask(state->umask);
    setpriority(PRIO_PROCESS, 0, state->nice);
    sched_setscheduler(0, state->scheduler, &(struct sched_param){0});
    syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, state->io_priority);
    personality(state->personality);
    sched_setaffinity(0, sizeof state->cpus, &state->cpus);
    for (int i = 0; i < LIMIT_COUNT; i++) {
        struct rlimit wanted = {state->limits[i].soft, state->limits[i].hard}, possible;
        if (setrlimit(i, &wanted) == 0 || getrlimit(i, &possible) != 0)
            continue;
        possible.rlim_cur = wanted.rlim_cur < possible.rlim_max ? wanted.rlim_cur
                                                                : possible.rlim_max;
        setrlimit(i, &possible);
    }
    sigset_t blocked;
    sigemptyset(&blocked);
    for (int number = 1; number <= 64; number++) {
        if (state->ignored_signals & BIT(number))
            signal(number, SIG_IGN);
        if (state->blocked_signals & BIT(number))
            sigaddset(&blocked, number);
    }
    sigprocmask(SIG_SETMASK, &blocked, NULL);
}
