#pragma once

// The sandboxed child that unwinds and names user stacks. It ends when the daemon hangs up.
__attribute__((noreturn)) void resolver_main(void);
