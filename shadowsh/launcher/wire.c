#include "wire.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct header {
    uint32_t size, kind;
};

union rights {
    struct cmsghdr aligned;
    char space[CMSG_SPACE(MAX_DESCRIPTORS * sizeof(int))];
};

const char *own_name = "shadowsh";

_Noreturn void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", own_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    _exit(EXIT_SANDBOX);
}

static void *resize(void *memory, size_t size) {
    memory = realloc(memory, size);
    if (!memory)
        fail("out of memory");
    return memory;
}

void append(struct bytes *to, const void *data, size_t size) {
    to->data = resize(to->data, to->size + size + 1);
    if (size)
        memcpy(to->data + to->size, data, size);
    to->size += size;
    to->data[to->size] = '\0';
}

bool send_frame(int socket, uint32_t kind, struct bytes payload, const int *descriptors,
                size_t count) {
    struct header header = {payload.size, kind};
    struct iovec parts[] = {{&header, sizeof header}, {payload.data, payload.size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    union rights rights = {0};
    if (count) {
        message.msg_control = &rights;
        message.msg_controllen = CMSG_SPACE(count * sizeof(int));
        rights.aligned.cmsg_level = SOL_SOCKET;
        rights.aligned.cmsg_type = SCM_RIGHTS;
        rights.aligned.cmsg_len = CMSG_LEN(count * sizeof(int));
        memcpy(CMSG_DATA(&rights.aligned), descriptors, count * sizeof(int));
    }
    ssize_t sent = sendmsg(socket, &message, MSG_NOSIGNAL);
    if (sent < (ssize_t)sizeof header)
        return false;
    for (size_t done = sent - sizeof header; done < payload.size; done += sent) {
        sent = send(socket, payload.data + done, payload.size - done, MSG_NOSIGNAL);
        if (sent <= 0)
            return false;
    }
    return true;
}

bool send_number(int socket, uint32_t kind, int32_t number) {
    return send_frame(socket, kind, (struct bytes){(char *)&number, sizeof number}, NULL, 0);
}

bool receive_frame(int socket, struct frame *frame) {
    struct header header;
    union rights rights;
    struct iovec part = {&header, sizeof header};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    if (recvmsg(socket, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC) != sizeof header ||
        header.size > MAX_FRAME)
        return false;

    frame->kind = header.kind;
    frame->descriptor_count = 0;
    if (CMSG_FIRSTHDR(&message) && rights.aligned.cmsg_type == SCM_RIGHTS) {
        size_t size = rights.aligned.cmsg_len - CMSG_LEN(0);
        if (size > sizeof frame->descriptors)
            return false;
        memcpy(frame->descriptors, CMSG_DATA(&rights.aligned), size);
        frame->descriptor_count = size / sizeof(int);
    }
    frame->payload = (struct bytes){resize(NULL, header.size + 1), header.size};
    frame->payload.data[header.size] = '\0';
    for (size_t done = 0; done < header.size;) {
        ssize_t received = recv(socket, frame->payload.data + done, header.size - done, 0);
        if (received <= 0)
            return false;
        done += received;
    }
    return true;
}

int32_t frame_number(const struct frame *frame) {
    int32_t number = 0;
    if (frame->payload.size >= sizeof number)
        memcpy(&number, frame->payload.data, sizeof number);
    return number;
}

struct bytes join_fields(const struct bytes fields[FIELD_COUNT]) {
    struct bytes request = {0};
    for (int i = 0; i < FIELD_COUNT; i++) {
        uint32_t size = fields[i].size;
        append(&request, &size, sizeof size);
        append(&request, fields[i].data, size);
    }
    return request;
}

/* Each field is copied, so that it is aligned and ends in a NUL. */
bool split_fields(struct bytes request, struct bytes fields[FIELD_COUNT]) {
    size_t at = 0;
    for (int i = 0; i < FIELD_COUNT; i++) {
        uint32_t size;
        if (request.size - at < sizeof size)
            return false;
        memcpy(&size, request.data + at, sizeof size);
        at += sizeof size;
        if (request.size - at < size)
            return false;
        fields[i] = (struct bytes){0};
        append(&fields[i], request.data + at, size);
        at += size;
    }
    return true;
}

struct bytes join_strings(char *const *strings) {
    struct bytes joined = {0};
    for (; *strings; strings++)
        append(&joined, *strings, strlen(*strings) + 1);
    return joined;
}

char **split_strings(struct bytes joined) {
    size_t count = 0;
    for (size_t at = 0; at < joined.size; at += strlen(joined.data + at) + 1)
        count++;
    char **strings = resize(NULL, (count + 1) * sizeof *strings), *next = joined.data;
    for (size_t i = 0; i < count; i++, next += strlen(next) + 1)
        strings[i] = next;
    strings[count] = NULL;
    return strings;
}
