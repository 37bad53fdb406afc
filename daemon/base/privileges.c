#include "daemon/base/privileges.h"

#include "core/base/base.h"

#include <grp.h>
#include <sys/prctl.h>

#define NOBODY 65534

bool privileges_has(cap_value_t capability) {
    cap_flag_value_t value = CAP_CLEAR;
    cap_t capabilities = cap_get_proc();
    cap_get_flag(capabilities, capability, CAP_EFFECTIVE, &value);
    cap_free(capabilities);
    return value == CAP_SET;
}

static void empty_bounding_set(void) {
    int capability = 0;
    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        capability++;
}

static void become_nobody(void) {
    if (setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0)
        (void)!setresuid(NOBODY, NOBODY, NOBODY);
}

int privileges_drop(enum privileges_user user) {
    // These two steps need capabilities that the service lacks. The rest is enough without them.
    empty_bounding_set();
    if (user == PRIVILEGES_ROOT_TO_NOBODY && geteuid() == 0)
        become_nobody();

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return last_error();
    cap_t none = cap_init();
    if (!none)
        return -ENOMEM;
    int r = cap_set_proc(none) < 0 ? last_error() : 0;
    cap_free(none);
    return r;
}
