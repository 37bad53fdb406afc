// bystander ROUNDS COMPUTE_MS STALL_MS: a harmless program. After its cue, each round computes and
// then stalls on a socket that never answers.
#include "harm.h"

#include <sys/socket.h>
#include <sys/time.h>

FRAME static void compute(long ms) {
    spin(ms);
}

FRAME static void stall(int socket, long ms) {
    struct timeval limit = {.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000};
    require(setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0, "setsockopt");
    char answer;
    require(read(socket, &answer, 1) < 0, "read");
}

int main(int argc, char **argv) {
    require(argc == 4, "usage");
    int sockets[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0, "socketpair");
    await_cue();
    name_thread("innocent");
    for (long round = 0; round < number(argv[1]); round++) {
        compute(number(argv[2]));
        stall(sockets[0], number(argv[3]));
    }
    name_thread("leaving");
    return 0;
}
