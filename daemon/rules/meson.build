daemon_sources += files(
  'cgroup.c',
  'cpu.c',
  'event.c',
  'gate.c',
  'oom.c',
  'pressure.c',
  'rules.c',
)
