#include "core/protocol/varlink.h"

#include <sys/socket.h>

int varlink_address(const char *path, struct sockaddr_un *address) {
    if (strlen(path) >= sizeof address->sun_path)
        return -ENAMETOOLONG;
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, strlen(path));
    return *path ? 0 : -ENOENT;
}

int varlink_take(struct buffer *input, size_t limit_bytes, json_object **message) {
    size_t size = input->size > 0 ? strnlen((char *)input->data, input->size) : 0;
    if (size > limit_bytes)
        return -EMSGSIZE;
    if (size == input->size)
        return -EAGAIN;
    json_object *parsed = json_parse_object((char *)input->data, size);
    input->size -= size + 1;
    memmove(input->data, input->data + size + 1, input->size);
    if (!parsed)
        return -EBADMSG;
    *message = parsed;
    return 0;
}

void varlink_put(struct buffer *output, const char *key, const char *name,
                 json_object *parameters) {
    CLEANUP(json_object_putp) json_object *message = json_object_new_object();
    if (key)
        json_set_text(&message, key, name);
    json_set(&message, "parameters", parameters);
    const char *text = json_serialize(message);
    if (text)
        buffer_put_string(output, text);
    else
        output->failed = true;
}
