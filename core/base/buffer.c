#include "core/base/buffer.h"

#include <fcntl.h>
#include <stdarg.h>

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    for (size_t room = 128;;) {
        char *end = (char *)buffer_reserve(buffer, room);
        if (!end)
            return;
        va_list arguments;
        va_start(arguments, format);
        size_t length = (size_t)vsnprintf(end, room + 1, format, arguments);
        va_end(arguments);
        if (length <= room) {
            buffer->size += length;
            return;
        }
        room = length;
    }
}

int buffer_read_fd(struct buffer *buffer, int fd, size_t limit_bytes) {
    for (size_t total = 0; total <= limit_bytes;) {
        uint8_t *end = buffer_reserve(buffer, 4 * KIB);
        if (!end)
            return -ENOMEM;
        ssize_t count = read(fd, end, buffer->capacity - buffer->size - 1);
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return last_error();
        end[count] = 0;
        if (count == 0)
            return 0;
        buffer->size += (size_t)count;
        total += (size_t)count;
    }
    return -EFBIG;
}

int buffer_read_file(struct buffer *buffer, int directory_fd, const char *path,
                     size_t limit_bytes) {
    CLEANUP(closep) int fd = openat(directory_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return last_error();
    buffer_clear(buffer);
    return buffer_read_fd(buffer, fd, limit_bytes);
}
