#include "../spin.h"

namespace shop {
template <typename Item, int Size> struct Basket {
    FRAME void operator+=(Item) const {
        spin(SPIN_MS);
    }
};

FRAME void checkout(const char *) {
    Basket<long, 3>{} += 1;
}
} // namespace shop

int main(int, char **argv) {
    name_thread(argv[1]);
    shop::checkout("");
}
