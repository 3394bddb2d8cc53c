/* Process 1 of a cell. jail/builder.py execs it once every layer is in place, so it has no more
 * rights than a command. It forks one keeper for each command.
 *
 * A keeper starts the command, forwards signals and reports its end. It adopts the command's
 * orphans, so that all a command started can be found under it, and it leads the session of a
 * terminal, so that Ctrl-Z works and background jobs are not hung up. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "inherit.h"
#include "program.h"
#include "wire.h"

#define SUPERVISOR STDIN_FILENO

struct command {
    struct frame frame;
    struct bytes fields[FIELD_COUNT];
    const struct options *options;
    const struct inherited *inherited;
    const int *numbers;
    int terminal;
    bool leads_group;
};

static bool receive_command(int channel, struct command *command) {
    struct bytes *fields = command->fields;
    if (!receive_frame(channel, &command->frame) || !split_fields(command->frame.payload, fields) ||
        fields[FIELD_OPTIONS].size != sizeof(struct options) ||
        fields[FIELD_INHERITED].size != sizeof(struct inherited) ||
        fields[FIELD_DESCRIPTORS].size != command->frame.descriptor_count * sizeof(int))
        return false;
    command->options = (struct options *)fields[FIELD_OPTIONS].data;
    command->inherited = (struct inherited *)fields[FIELD_INHERITED].data;
    command->numbers = (int *)fields[FIELD_DESCRIPTORS].data;
    command->terminal = -1;
    for (size_t i = 0; i < command->frame.descriptor_count; i++)
        if (command->numbers[i] == command->options->terminal)
            command->terminal = command->frame.descriptors[i];
    command->leads_group = command->terminal >= 0 || command->inherited->leads_group;
    return true;
}

static bool is_wanted(const struct command *command, int number) {
    for (size_t i = 0; i < command->frame.descriptor_count; i++)
        if (command->numbers[i] == number)
            return true;
    return false;
}

/* Everything we hold is close-on-exec, so only what is placed here reaches the command. */
static void place_descriptors(struct command *command) {
    int *held = command->frame.descriptors;
    for (size_t i = 0; i < command->frame.descriptor_count; i++)
        while (is_wanted(command, held[i]))
            held[i] = fcntl(held[i], F_DUPFD_CLOEXEC, held[i] + 1);
    for (size_t i = 0; i < command->frame.descriptor_count; i++)
        if (dup2(held[i], command->numbers[i]) < 0)
            fail("cannot pass descriptor %d: %s", command->numbers[i], strerror(errno));
}

/* In a child of vfork, so it works on a copy of the keeper's `command`. */
static _Noreturn __attribute__((noinline)) void become(const struct command *shared) {
    struct command own = *shared, *command = &own;
    struct bytes *fields = command->fields;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (command->leads_group)
        setpgid(0, 0);
    if (command->terminal >= 0)
        tcsetpgrp(command->terminal, getpid());
    place_descriptors(command);
    if (chdir(fields[FIELD_CWD].data) != 0)
        fail("cannot enter the current directory in the jail: %s\n"
             "hint: a staged change may have removed it; see: shadow status",
             strerror(errno));
    environ = split_strings(fields[FIELD_ENVIRONMENT]);
    char **argv = split_strings(fields[FIELD_ARGV]);
    restore_inherited(command->inherited);
    exec_program(fields[FIELD_PROGRAM].data, argv, command->options->flags & OPTION_SHELL);
}

/* The launcher cannot tell whether a signal was sent to it or to its group. These are the ones
 * that terminals and agents send to groups. */
static bool goes_to_group(int number) {
    return number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM ||
           number == SIGTSTP || number == SIGCONT || number == SIGWINCH;
}

/* Returns whether the command has ended. */
static bool report_children(int channel, pid_t child) {
    int status;
    for (pid_t changed; (changed = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (changed != child)
            continue;
        if (!WIFSTOPPED(status)) {
            send_number(channel, KIND_EXITED, status);
            return true;
        }
        send_number(channel, KIND_STOPPED, WSTOPSIG(status));
    }
    return false;
}

static void follow(int channel, pid_t child) {
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    struct pollfd sources[] = {{.fd = channel, .events = POLLIN},
                               {.fd = signalfd(-1, &children, 0), .events = POLLIN}};
    while (!report_children(channel, child)) {
        if (poll(sources, 2, -1) < 0)
            continue;
        struct signalfd_siginfo ignored;
        if (sources[1].revents && read(sources[1].fd, &ignored, sizeof ignored) < 0)
            return;
        if (!sources[0].revents)
            continue;
        struct frame frame;
        if (!receive_frame(channel, &frame)) {
            kill(child, SIGKILL);
            return;
        }
        int number = frame_number(&frame);
        pid_t group = getpgid(child);
        kill(goes_to_group(number) && group > 1 ? -group : child, number);
        free(frame.payload.data);
    }
}

static _Noreturn void keep(int channel, int control_group) {
    close(SUPERVISOR);
    if (control_group >= 0 && (write(control_group, "0", 1) != 1 || close(control_group) != 0))
        _exit(EXIT_SANDBOX);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    struct command command;
    if (!receive_command(channel, &command))
        _exit(EXIT_SANDBOX);
    if (command.terminal < 0)
        setpgid(0, 0);
    else if (setsid() < 0 || ioctl(command.terminal, TIOCSCTTY, 0) < 0)
        _exit(EXIT_SANDBOX);

    pid_t child = vfork();
    if (child < 0)
        _exit(EXIT_SANDBOX);
    if (child == 0)
        become(&command);
    for (size_t i = 0; i < command.frame.descriptor_count; i++)
        if (command.frame.descriptors[i] != command.terminal)
            close(command.frame.descriptors[i]);
    send_number(channel, KIND_STARTED, getpid());

    follow(channel, child);
    close(channel);
    while (wait(NULL) > 0 || errno == EINTR)
        ;
    _exit(0);
}

int main(void) {
    /* Keeps debuggers and /proc away from us and from the keepers, until they exec. */
    if (getpid() != 1 || prctl(PR_SET_DUMPABLE, 0) != 0)
        fail("shadowsh-init runs only as the first process of a cell");
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    /* Directly, since libc will not reset the two of its own that posix_spawn leaves ignored. */
    const uint64_t default_action[4] = {0};
    for (int number = 1; number <= 64; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof(uint64_t));
    signal(SIGCHLD, SIG_IGN);
    for (int number = 0; number < 3; number++)
        fcntl(number, F_SETFD, FD_CLOEXEC);
    send_number(SUPERVISOR, KIND_STARTED, 1);

    /* When the supervisor goes, we go, and the kernel ends every process of the cell. */
    for (struct frame frame; receive_frame(SUPERVISOR, &frame); free(frame.payload.data)) {
        if (frame.descriptor_count < 1)
            break;
        if (fork() == 0)
            keep(frame.descriptors[0], frame.descriptor_count > 1 ? frame.descriptors[1] : -1);
        for (size_t i = 0; i < frame.descriptor_count; i++)
            close(frame.descriptors[i]);
    }
    return 0;
}
