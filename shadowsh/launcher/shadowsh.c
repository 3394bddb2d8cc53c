/* The launcher. It takes the real shell's arguments, hands the supervisor all that a child would
 * inherit, forwards signals and ends as the command ended. It makes no security decision.
 * Starting a session, and the terminal of a command that lasts, are left to Python (cli/launch.py).
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "inherit.h"
#include "locate.h"
#include "program.h"
#include "rings.h"
#include "wire.h"

/* A cell's seccomp filter answers this made-up prctl with EOWNERDEAD (linux/seccomp.py). */
#define CELL_PROBE 0x53484457

/* `shadow run` execs us under this name, with PROJECT SESSION QUIET CMD... (cli/main.py). */
#define RUN_NAME "shadow run"
static bool is_run, wants_summary;
/* Under this one, we only pass our AppArmor profile on to the supervisor (client/spawn.py). */
#define START_NAME "shadow start"

struct descriptors {
    int numbers[MAX_DESCRIPTORS];
    size_t count;
    bool has_terminal;
    int screen; /* the terminal that output goes to, as terminal/relay.py chooses it */
};

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static const char *real_shell(bool is_in_cell) {
    const char *shell = getenv("SHADOWSH_SHELL");
    if (!shell || !*shell)
        return "bash";
    struct stat chosen, self;
    if (strcmp(base_name(shell), "shadowsh") == 0 ||
        (!is_in_cell && !stat(shell, &chosen) && !stat("/proc/self/exe", &self) &&
         chosen.st_ino == self.st_ino && chosen.st_dev == self.st_dev))
        fail("SHADOWSH_SHELL names shadowsh itself\nhint: set it to the real shell, or unset it");
    return shell;
}

/* Under our own name the shell gets its own; under another (a link named sh) it keeps that. */
static char *shell_argv0(char *own, const char *shell) {
    bool login = own[0] == '-';
    if (strcmp(base_name(own + login), "shadowsh") != 0)
        return own;
    struct bytes name = {0};
    append(&name, "-", login);
    shell = login ? base_name(shell) : shell;
    append(&name, shell, strlen(shell));
    return name.data;
}

static void list_descriptors(struct descriptors *found) {
    DIR *listing = opendir("/proc/self/fd");
    if (!listing)
        fail("cannot list /proc/self/fd: %s\nhint: mount /proc", strerror(errno));
    for (struct dirent *entry; (entry = readdir(listing));) {
        int number = atoi(entry->d_name);
        if (entry->d_name[0] == '.' || number == dirfd(listing))
            continue;
        if (found->count == MAX_DESCRIPTORS)
            fail("more than %d descriptors are open\nhint: close those the command does not need",
                 MAX_DESCRIPTORS);
        found->numbers[found->count++] = number;
        if (!isatty(number))
            continue;
        found->has_terminal = true;
        if (!found->screen && (fcntl(number, F_GETFL) & O_ACCMODE) != O_RDONLY)
            found->screen = number;
    }
    closedir(listing);
}

/* Our own descriptors must not take the place of a closed standard one. */
static void fill_standard_descriptors(void) {
    for (int number = 0; number < 3; number++)
        if (fcntl(number, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            fail("cannot open /dev/null: %s", strerror(errno));
}

/* `connection` is that of the command if it runs already, and otherwise -1. */
static _Noreturn void hand_to_python(struct bytes request, bool is_agents, int connection) {
    int file = memfd_create("request", 0);
    if (file < 0 || write(file, request.data, request.size) != (ssize_t)request.size)
        fail("cannot store the request: %s", strerror(errno));
    char number[16], running[16], shadow[PATH_MAX + sizeof "shadow"];
    snprintf(number, sizeof number, "%d", file);
    snprintf(running, sizeof running, "%d", connection);
    if (connection >= 0)
        fcntl(connection, F_SETFD, 0);
    if (!realpath(is_agents ? AGENT_DIRECTORY "/shadow" : "/proc/self/exe", shadow))
        fail("cannot find my own path: %s", strerror(errno));
    strcpy(strrchr(shadow, '/') + 1, "shadow");

    /* The command's environment is in the request. Ours must not steer the interpreter. */
    char **kept = environ;
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "PYTHON", 6) != 0)
            *kept++ = *entry;
    *kept = NULL;
    /* Python will not start with a directory as a standard descriptor. */
    for (int standard = 0; standard < 3; standard++) {
        struct stat status;
        if (!fstat(standard, &status) && S_ISDIR(status.st_mode))
            dup2(open("/dev/null", O_RDWR | O_CLOEXEC), standard);
    }
    execl(shadow, shadow, is_run ? "--launch-run" : "--launch", number,
          connection < 0 ? NULL : running, (char *)NULL);
    fail("cannot run %s: %s\nhint: reinstall shadowsh; link to the launcher rather than copy it",
         shadow, strerror(errno));
}

static void take_default_action(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

static void stop_as(int connection, int number) {
    take_default_action(number);
    /* The kernel skips the stop where no shell could end it, and then no SIGCONT comes. */
    sigset_t pending;
    if (sigpending(&pending) == 0 && !sigismember(&pending, SIGCONT))
        send_number(connection, KIND_SIGNAL, SIGCONT);
}

/* `shadow run` exits with 128+n, but for a Ctrl-C that a calling script got too: bash would take
 * the exit to mean that it was handled, and go on. */
static _Noreturn void end_as(int status, bool has_had_ctrl_c) {
    if (WIFSIGNALED(status)) {
        prctl(PR_SET_DUMPABLE, 0); /* a core of ours would land in the real project */
        if (!is_run || (WTERMSIG(status) == SIGINT && has_had_ctrl_c && getsid(0) != getpid()))
            take_default_action(WTERMSIG(status));
        _exit(128 + WTERMSIG(status));
    }
    _exit(WEXITSTATUS(status));
}

/* It gives up quietly, since the command's exit code matters more. */
static void show(int descriptor, struct bytes text) {
    for (size_t done = 0; done < text.size;) {
        ssize_t written = write(descriptor, text.data + done, text.size - done);
        if (written > 0)
            done += written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        else
            return;
    }
}

static void print_summary(int connection) {
    struct winsize size;
    bool is_terminal = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0;
    struct frame frame;
    if (send_number(connection, KIND_SUMMARY, !is_terminal ? 0 : size.ws_col ? size.ws_col : 80) &&
        receive_frame(connection, &frame) && frame.kind == KIND_SUMMARY)
        show(STDERR_FILENO, frame.payload);
}

/* Returns only if the command lasts, and its terminal needs a relay. */
static void follow_command(int connection, int screen) {
    sigset_t all;
    sigfillset(&all);
    struct pollfd sources[] = {{.fd = connection, .events = POLLIN},
                               {.fd = signalfd(-1, &all, SFD_CLOEXEC), .events = POLLIN}};
    bool has_had_ctrl_c = false;
    for (;;) {
        if (poll(sources, 2, -1) < 0)
            continue;
        struct signalfd_siginfo caught;
        if (sources[1].revents && read(sources[1].fd, &caught, sizeof caught) == sizeof caught &&
            caught.ssi_pid != (uint32_t)getpid()) {
            has_had_ctrl_c |= caught.ssi_signo == SIGINT && caught.ssi_code == SI_KERNEL;
            send_number(connection, KIND_SIGNAL, caught.ssi_signo);
        }
        if (!sources[0].revents)
            continue;

        struct frame frame;
        if (!receive_frame(connection, &frame))
            fail("the session ended while the command ran\n"
                 "hint: staged changes are kept; see them with: shadow status");
        if (wants_summary && (frame.kind == KIND_EXITED || frame.kind == KIND_TIMED_OUT))
            print_summary(connection);
        if (frame.kind == KIND_EXITED)
            end_as(frame_number(&frame), has_had_ctrl_c);
        else if (frame.kind == KIND_TIMED_OUT)
            _exit(EXIT_TIMED_OUT);
        else if (frame.kind == KIND_FAILED)
            fail("%s", frame.payload.data);
        else if (frame.kind == KIND_STOPPED)
            stop_as(connection, frame_number(&frame));
        else if (frame.kind == KIND_NOTICE)
            fprintf(stderr, "%s: %s\n", own_name, frame.payload.data);
        else if (frame.kind == KIND_OUTPUT)
            show(screen, frame.payload);
        else if (frame.kind == KIND_TAKE_OVER)
            return;
        free(frame.payload.data);
    }
}

/* Whoever is at the other end of a pipe must see it close when the command closes it. The numbers
 * stay taken, in case that Python starts. */
static void release_descriptors(const struct descriptors *passed) {
    int null = passed->has_terminal ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
    for (const int *each = passed->numbers; each < passed->numbers + passed->count; each++)
        if (*each != STDERR_FILENO && !passed->has_terminal)
            close(*each);
        else if (*each != STDERR_FILENO && !isatty(*each))
            dup2(null, *each);
}

/* Returns whether the supervisor took the command. If so, every signal stays blocked. */
static bool try_supervisor(int connection, struct bytes request, const struct descriptors *passed) {
    /* From here on a signal is the command's, and waits until we can forward it. */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    struct frame answer;
    if (send_frame(connection, KIND_RUN, request, passed->numbers, passed->count) &&
        receive_frame(connection, &answer) && answer.kind != KIND_NEEDS_TERMINAL) {
        if (answer.kind != KIND_ACCEPTED)
            fail("%s", answer.payload.data);
        release_descriptors(passed);
        return true;
    }
    close(connection);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return false;
}

static struct bytes text(const char *string) {
    return (struct bytes){(char *)string, strlen(string)};
}

static char **start_as_run(char **argv, bool is_in_cell) {
    own_name = "shadow";
    if (is_in_cell)
        fail("`shadow run` cannot be used inside the jail\n"
             "hint: run it in a terminal outside the jail");
    signal(SIGPIPE, SIG_DFL); /* Python ignores both */
    signal(SIGXFSZ, SIG_DFL);
    if (*argv[1])
        setenv("SHADOWSH_PROJECT", argv[1], 1);
    if (*argv[2])
        setenv("SHADOWSH_SESSION", argv[2], 1);
    wants_summary = !*argv[3];
    return argv + 4;
}

int main(int argc, char **argv) {
    if (argc < 1)
        fail("started without a name");
    if (argc > 1 && strcmp(argv[0], START_NAME) == 0)
        exec_program(argv[1], argv + 1, false);
    char covered[PATH_MAX];
    bool is_in_cell = prctl(CELL_PROBE, 0, 0, 0, 0) < 0 && errno == EOWNERDEAD;
    bool is_agents = is_in_cell && stands_in_for(covered);
    if (!is_in_cell)
        take_pins();
    struct bytes environment = join_strings(environ);
    bool bare = argc == 1 && argv[0][0] != '-' && strcmp(base_name(argv[0]), "shadowsh") == 0;
    is_run = argc > 4 && strcmp(argv[0], RUN_NAME) == 0;
    if (is_run)
        argv = start_as_run(argv, is_in_cell);
    const char *shell = is_run ? argv[0] : is_agents ? covered : real_shell(is_in_cell);
    if (!is_run)
        argv[0] = shell_argv0(argv[0], shell);
    if (is_agents)
        stay_for_installed_script(shell, argv);
    else if (is_in_cell)
        exec_program(shell, argv, true);

    struct inherited inherited;
    capture_inherited(&inherited);
    struct descriptors passed = {0};
    list_descriptors(&passed);
    fill_standard_descriptors();
    char *cwd = getcwd(NULL, 0), project[PATH_MAX] = "";
    if (!cwd)
        fail("cannot find the current directory: %s\nhint: cd to the project", strerror(errno));

    bool may_be_a_persons = bare && passed.has_terminal;
    int connection = may_be_a_persons || is_agents ? -1 : connect_to_session(cwd, project);
    uint32_t flags = is_run ? OPTION_RUN : OPTION_SHELL | (bare ? OPTION_BARE : 0);
    flags |= OPTION_DEFERS_TERMINAL | (wants_summary ? OPTION_WANTS_SUMMARY : 0);
    struct options options = {.flags = flags, .terminal = -1};
    struct bytes request = join_fields((struct bytes[FIELD_COUNT]){
        [FIELD_VERSION] = text(SHADOWSH_VERSION),
        [FIELD_OPTIONS] = {(char *)&options, sizeof options},
        [FIELD_INHERITED] = {(char *)&inherited, sizeof inherited},
        [FIELD_DESCRIPTORS] = {(char *)passed.numbers, passed.count * sizeof(int)},
        [FIELD_PROJECT] = text(connection < 0 ? "" : project),
        [FIELD_CWD] = text(cwd),
        [FIELD_PROGRAM] = text(shell),
        [FIELD_ARGV] = join_strings(argv),
        [FIELD_ENVIRONMENT] = environment,
        [FIELD_SETTINGS] = text(""),
    });
    if (is_agents)
        connection = leave_or_stay(shell, argv, request);
    if (connection < 0 || !try_supervisor(connection, request, &passed))
        hand_to_python(request, is_agents, -1);
    follow_command(connection, passed.screen);
    hand_to_python(request, is_agents, connection);
}
