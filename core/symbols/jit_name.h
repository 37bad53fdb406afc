// Makes a name from a JIT map fit for a snapshot. Runtimes put run-time data into their names: the
// text of a regular expression, a script's whole source, the query of its URL, live addresses.
#pragma once

// Changes NAME in place. It never grows.
void jit_name_scrub(char *name);
