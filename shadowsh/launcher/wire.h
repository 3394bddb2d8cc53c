/* The wire protocol. protocol/wire.py and protocol/request.py are its other half. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXIT_TIMED_OUT 124
#define EXIT_SANDBOX 125
#define MAX_DESCRIPTORS 250 /* one SCM_RIGHTS message holds 253 */
#define MAX_FRAME (8u << 20)

enum kind {
    KIND_RUN = 1,
    KIND_SIGNAL = 4,
    KIND_WHERE = 5,
    KIND_ACCEPTED = 10,
    KIND_EXITED = 11,
    KIND_STOPPED = 12,
    KIND_FAILED = 13,
    KIND_NOTICE = 14,
    KIND_STARTED = 15,
    KIND_TIMED_OUT = 17,
    KIND_STAY = 21,
    KIND_NEEDS_TERMINAL = 23,
    KIND_OUTPUT = 24,
    KIND_TAKE_OVER = 25,
    KIND_SUMMARY = 26,
};

/* A request is these fields in order, each behind a 32-bit length. */
enum field {
    FIELD_VERSION,
    FIELD_OPTIONS,
    FIELD_INHERITED,
    FIELD_DESCRIPTORS, /* the number that each passed descriptor takes in the command */
    FIELD_PROJECT,
    FIELD_CWD,
    FIELD_PROGRAM,
    FIELD_ARGV,        /* strings, each ending in NUL */
    FIELD_ENVIRONMENT, /* likewise */
    FIELD_SETTINGS,    /* JSON, or nothing */
    FIELD_COUNT,
};

enum option_flag {
    OPTION_SHELL = 1,
    OPTION_RUN = 2,
    OPTION_BARE = 8,
    OPTION_DEFERS_TERMINAL = 16,
    OPTION_WANTS_SUMMARY = 32,
};

struct options {
    uint32_t flags;
    int32_t terminal; /* the descriptor that is the command's terminal, or -1 */
    uint64_t timeout_ms;
};

struct bytes {
    char *data;
    size_t size;
};

struct frame {
    uint32_t kind;
    struct bytes payload; /* allocated, and followed by a NUL */
    int descriptors[MAX_DESCRIPTORS];
    size_t descriptor_count;
};

bool send_frame(int socket, uint32_t kind, struct bytes payload, const int *descriptors,
                size_t count);
bool send_number(int socket, uint32_t kind, int32_t number);
bool receive_frame(int socket, struct frame *frame);
int32_t frame_number(const struct frame *frame);

void append(struct bytes *to, const void *data, size_t size);
struct bytes join_fields(const struct bytes fields[FIELD_COUNT]);
bool split_fields(struct bytes request, struct bytes fields[FIELD_COUNT]);
struct bytes join_strings(char *const *strings);
char **split_strings(struct bytes joined);

extern const char *own_name; /* in messages */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
