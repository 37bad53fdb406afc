#include "daemon/snapshots/folder/segment.h"

#include "core/base/units.h"

#include <dirent.h>

const struct place *segment_find_block(const struct table *places, uint64_t key) {
    int row = table_find(places, &key);
    return row < 0 ? NULL : table_row(places, (uint32_t)row);
}

struct segment_name segment_name(uint64_t number) {
    struct segment_name name;
    snprintf(name.text, sizeof name.text, "%ju", (uintmax_t)number);
    return name;
}

int segment_list(int checkpoint_fd, struct table *numbers) {
    CLEANUP(freep) struct dirent **entries = NULL;
    int count = scandirat(checkpoint_fd, ".", &entries, NULL, versionsort);
    if (count < 0)
        return last_error();
    int r = 0;
    for (int i = 0; i < count; i++) {
        uint64_t number;
        if (units_parse_count(entries[i]->d_name, &number) == 0 &&
            table_append(numbers, &number) < 0)
            r = -ENOMEM;
        free(entries[i]);
    }
    return r;
}
