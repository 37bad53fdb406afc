#include "core/base/base.h"

int array_grow(void *array_pointer, size_t *capacity, size_t needed, size_t item_bytes) {
    size_t count = MAX(MAX(needed, 8), *capacity + *capacity / 2);
    void *array;
    memcpy(&array, array_pointer, sizeof array);
    array = reallocarray(array, count, item_bytes);
    if (!array)
        return -ENOMEM;
    memcpy(array_pointer, &array, sizeof array);
    *capacity = count;
    return 0;
}
