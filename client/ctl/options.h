// The command line, and the request to the daemon that it stands for.
#pragma once

#include "client/ctl/fetch.h"
#include "core/base/error.h"
#include "core/base/json.h"

#define EXIT_USAGE 2
#define MAX_HOSTS 4096

enum command {
    COMMAND_SNAPSHOT,
    COMMAND_STATUS,
    COMMAND_LIST,
    COMMAND_MARK,
    COMMAND_KEEP,
    COMMAND_UNKEEP,
    COMMAND_TRIGGER,
    COMMAND_RELOAD,
    COMMAND_BRIDGE,
    COMMAND_COUNT,
};

struct options {
    enum command command;
    char **words; // The command's arguments.
    size_t word_count;
    const char *socket_path; // NULL: the default.
    const char *hosts[MAX_HOSTS];
    size_t host_count;
    const char *reason;
    struct fetch_target output;
    uint64_t last_ns;
    uint64_t after_ns;
    uint64_t timeout_ns;
    bool json;
    bool prometheus;
};

// Returns 1 after --help or --version.
int options_parse(int argc, char **argv, struct options *options, struct error *error);

const char *options_method(const struct options *options);
// For keep and unkeep, WORD chooses the file. NULL if memory runs out.
json_object *options_parameters(const struct options *options, size_t word);
